"""Creates the models that a build's settings select. Weights download before any inference."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from funscene.models.detector import Detector, FeatureExtractor, LazyModel, Segmenter
from funscene.models.hub import (
    DETR,
    DINOV2,
    HEAD_WEIGHTS,
    VISION_FILES,
    locate_model,
    locate_model_files,
)
from funscene.models.onnx_session import has_cuda_provider
from funscene.models.provider import Provider
from funscene.scene.errors import ModelError, RequestError
from funscene.scene.schedule import BuildSchedule
from funscene.scene.settings import Settings

GROUNDING_DINO = "IDEA-Research/grounding-dino-tiny"
SAM = "facebook/sam-vit-base"
# Part of every model's cache key. Increment it when an adapter's code changes its results.
RESULTS_VERSION = 4
GPU_BATCH_SIZE = 16  # On a CPU, a batch takes more memory and is no faster.

_shared_models: dict[tuple[object, ...], Any] | None = None


@dataclass(frozen=True)
class PerceptionModels:
    """The detectors and the optional segmenter of one build, loaded on first use."""

    detectors: list[LazyModel[Detector]]
    segmenter: LazyModel[Segmenter] | None = None

    @property
    def is_open_vocabulary(self) -> bool:
        """Whether any detector accepts text queries."""
        return any(detector.is_open_vocabulary for detector in self.detectors)

    @property
    def identities(self) -> list[str]:
        """The cache identity of each model."""
        return [model.identity for model in (*self.detectors, self.segmenter) if model]


def keep_models_loaded() -> None:
    """Share loaded models between this process's later builds. By default each frees its own."""
    global _shared_models
    _shared_models = _shared_models or {}


def create_perception_models(settings: Settings) -> PerceptionModels:
    """Return the models that `settings` select. Raises `ModelError` if weights are unavailable."""
    schedule = BuildSchedule.from_settings(settings)
    detectors = []
    if schedule.uses_zero_shot_detector:
        detector_name = settings.detector or GROUNDING_DINO
        detectors.append(_create_zero_shot_detector(detector_name, settings.models))
    if settings.weights:
        detectors = [_create_onnx_detector(settings.weights), *detectors]
    elif schedule.uses_local_detectors:
        detectors = _create_local_detectors(settings.models) + detectors
    segmenter = None
    if schedule.uses_segmenter:
        segmenter = _create_sam_segmenter(settings.segmenter or SAM, settings.models)
    return PerceptionModels(detectors, segmenter)


def create_feature_extractor(settings: Settings) -> LazyModel[FeatureExtractor]:
    """Return the local detector's backbone, so that exemplar detection shares its passes."""
    if settings.weights:
        return _create_onnx_detector(settings.weights)
    locate_model_files(DINOV2, VISION_FILES, settings.models)
    loader = _create_loader("backbone", "load_shared_backbone", settings.models)
    return LazyModel(DINOV2, f"{RESULTS_VERSION} {DINOV2}", loader)


def create_providers(settings: Settings) -> tuple[Provider, Provider]:
    """Return the chat provider and the vision provider: one object unless `settings.vlm` is set."""
    from funscene.models.remote_llm import RemoteLLM

    if not settings.llm:
        raise RequestError("Name a language model with --llm PROVIDER:MODEL.")
    chat = RemoteLLM(settings.llm, settings.base_url, settings.timeout)
    if not settings.vlm:
        return chat, chat
    if settings.vlm.startswith("transformers:"):
        return chat, _create_loader("local_vlm", "LocalVLM", settings.vlm, settings.models)()
    # Two models of one provider share `base_url`, unless `vlm_base_url` is set.
    is_same_provider = settings.vlm.partition(":")[0] == settings.llm.partition(":")[0]
    base_url = settings.vlm_base_url or (settings.base_url if is_same_provider else None)
    return chat, RemoteLLM(settings.vlm, base_url, settings.timeout)


def _create_loader(module: str, factory_name: str, *arguments: object) -> Callable[[], Any]:
    """Return a function that imports `funscene.models.<module>` and calls `factory_name`."""

    def load_model() -> Any:
        models = {} if _shared_models is None else _shared_models
        key = (module, factory_name, *arguments)
        if key not in models:
            factory = getattr(import_module(f"funscene.models.{module}"), factory_name)
            models[key] = factory(*arguments)
        return models[key]

    return load_model


def _compute_weights_identity(path: Path) -> str:
    """Identify weights by file name, size and mtime; they are too large to hash on every build."""
    weights = sorted(path.glob("*.safetensors")) if path.is_dir() else [path]
    file_stats = [
        (file.resolve().name, file.stat().st_size, file.stat().st_mtime_ns) for file in weights
    ]
    return f"{RESULTS_VERSION} {file_stats}"


def _create_local_detectors(models_directory: Path | None) -> list[LazyModel[Detector]]:
    locate_model_files(DINOV2, VISION_FILES, models_directory)
    detr_path = locate_model_files(DETR, VISION_FILES, models_directory)
    head_identity = f"{RESULTS_VERSION} {hashlib.sha256(HEAD_WEIGHTS.read_bytes()).hexdigest()}"
    return [
        LazyModel(
            "funscene-head",
            head_identity,
            _create_loader("head_detector", "HeadDetector", models_directory),
        ),
        LazyModel(
            DETR,
            f"{RESULTS_VERSION} {DETR}",
            _create_loader("detr", "DetrDetector", detr_path),
            detects_parts=False,
        ),
    ]


def _create_onnx_detector(weights: Path) -> LazyModel[Any]:
    from funscene.models.onnx_detector import load_shared_detector  # Imports OpenCV.

    path = weights.expanduser()
    try:
        with path.open("rb") as file:
            weights_hash = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"Cannot read --weights {weights}: {error.strerror}.") from error
    return LazyModel(
        path.name,
        f"{RESULTS_VERSION} {weights_hash}",
        partial(load_shared_detector, path, weights_hash),
        batch_size=GPU_BATCH_SIZE if has_cuda_provider() else 1,
    )


def _create_zero_shot_detector(name: str, models_directory: Path | None) -> LazyModel[Detector]:
    if name.endswith(".pth"):
        path = _resolve_original_checkpoint(name, "groundingdino")
        if not version("transformers").startswith("4."):
            raise ModelError("groundingdino-py needs transformers 4: pip install '.[original]'")
        loader = _create_loader(
            "original_grounding_dino", "OriginalGroundingDino", path, models_directory
        )
    else:
        try:
            path = locate_model(name, models_directory)
        except ModelError as error:
            raise ModelError(f"{error}\nThe default preset, local, does not need it.") from error
        loader = _create_loader("zero_shot", "ZeroShotDetector", path)
    return LazyModel(
        Path(name).name, _compute_weights_identity(path), loader, is_open_vocabulary=True
    )


def _create_sam_segmenter(name: str, models_directory: Path | None) -> LazyModel[Segmenter]:
    if name.endswith(".pth"):
        path = _resolve_original_checkpoint(name, "segment_anything")
        return LazyModel(
            path.name,
            _compute_weights_identity(path),
            _create_loader("original_sam", "OriginalSam", path),
        )
    path = locate_model(name, models_directory)
    return LazyModel(
        Path(name).name,
        _compute_weights_identity(path),
        _create_loader("sam", "SamSegmenter", path),
    )


def _resolve_original_checkpoint(name: str, package: str) -> Path:
    if not (path := Path(name).expanduser()).is_file():
        raise ModelError(f"The checkpoint {name} does not exist. Check the path.")
    if find_spec(package) is None:
        raise ModelError(
            f"{name} needs the original packages. In funscene's source directory, and in a "
            "separate environment, run: pip install '.[original]'"
        )
    return path

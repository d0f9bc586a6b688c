"""Evaluates one scene, or a directory of scenes, against ground truth."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from funscene.evaluation.benchmark_datasets import find_benchmark_name, read_benchmark_ground_truth
from funscene.evaluation.ground_truth import GroundTruth, read_ground_truth
from funscene.evaluation.metric_accumulator import MetricAccumulator
from funscene.evaluation.paper_metric import accumulate_paper_metrics, summarize_paper_metrics
from funscene.evaluation.strict_metric import accumulate_strict_metrics, summarize_strict_metrics
from funscene.memory.scene_directory import GRAPH_FILE, read_scene
from funscene.models.text_encoder import BERT, CLIP, TextEncoder
from funscene.scene.errors import ModelError, RequestError
from funscene.scene.graph import SceneGraph, read_graph

DEFAULT_TOLERANCE_M = 0.1


def evaluate_scenes(
    scene_path: Path,
    truth_path: Path,
    *,
    scene_id: str | None = None,
    video: str | None = None,
    tolerance_m: float | None = None,
    paper: bool | None = None,
    label_encoder: str | None = None,
    relation_encoder: str | None = None,
    models: Path | None = None,
) -> dict[str, Any]:
    """Return the report that `funscene eval --json` prints; see docs/evaluation.md.

    Args:
        scene_path: A scene directory, a graph file, or a directory of scenes.
        truth_path: A graph file, a file of labeled points, a directory of either, or the root
            directory of a benchmark.
        scene_id: The scene's name in the ground truth; by default, the name of `scene_path`.
        video: The SceneFun3D video that the scene was built from.
        tolerance_m: The maximum distance between matching element centers; by default, the ground
            truth's own, or else `DEFAULT_TOLERANCE_M`.
        paper: Whether to compute the paper's metric. It needs large models, so by default it is
            computed only for the paper's benchmarks, or if an encoder is specified.
        label_encoder: The model that embeds labels for the paper's metric; by default CLIP.
        relation_encoder: The model that embeds relations for it; by default BERT.
        models: The directory of model weights.
    """
    pairs = list(_load_scene_truth_pairs(scene_path, truth_path, scene_id, video))
    _, first_truth = pairs[0]
    tolerance_m = tolerance_m or first_truth.tolerance_m or DEFAULT_TOLERANCE_M
    accumulator = MetricAccumulator()
    for graph, truth in pairs:
        accumulate_strict_metrics(accumulator, graph, truth, tolerance_m)
    report = {
        "scenes": len(pairs),
        "tolerance_m": tolerance_m,
        "strict": summarize_strict_metrics(accumulator),
    }
    if paper is None:
        paper = all(truth.is_benchmark for _, truth in pairs) or bool(
            label_encoder or relation_encoder
        )
    if paper:
        report["paper"] = _evaluate_paper_metrics(
            pairs, label_encoder or CLIP, relation_encoder or BERT, models
        )
    return report


def _evaluate_paper_metrics(
    pairs: Sequence[tuple[SceneGraph, GroundTruth]],
    label_encoder_name: str,
    relation_encoder_name: str,
    models_directory: Path | None,
) -> dict[str, Any]:
    """Return the Recall@K results, with any reasons why they are not comparable to the paper's."""
    if any(truth.points_only for _, truth in pairs):
        raise RequestError(
            "The paper's metric needs boxes and edges, but the ground truth has only points."
        )
    try:
        label_encoder = TextEncoder(label_encoder_name, models_directory)
        relation_encoder = TextEncoder(relation_encoder_name, models_directory)
    except ModelError as error:
        raise ModelError(
            f"{error}\nOr specify another model with --label-encoder, or pass --no-paper."
        ) from error
    accumulator = MetricAccumulator()
    for graph, truth in pairs:
        accumulate_paper_metrics(accumulator, graph, truth, label_encoder, relation_encoder)
    caveats = [
        f"{name} stands in for {default_name}"
        for name, default_name in ((label_encoder_name, CLIP), (relation_encoder_name, BERT))
        if Path(name).name != Path(default_name).name
    ]
    if not all(truth.is_benchmark for _, truth in pairs):
        caveats.append("labels were ranked among this truth's own, not the benchmark's list")
    return summarize_paper_metrics(accumulator) | {"comparable": not caveats, "caveats": caveats}


def _load_scene_truth_pairs(
    scene_path: Path, truth_path: Path, scene_id: str | None, video: str | None
) -> Iterator[tuple[SceneGraph, GroundTruth]]:
    """Yield each scene's graph with its ground truth.

    In a directory of scenes, each scene is named after its ground truth: `ID`, or `ID_VIDEO`.
    """
    child_scene_paths = []
    if not (scene_path / GRAPH_FILE).exists():
        child_scene_paths = sorted(path.parent for path in scene_path.glob(f"*/{GRAPH_FILE}"))
    if child_scene_paths and (not truth_path.is_dir() or scene_id or video):
        raise RequestError(
            f"{scene_path} contains several scenes, so TRUTH must be a directory, and --id and "
            "--video must be omitted."
        )
    for path in child_scene_paths or [scene_path]:
        graph = read_graph(path) if path.is_file() else read_scene(path)
        name = scene_id or (path.stem if path.is_file() else path.resolve().name)
        if find_benchmark_name(truth_path):
            benchmark_scene_id, _, default_video = name.partition("_")
            truth = read_benchmark_ground_truth(
                truth_path, benchmark_scene_id, video or default_video or None
            )
        elif truth_path.is_dir():
            candidates = [truth_path / f"{name}.json"]
            if not child_scene_paths:
                candidates += [truth_path / GRAPH_FILE, truth_path / "labels.json"]
            # If none exists, reading the first raises an error that names it.
            truth = read_ground_truth(next(filter(Path.exists, candidates), candidates[0]))
        else:
            truth = read_ground_truth(truth_path)
        yield graph, truth

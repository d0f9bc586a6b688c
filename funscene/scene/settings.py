"""Build settings, resolved from arguments, FUNSCENE_* variables and a TOML file.

Only `resolve_settings` and `resolve_models_directory` read the environment. Constructing
`Settings` or `CaptureOptions` does not.
"""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from funscene.scene.errors import RequestError
from funscene.scene.graph import Direction, format_validation_error

Ablation = Literal["object-words", "sequential", "confidence"]
BASE_URL_FIELDS = {"llm": "base_url", "vlm": "vlm_base_url"}  # by the field that names the model


def _split_on_commas(value: object) -> object:
    if not isinstance(value, str):
        return value
    return [item.strip() for item in value.split(",") if item.strip()]


def _split_on_semicolons(value: object) -> object:
    if not isinstance(value, str):
        return value
    return [item for item in value.split(";") if item.strip()]


def _split_numbers(value: object) -> object:
    """Split a string such as "525,525,320,240" or "640x480"."""
    return re.findall(r"[^\s,;xX×]+", value) if isinstance(value, str) else value


NumberList = BeforeValidator(_split_numbers)
ScaleFactor = Annotated[float, Field(ge=1e-6, le=1e6)]
FocalLength = Annotated[float, Field(gt=1, lt=1e6)]
PixelValue = Annotated[float, Field(gt=-1e6, lt=1e6)]
ImageDimension = Annotated[int, Field(ge=1, le=7000)]
Intrinsics = tuple[FocalLength, PixelValue, PixelValue, PixelValue]  # fx, fy, cx, cy


class CaptureOptions(BaseModel, extra="forbid", frozen=True):
    """Overrides for values that a capture omits or stores wrongly. See docs/captures.md."""

    invert_poses: bool = False
    flip_axes: bool = False
    depth_factor: ScaleFactor | None = None
    pose_factor: ScaleFactor | None = None
    intrinsics: Annotated[Intrinsics | None, NumberList] = None
    intrinsics_size: Annotated[tuple[ImageDimension, ImageDimension] | None, NumberList] = None
    up: Annotated[Direction | None, NumberList] = None
    color_topic: str | None = None
    depth_topic: str | None = None
    pose_topic: str | None = None
    world_frame: str | None = None


class Settings(CaptureOptions, frozen=True):
    """All settings of a build. See docs/commands.md."""

    preset: Literal["local", "full", "paper"] = "local"
    llm: str | None = None
    base_url: str | None = None
    vlm: str | None = None
    vlm_base_url: str | None = None
    detector: str | None = None
    segmenter: str | None = None
    weights: Path | None = None
    words: Annotated[list[str], BeforeValidator(_split_on_commas), Field(max_length=200)] = []
    examples: Annotated[list[str], BeforeValidator(_split_on_semicolons), Field(max_length=50)] = []
    without: Annotated[list[Ablation], BeforeValidator(_split_on_commas)] = []
    models: Path | None = None
    max_requests: Annotated[int, Field(ge=1)] | None = None
    timeout: Annotated[float, Field(gt=0, le=86400)] | None = None

    @property
    def capture_options(self) -> CaptureOptions:
        """The subset of the settings that capture readers use."""
        return CaptureOptions(**self.model_dump(include=set(CaptureOptions.model_fields)))

    @model_validator(mode="after")
    def _validate_dependencies(self) -> Self:
        llm_dependent_options = {
            "--preset paper": self.preset == "paper",
            "--base-url": self.base_url,
            "--vlm": self.vlm,
        }
        for option, is_set in llm_dependent_options.items():
            if is_set and not self.llm:
                raise ValueError(f"{option} needs a language model: add --llm PROVIDER:MODEL")
        if self.vlm_base_url and not self.vlm:
            raise ValueError("--vlm-base-url needs --vlm PROVIDER:MODEL")
        if self.preset == "local" and (self.words or self.detector):
            raise ValueError("the local preset's vocabulary is fixed: add --preset full")
        return self


def resolve_settings(
    config: str | Path | None = None, inherit: bool = True, **arguments: Any
) -> Settings:
    """Merge `arguments`, FUNSCENE_* variables and the TOML file `config`, in that precedence.

    An argument or variable that is None or empty is unset. `config` defaults to FUNSCENE_CONFIG.
    If `inherit` is false, no variable is read. No file is discovered implicitly, not even `.env`:
    an untrusted one in the working directory could send a scan to its author's server.

    Raises `RequestError` if the file is unreadable or a value is invalid.
    """
    values: dict[str, Any] = {}
    if config or inherit:
        # pydantic-settings is slow to import, and a question without a language model avoids it.
        from funscene.scene.settings_sources import read_environment, read_toml_file

        variables = read_environment([*Settings.model_fields, "config"]) if inherit else {}
        default_config = variables.pop("config", None)
        if config_path := config or default_config:
            values = read_toml_file(config_path)
        values = _override_values(values, variables)
    try:
        return Settings(**_override_values(values, arguments))
    except ValidationError as error:
        raise RequestError(f"Invalid settings:\n{format_validation_error(error)}") from error


def resolve_models_directory(
    models: str | Path | None = None, config: str | Path | None = None
) -> Path | None:
    """Resolve only the `models` setting, for commands that load weights but use no other setting.

    The precedence is `models`, FUNSCENE_MODELS, then the file `config` or FUNSCENE_CONFIG.
    """
    directory = models or os.environ.get("FUNSCENE_MODELS")
    if not directory and (config or os.environ.get("FUNSCENE_CONFIG")):
        directory = resolve_settings(config).models
    return Path(directory).expanduser() if directory else None


def _override_values(values: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `values` updated with the entries of `overrides` that are set.

    A base URL applies only to the provider that it was set for, so it is dropped from `values`
    if `overrides` names a different provider.
    """
    overrides = {name: value for name, value in overrides.items() if not _is_unset(value)}
    stale_fields = {
        url_field
        for model_field, url_field in BASE_URL_FIELDS.items()
        if model_field in values
        and model_field in overrides
        and _parse_provider(values[model_field]) != _parse_provider(overrides[model_field])
    }
    return {name: value for name, value in values.items() if name not in stale_fields} | overrides


def _parse_provider(model_name: object) -> str:
    return str(model_name).partition(":")[0]


def _is_unset(value: object) -> bool:
    return value is None or (isinstance(value, str | list | tuple) and not value)

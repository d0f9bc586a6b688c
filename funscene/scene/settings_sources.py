"""The pydantic-settings sources of raw setting values. `Settings` parses and validates them."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, override

from pydantic import create_model
from pydantic_settings import BaseSettings, SettingsConfigDict, TomlConfigSettingsSource

from funscene.scene.errors import RequestError


class _EnvironmentSettings(BaseSettings):
    """Reads each field from FUNSCENE_<FIELD>. `env_file` is unset, so `.env` is not read."""

    model_config = SettingsConfigDict(
        env_prefix="FUNSCENE_",
        env_prefix_target="alias",
        alias_generator=str.upper,
        case_sensitive=True,
        env_ignore_empty=True,
    )


class _RequiredTomlSource(TomlConfigSettingsSource):
    """A TOML source that accepts a byte order mark and dashed keys, and never skips its file.

    The base class silently skips a path that is missing or is not a regular file.
    """

    @override
    def _read_files(self, files: Any, deep_merge: bool = False) -> dict[str, Any]:
        table = tomllib.loads(Path(files).read_text("utf-8-sig"))
        return {key.replace("-", "_"): value for key, value in table.items()}


def read_environment(field_names: Iterable[str]) -> dict[str, str]:
    """Return the non-empty FUNSCENE_* variables for `field_names`, keyed by field name."""
    fields: dict[str, Any] = dict.fromkeys(field_names, (str | None, None))
    model = create_model("EnvironmentSettings", __base__=_EnvironmentSettings, **fields)
    return model().model_dump(exclude_none=True)


def read_toml_file(path: str | Path) -> dict[str, Any]:
    """Return all entries of the TOML file at `path`. Raises `RequestError` if it is unreadable."""
    try:
        # The path is absolute because the library treats `Path(".")` as no file.
        return _RequiredTomlSource(BaseSettings, Path(path).expanduser().absolute())()
    except OSError as error:
        raise RequestError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise RequestError(f"{path} is not UTF-8 TOML: {error}.") from error

"""Parses the arguments of the robot commands that may name a file."""

import re
from pathlib import Path

import funscene
from funscene.scene.errors import RequestError

MAX_FILE_BYTES = 4 * 2**20


def parse_numbers_option(value: str | None) -> list[float] | None:
    """Return the numbers in `value`, which is either a literal list or the path of a text file."""
    from funscene.scene.numbers import parse_numbers

    if value is None:
        return None
    is_literal = re.fullmatch(r"[\d\s.,;:eE+\[\]()-]+", value)
    try:
        return parse_numbers(value if is_literal else _read_text_file(Path(value).expanduser()))
    except ValueError as error:
        source = "The option's value" if is_literal else value
        raise RequestError(f"{source} is not rows of numbers: {error}.") from error


def read_plan(path: Path) -> funscene.Plan:
    """Read the output of `funscene plan --json` from `path`."""
    from pydantic import ValidationError

    from funscene.scene.graph import format_validation_error

    try:
        return funscene.Plan.model_validate_json(_read_text_file(path))
    except ValidationError as error:
        raise RequestError(f"{path} is not a plan:\n{format_validation_error(error)}") from error


def _read_text_file(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise RequestError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MB.")
    return path.read_text("utf-8-sig", errors="replace")

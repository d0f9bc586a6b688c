"""Renders the prompt templates in this package."""

from importlib.resources import files
from string import Template


def render_prompt(name: str, **values: object) -> str:
    """Return the template `<name>.md` with each `$variable` replaced from `values`.

    A missing variable raises `KeyError`. A value is never expanded as a template.
    """
    text = files(__package__).joinpath(f"{name}.md").read_text("utf-8")
    return Template(text).substitute(values).strip()

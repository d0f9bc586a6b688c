"""Converts the object and part names from a user or an LLM into detector queries."""

from collections.abc import Sequence

from pydantic import BaseModel, Field, ValidationError

from funscene.models.detector import Query
from funscene.models.phrases import normalize_phrase
from funscene.ontology.categories import ANY_CATEGORY, CATEGORIES, Role, match_category_names
from funscene.prompts.replies import MAX_PARTS, Label
from funscene.scene.errors import RequestError

# The paper's detection thresholds.
MIN_OBJECT_SCORE = 0.25
MIN_PART_SCORE = 0.15


class DetectionPrompt(BaseModel, extra="forbid"):
    """An object to detect, and the parts that operate it."""

    object: Label = Field(description="A short everyday name, such as 'wardrobe'.")
    parts: list[Label] = Field([], max_length=MAX_PARTS, description="What a hand operates it by.")


def parse_detection_prompts(entries: Sequence[str]) -> list[DetectionPrompt]:
    """Parse the `entries` of `--words`, such as `["safe:dial+handle", "fan"]`."""
    fields = [entry.partition(":") for entry in entries]
    try:
        return [
            DetectionPrompt(object=name, parts=parts.split("+") if parts else [])
            for name, _, parts in fields
        ]
    except ValidationError as error:
        raise RequestError('--words must look like "safe:dial+handle, fan".') from error


def get_default_prompts() -> list[DetectionPrompt]:
    """Return one prompt for each category of the ontology."""
    return [
        DetectionPrompt(object=category.name, parts=list(category.parts))
        for category in CATEGORIES.values()
    ]


def get_prompt_roles(prompts: Sequence[DetectionPrompt]) -> dict[str, Role]:
    """Map each normalized name in `prompts` to its role. A name listed as a part is an element."""
    object_roles: dict[str, Role] = {
        normalize_phrase(prompt.object): get_label_role(prompt.object) for prompt in prompts
    }
    return object_roles | {
        normalize_phrase(part): "element" for prompt in prompts for part in prompt.parts
    }


def get_label_role(label: str) -> Role:
    """Return "element" if `label` names an element category of the ontology, else "object"."""
    return "object" if match_category_names(label, "element") == (ANY_CATEGORY,) else "element"


def build_queries(
    prompts: Sequence[DetectionPrompt], *, parts_only: bool, uses_object_context: bool
) -> list[Query]:
    """Return a query for the objects of `prompts`, unless `parts_only`, then one for their parts.

    With `uses_object_context`, the part query also names the parent objects: `door. handle.`
    Empty queries are omitted.
    """
    roles = get_prompt_roles(prompts)
    objects = tuple(sorted(name for name, role in roles.items() if role == "object"))
    parts = tuple(sorted(name for name, role in roles.items() if role == "element"))
    parent_names = {normalize_phrase(prompt.object) for prompt in prompts if prompt.parts}
    parents = tuple(sorted(parent_names.intersection(objects)))
    queries = [
        Query(() if parts_only else objects, (), MIN_OBJECT_SCORE),
        Query(parts, parents if uses_object_context else (), MIN_PART_SCORE),
    ]
    return [query for query in queries if query.words]

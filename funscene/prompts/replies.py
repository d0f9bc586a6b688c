"""The schemas of a model's structured replies. Their docstrings are sent to the model."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, StringConstraints

MAX_LABEL_LENGTH = 60
MAX_PARTS = 8  # Per object.


def _collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace or unprintable characters in `text` with one space."""
    printable_text = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable_text.split())


Label = Annotated[
    str,
    AfterValidator(_collapse_whitespace),
    StringConstraints(min_length=1, max_length=MAX_LABEL_LENGTH),
]
Sentence = Annotated[str, StringConstraints(max_length=800), AfterValidator(_collapse_whitespace)]
Score = Annotated[float, Field(ge=0, le=1)]


class Tags(BaseModel):
    """The object categories in the images."""

    tags: list[Label] = Field(max_length=80)


class ObjectOperability(BaseModel):
    """Whether an object can be operated, and by which parts."""

    object: Label
    operable: bool
    parts: list[Label] = Field([], max_length=MAX_PARTS)


class ObjectOperabilities(BaseModel):
    """One entry per object."""

    objects: list[ObjectOperability]


class Caption(BaseModel):
    """A label and a description for one node."""

    id: str
    label: Label
    description: Sentence
    is_real: bool = Field(description="False when the outline plainly holds no such thing.")


class Captions(BaseModel):
    """One caption per id."""

    captions: list[Caption]


class CropAnswer(BaseModel):
    """The answer for one id."""

    id: str
    answer: Sentence


class CropAnswers(BaseModel):
    """One answer per id."""

    answers: list[CropAnswer]


class Feasibility(BaseModel):
    """Whether the element can be a part of the object."""

    feasible: bool
    relation: Label | None = None
    reason: Sentence


class Targets(BaseModel):
    """The objects that the element could operate."""

    objects: list[str] = Field(description="Ids.")


class ScoredPair(BaseModel):
    """A relation from an element to an object, by their ids."""

    element: str
    object: str
    relation: Label
    confidence: Score


class ScoredPairs(BaseModel):
    """One entry per pair."""

    pairs: list[ScoredPair]


class ColorAnswer(BaseModel):
    """The name of a color."""

    color: str

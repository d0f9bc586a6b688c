"""The schema of the edit log, `edits.jsonl`.

Node ids change with each build, so an edit identifies its nodes by anchors instead.
"""

from datetime import UTC, datetime
from secrets import token_hex
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from funscene.scene.graph import Motion, Name, Node, Vector

EditType = Literal["link", "unlink", "rename", "delete", "merge", "move", "mark", "undo"]
# The required length of `Edit.nodes`, by edit type.
ANCHOR_COUNTS = {
    "link": 2,
    "unlink": 2,
    "rename": 1,
    "delete": 1,
    "merge": 2,
    "move": 1,
    "mark": 1,
    "undo": 0,
}
# The optional field of `Edit` that an edit type requires.
REQUIRED_FIELDS = {"rename": "label", "move": "motion", "mark": "mark", "undo": "undoes"}


class Anchor(BaseModel, allow_inf_nan=False):
    """The attributes by which a node is matched in another build."""

    kind: Literal["object", "element"]
    label: Name
    center: Vector
    size_m: float  # the longest side

    @classmethod
    def from_node(cls, node: Node) -> Self:
        """Create the anchor that matches `node`."""
        return cls(kind=node.kind, label=node.label, center=node.center, size_m=max(node.size))


class Mark(BaseModel, allow_inf_nan=False):
    """A user's box annotation in one frame. Builds use it as an exemplar."""

    node: Node  # has exactly one view, the annotated one
    camera: Vector  # the frame's camera position; frame names are not unique across captures

    @model_validator(mode="after")
    def _validate_view_count(self) -> Self:
        if (view_count := len(self.node.views or [])) != 1:
            raise ValueError(f"node must have exactly one view, but has {view_count}")
        return self


class Edit(BaseModel):
    """One entry of the edit log."""

    id: str = Field(default_factory=lambda: token_hex(4))
    time: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    change: EditType
    source: Literal["told", "tried"] = "told"  # user-asserted or robot-verified
    summary: str  # human-readable
    nodes: list[Anchor] = []  # (element, object); for `merge`, (retained node, removed node)
    relation: str | None = Field(None, max_length=200)
    only: bool = False  # for `link`: the element operates no other object
    label: Name | None = None
    motion: Motion | None = None
    mark: Mark | None = None  # for `mark`; the anchor is a nearby node that identifies the capture
    undoes: str | None = None  # for `undo`: the id of the reverted edit

    @model_validator(mode="after")
    def _validate_required_fields(self) -> Self:
        if len(self.nodes) != (anchor_count := ANCHOR_COUNTS[self.change]):
            raise ValueError(
                f"nodes must have length {anchor_count} for change {self.change!r}, "
                f"but has length {len(self.nodes)}"
            )
        if (field_name := REQUIRED_FIELDS.get(self.change)) and not getattr(self, field_name):
            raise ValueError(f"{field_name} is required for change {self.change!r}")
        return self


def get_active_edits(edit_log: list[Edit]) -> list[Edit]:
    """Return the entries of `edit_log` that are neither undone nor themselves `undo` entries."""
    undone_ids = {edit.undoes for edit in edit_log}
    return [edit for edit in edit_log if edit.change != "undo" and edit.id not in undone_ids]

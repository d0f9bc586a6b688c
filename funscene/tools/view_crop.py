"""The `view_crop` tool: saves the crops of nodes, or asks a vision model a question about them.

The result is text, because many providers reject or drop an image in a tool result.
"""

from pydantic import BaseModel, Field

from funscene.perception.crop_questions import answer_crop_question
from funscene.perception.node_crops import get_crop_path
from funscene.prompts.replies import Sentence
from funscene.scene.errors import RequestError
from funscene.tools.workspace import Workspace

MAX_SUBJECTS = 48


class NodePair(BaseModel, extra="forbid"):
    """The ids of an element and an object."""

    element: str
    object: str


class ViewCropRequest(BaseModel, extra="forbid"):
    """Look at nodes, or at pairs side by side, in the frames that show them best."""

    nodes: list[str] = []
    pairs: list[NodePair] = []
    question: Sentence = Field("", description="A vision model answers it for each node or pair.")


class ViewCropResult(BaseModel):
    """`answers` if the build has a vision model, and otherwise `crops`."""

    crops: dict[str, str] | None = None  # The path of each node's best crop, by node id.
    answers: dict[str, str] | None = None  # By node id, or by a pair's ids joined with "+".


def run_view_crop_tool(workspace: Workspace, request: ViewCropRequest) -> ViewCropResult:
    """Answer `request.question` for each node and pair, or save their crops if there is no LLM."""
    state = workspace.require_perception()
    id_groups = [[node_id] for node_id in request.nodes]
    id_groups += [[pair.element, pair.object] for pair in request.pairs]
    subjects = {
        "+".join(ids): workspace.resolve_nodes(ids, include_tentative=True) for ids in id_groups
    }
    if not subjects:
        raise RequestError("Both `nodes` and `pairs` are empty. Give at least one id.")
    if workspace.llm is None:
        nodes = [node for group in subjects.values() for node in group]
        state.crop_writer.write_crops(nodes)
        crop_paths = {node.id: get_crop_path(node.id, 0) for node in nodes if node.views}
        workspace.trace.current_span.crops = list(crop_paths.values())
        return ViewCropResult(crops=crop_paths)
    if not request.question or len(subjects) > MAX_SUBJECTS:
        raise RequestError(f"Give a `question`, and at most {MAX_SUBJECTS} nodes or pairs.")
    answers = answer_crop_question(
        request.question, subjects, state.frames.load_frame, workspace.llm, workspace.schedule
    )
    return ViewCropResult(answers=answers)

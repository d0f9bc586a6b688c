"""Plans a task given as text: `qa` selects the goals, and `robot` computes their steps."""

from funscene.qa.answer import validate_text
from funscene.qa.dialogue_state import DialogueState
from funscene.qa.goal_selection import is_exploration_request, select_goals
from funscene.qa.scene_grounder import get_grounder
from funscene.robot.planner import Planner
from funscene.scene.errors import RequestError
from funscene.scene.plan import Plan
from funscene.tools.queries import QueryContext


def plan_task(
    task: str, context: QueryContext, dialogue_state: DialogueState, planner: Planner
) -> Plan:
    """Return the plan for `task`, whose pronouns are resolved in `dialogue_state`.

    An infeasible task gives a plan with no steps, and with the cause as its text.
    """
    validate_text(task, "task")
    grounder = get_grounder(context.scene)
    tokens = grounder.tokenize_text(task)
    try:
        if is_exploration_request(tokens):
            return planner.plan_goals(task, planner.list_exploration_goals())
        results = dialogue_state.resolve_utterance(grounder, tokens)
        goals, remarks = select_goals(
            results, context.scene.graph_index, context.frame, planner.is_goal_reachable
        )
        return planner.plan_goals(task, goals, remarks)
    except RequestError as error:
        return Plan(task=task, frame=context.frame.name, text=f"I cannot do that. {error}")

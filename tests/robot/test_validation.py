"""Validation of plans that were modified after planning."""

import pytest

from funscene.scene.errors import RequestError
from tests.support.recording_executor import RecordingExecutor


@pytest.mark.parametrize(
    ("step_index", "update", "expected_message"),
    [
        (1, {"position": (0, 1, 0.7)}, "m from h0"),
        (1, {"skill": "navigate"}, "holds nothing"),
        (2, {"direction": (0, -9, 0)}, "unit vector"),
        (2, {"travel_m": 40}, "travels over"),
        (2, {"node": "n99"}, "goal's element"),
        (2, {"goal": 1}, "goal index is 1"),
    ],
)
def test_execute_rejects_invalid_step_before_moving(study, step_index, update, expected_message):
    plan = study.plan("Open the top drawer")
    plan.steps[step_index] = plan.steps[step_index].model_copy(update=update)
    executor = RecordingExecutor()
    with pytest.raises(RequestError, match=expected_message):
        study.execute(plan, executor, confirm=True)
    assert not executor.steps


def test_execute_rejects_object_as_goal_element(study):
    plan = study.plan("Open the top drawer")
    plan.goals[0].element = "d0"
    with pytest.raises(RequestError, match=r"goals\[0\].element must be a node of kind 'element'"):
        study.execute(plan, RecordingExecutor(), confirm=True)

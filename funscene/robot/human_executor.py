"""An executor that prompts the user to perform each motion."""

from collections.abc import Callable

from funscene.robot.executor import Outcome
from funscene.scene.plan import PlanStep, Robot

IMPLICIT_SKILLS = {"navigate", "grasp", "probe", "release"}  # These succeed without a prompt.


class HumanExecutor:
    """An `Executor` whose `prompt_step` presents a step and returns whether the user did it."""

    robot = Robot(reach_m=1.2, radius_m=0.15, highest_m=2.4)

    def __init__(self, prompt_step: Callable[[PlanStep], bool]) -> None:
        self._prompt_step = prompt_step

    def perform(self, step: PlanStep) -> Outcome:
        """Prompt for `step`, unless its skill is in `IMPLICIT_SKILLS`."""
        if step.skill in IMPLICIT_SKILLS or self._prompt_step(step):
            return Outcome(True)
        return Outcome(False, "it was not done")

    def stop(self) -> None:
        """Do nothing, because there is no grasp to release."""

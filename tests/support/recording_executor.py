"""A fake executor that records its calls."""

from funscene import Outcome, Robot


class RecordingExecutor:
    """Succeeds at every step, except those whose skill is `failing_skill`."""

    robot = Robot()

    def __init__(self, failing_skill=None):
        self.failing_skill = failing_skill
        self.steps = []
        self.stop_count = 0

    def perform(self, step):
        self.steps.append(step)
        return Outcome(step.skill != self.failing_skill, "the fingers closed on nothing")

    def stop(self):
        self.stop_count += 1

"""The capture and the question of `funscene demo`."""

from pathlib import Path

DEMO_CAPTURE = Path(__file__).parent / "demo_capture"
DEMO_QUESTION = "How do I open the microwave?"

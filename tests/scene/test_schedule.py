"""Resolution of presets, model overrides and ablations into a build schedule."""

import pytest

from funscene.scene.schedule import BuildSchedule
from funscene.scene.settings import Settings


def create_schedule(**settings):
    return BuildSchedule.from_settings(Settings(llm="openai:any", **settings))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (True, False, False)),
        ({"segmenter": "sam.pth"}, (True, False, True)),
        ({"preset": "full"}, (True, True, True)),
        ({"preset": "full", "detector": "local", "segmenter": "none"}, (True, False, False)),
        ({"preset": "paper"}, (False, True, True)),
        ({"preset": "paper", "detector": "local"}, (True, False, True)),
    ],
)
def test_preset_and_overrides_select_models(settings, expected):
    schedule = create_schedule(**settings)
    actual = (
        schedule.uses_local_detectors,
        schedule.uses_zero_shot_detector,
        schedule.uses_segmenter,
    )
    assert actual == expected


def test_only_the_paper_preset_has_no_default_request_limit():
    assert create_schedule().max_requests == 200
    assert create_schedule(preset="paper").max_requests is None
    assert create_schedule(preset="paper", max_requests=5).max_requests == 5

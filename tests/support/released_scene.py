"""A scene that a released version stored. released_scenes/SOURCE.txt describes it."""

import json
from pathlib import Path
from zipfile import ZipFile

RELEASED_SCENES_DIRECTORY = Path(__file__).with_name("released_scenes")


def extract_released_scene(scene_directory):
    """Extract the scene into `scene_directory`, and return that path."""
    with ZipFile(RELEASED_SCENES_DIRECTORY / "ab6ce39.zip") as archive:
        archive.extractall(scene_directory)
    return scene_directory


def read_released_results():
    """Return the released version's own results for the scene."""
    return json.loads((RELEASED_SCENES_DIRECTORY / "ab6ce39.expected.json").read_bytes())

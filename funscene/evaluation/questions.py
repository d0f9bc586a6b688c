"""Measures the accuracy of question answering, without a language model, on a JSON Lines file."""

import codecs
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from funscene.api import Scene, load
from funscene.memory.scene_directory import GRAPH_FILE
from funscene.scene.errors import RequestError
from funscene.scene.graph import format_validation_error


class Question(BaseModel, coerce_numbers_to_str=True):
    """One line of a questions file."""

    scene: str = ""
    kind: str = "question"  # the results are grouped by this field
    question: str
    accept: list[str]  # the acceptable ids of the first node; empty if no node is expected
    count: int | None = None  # the expected number of nodes, if it is checked

    def is_correct_answer(self, node_ids: list[str]) -> bool:
        """Whether an answer with the ranked `node_ids` satisfies `accept` and `count`."""
        is_accepted = node_ids[0] in self.accept if node_ids else not self.accept
        return is_accepted and self.count in (None, len(node_ids))


def score_questions(
    scenes_path: Path, questions_path: Path, models_directory: Path | None
) -> dict[str, Any]:
    """Ask each question in a new conversation; return the accuracy by kind, and the misses.

    `scenes_path` is one scene, or a directory with a scene or a graph file for each scene name in
    `questions_path`.
    """
    question_counts: Counter[str] = Counter()
    correct_counts: Counter[str] = Counter()
    misses = []
    scenes: dict[Path, Scene] = {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        for question in _read_questions(questions_path):
            graph_path = _find_graph_file(scenes_path, question.scene)
            if graph_path not in scenes:
                # Load a copy, so that no vector index is written into the user's directory.
                scene_directory = Path(temporary_directory, str(len(scenes)))
                scene_directory.mkdir()
                shutil.copyfile(graph_path, scene_directory / GRAPH_FILE)
                scenes[graph_path] = load(scene_directory, models=models_directory)
            node_ids = scenes[graph_path].conversation(read_only=True).ask(question.question).nodes
            is_correct = question.is_correct_answer(node_ids)
            for kind in (question.kind, "all"):
                question_counts[kind] += 1
                correct_counts[kind] += is_correct
            if not is_correct:
                miss = question.model_dump(exclude_none=True) | {"got": ", ".join(node_ids[:3])}
                misses.append(miss)
    table = {
        kind: {
            "questions": question_counts[kind],
            "right": correct_counts[kind],
            "share": correct_counts[kind] / question_counts[kind],
        }
        for kind in sorted(question_counts, key=lambda kind: (kind == "all", kind))
    }
    return {"questions": table, "misses": misses}


def _read_questions(path: Path) -> list[Question]:
    questions = []
    lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            questions.append(Question.model_validate_json(line))
        except ValidationError as error:
            raise RequestError(
                f"Line {line_number} of {path} is not a valid question:\n"
                f"{format_validation_error(error)}"
            ) from error
    if not questions:
        raise RequestError(f"{path} contains no questions.")
    return questions


def _find_graph_file(scenes_path: Path, scene_name: str) -> Path:
    candidates = [
        scenes_path / scene_name / GRAPH_FILE,
        scenes_path / f"{scene_name}.json",
        scenes_path / GRAPH_FILE,
        scenes_path,
    ]
    for path in candidates:
        if path.is_file():
            return path
    raise RequestError(f"{scenes_path} has no scene named {scene_name!r}.")

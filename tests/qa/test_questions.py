"""Single-turn question answering without a language model."""

import pytest

from funscene.evaluation.questions import score_questions
from funscene.scene.errors import RequestError
from tests.support.apartment_graph import import_apartment_scene
from tests.support.environment import REPOSITORY_ROOT, require_test_data


@pytest.fixture(scope="module")
def apartment(tmp_path_factory):
    return import_apartment_scene(tmp_path_factory.mktemp("apartment"))


def score_question_set(directory):
    return score_questions(directory, directory / "questions.jsonl", None)["questions"]


def test_benchmark_questions_reach_minimum_accuracy():
    scores = score_question_set(REPOSITORY_ROOT / "benchmarks" / "questions")
    assert scores["all"]["questions"] == 200
    assert scores["all"]["share"] >= 0.95


def test_scenefun3d_questions_reach_minimum_accuracy():
    scores = score_question_set(require_test_data("scenefun3d-graphs"))
    assert scores["task"]["share"] >= 0.98
    assert scores["precise"]["right"] >= 10


@pytest.mark.parametrize(
    ("question", "expected_id"),
    [
        ("How do I open the microwave?", "microwave_handle"),
        ("open the door of the microwave", "microwave_handle"),
        ("How do I start the microwave?", "keypad"),
        ("Which outlet powers the microwave?", "socket"),
        ("open the fridge door", "fridge_handle"),
        ("Open the bottom drawer", "low_knob"),
        ("open the topmost drawer under the microwave", "high_knob"),
        ("Switch on the lights", "switch"),
        ("it is too dark in here", "switch"),
        ("What does the switch do?", "switch"),
        ("I want to wash my hands", "tap"),
        ("open the safe", "safe_handle"),
        ("Open the second drawer from the top", "low_knob"),
        ("Open the drawer, not the top one", "low_knob"),
        ("Turn off the safe", "safe"),
        ("Turn the handle on the safe", "safe_handle"),
        ("close the valve of the sink", "tap"),
        ("Where is the sink?", "sink"),
        ("How do I turn on the kettle?", "kettle"),
    ],
)
def test_answer_ranks_expected_node_first(apartment, question, expected_id):
    assert apartment.ask(question).nodes[0] == expected_id


@pytest.mark.parametrize(
    "question",
    [
        "How do I open the window?",
        "open the oven door",
        "Play the piano near the sink",
        "???",
        "Open the tenth drawer",
        "Open the drawer above the microwave",
        "How do I leave the room?",
    ],
)
def test_absent_entity_returns_no_nodes(apartment, question):
    answer = apartment.ask(question)
    assert answer.nodes == []
    assert "I found no" in answer.text


def test_answer_includes_element_relation_position_and_confidence(apartment):
    text = apartment.ask("How do I open the fridge?").text
    for fragment in ("handle", "pull to open", "[0.20, -0.02, 1.10]", "%"):
        assert fragment in text


def test_count_question_returns_node_count(apartment):
    assert apartment.ask("How many drawers are there?").text.startswith("I found 2")


@pytest.mark.parametrize("question", [" ", "open " * 999], ids=["empty", "too long"])
def test_ask_rejects_invalid_question_length(apartment, question):
    with pytest.raises(RequestError):
        apartment.ask(question)


def test_ambiguous_question_requests_clarification_and_ranks_candidates(study):
    answer = study.ask("Open the drawer")
    assert "3 fit. Which do you mean?" in answer.text
    assert set(answer.nodes[:3]) == {"h0", "h1", "h2"}


def test_compound_request_answers_and_cites_each_clause(study):
    answer = study.ask("Turn on the fan and open the second drawer from the top")
    assert answer.nodes[:2] == ["s0", "h1"]
    assert answer.citations[1].position == (0, 1.98, 0.5)
    assert answer.citations[1].confidence == 0.9

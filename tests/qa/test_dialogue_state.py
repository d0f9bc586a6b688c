"""Anaphora resolution across the turns of a conversation."""

from unittest.mock import ANY

import pytest


@pytest.mark.parametrize(
    "expected_ids_by_question",
    [
        {"Open the top drawer": "h0", "and the one below it?": "h1", "where is it?": "d1"},
        {"Open the drawer": ANY, "the bottom one": "h2", "close it": "h2"},
        {"Where is the fan?": "fan", "How do I turn it on?": "s0", "it is too dark": ANY},
        {"Press the left switch": "s0", "and the other one?": "s1", "What does it do?": "s1"},
        {"Where is the fan?": "fan", "and the lamp?": "lamp"},
        {"Open the top drawer": "h0", "Play the piano": None, "Is it raining?": None},
    ],
)
def test_follow_up_is_resolved_against_previous_turns(study, expected_ids_by_question):
    for question, expected_id in expected_ids_by_question.items():
        expected_first_ids = [] if expected_id is None else [expected_id]
        assert study.ask(question).nodes[:1] == expected_first_ids, question

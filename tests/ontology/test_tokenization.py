"""Tokenization, singularization and stemming."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from funscene.ontology.lexicon import extract_features
from funscene.ontology.tokenization import stem_token, tokenize_text


@pytest.mark.parametrize(
    ("text", "expected_tokens"),
    [
        ("", ()),
        ("FridgeDoors", ("fridge", "door")),
        ("switches, boxes and glasses", ("switch", "box", "and", "glass")),
        ("valves stoves shelves", ("valve", "stove", "shelf")),
        ("TVs cooktops", ("tv", "cooktop")),
        ("this is us, as we open them", ("this", "is", "us", "as", "we", "open", "them")),
        ("does was has", ("doe", "wa", "ha")),  # The parser's patterns contain these forms.
    ],
)
def test_tokenize_text_returns_singular_words(text, expected_tokens):
    assert tokenize_text(text) == expected_tokens


@given(st.text(max_size=12))
def test_any_word_ending_in_s_is_tokenized_and_stemmed(text):
    assert all(stem_token(token) for token in tokenize_text(f"{text}s"))


@pytest.mark.parametrize("text", ["slide slides sliding", "stop stops stopped", "supply supplies"])
def test_inflected_forms_have_one_stem(text):
    assert len({stem_token(token) for token in tokenize_text(text)}) == 1


@pytest.mark.parametrize(
    ("word", "unrelated_affordance"),
    [("dispense", "detergent"), ("electric", "supply"), ("intensive", "wattage")],
)
def test_protected_words_prevent_overstemming(word, unrelated_affordance):
    _, affordances = extract_features(word)
    assert unrelated_affordance not in affordances

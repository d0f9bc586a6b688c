"""The consistency of `operates.toml`, and category lookup by label."""

import pytest

from funscene.ontology.categories import (
    ANY_CATEGORY,
    CATEGORIES,
    RELATION_RULES,
    match_category_names,
)


def test_ontology_references_only_defined_categories():
    referenced_names = set()
    for rule in RELATION_RULES["local"] + RELATION_RULES["remote"]:
        referenced_names.update(rule.elements, rule.objects)
    for category in CATEGORIES.values():
        referenced_names.update(category.parts, category.supercategories)
    assert referenced_names - set(CATEGORIES) == {ANY_CATEGORY}


@pytest.mark.parametrize(
    ("label", "expected_names"),
    [
        ("Nightstand drawers", ("drawer",)),
        ("chest of drawers / nightstand", ("dresser", "nightstand")),
        ("lamp table", (ANY_CATEGORY,)),
        ("tv_2", ("television",)),
    ],
)
def test_label_is_matched_by_head_noun(label, expected_names):
    assert match_category_names(label, "object") == expected_names

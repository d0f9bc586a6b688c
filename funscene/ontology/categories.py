"""Node categories and relation rules from `operates.toml`, and their lookup by free-text label."""

import math
import re
import tomllib
from functools import cache, lru_cache
from importlib.resources import files
from itertools import product
from typing import Literal

from pydantic import BaseModel

from funscene.ontology.tokenization import Tokens, find_phrases, tokenize_text

Role = Literal["object", "element"]
ANY_CATEGORY = "*"  # Wildcard for every label that matches no category.
# Trailing nouns that do not determine the category, as in "tv set".
GENERIC_NOUNS = {"unit", "set", "fitting", "fixture", "plate", "front", "leaf"}


class Category(BaseModel, extra="forbid", frozen=True):
    """A class of objects or elements. The header of `operates.toml` documents each field."""

    name: str
    role: Role
    synonyms: tuple[str, ...] = ()
    family: str
    shape: Literal["panel", "mounted", "solid"] = "solid"
    size_m: tuple[float, float]
    min_standalone_confidence: float = 0.6
    has_volume: bool = False
    is_screen: bool = False
    parts: tuple[str, ...] = ()
    supercategories: tuple[str, ...] = ()


class RelationRule(BaseModel, extra="forbid"):
    """The prior that one of the `elements` categories operates one of the `objects` categories."""

    elements: list[str]
    objects: list[str]
    relation: str
    odds: float  # Prior odds of the edge at zero distance.
    reach_m: float  # Distance at which the odds have decayed by a factor of e.
    corded: bool = False  # The object has a power cord, so an element on its wall is more likely.

    def compute_odds(self, gap_m: float) -> float:
        """Return the odds of the edge at a distance of `gap_m` meters, with Gaussian decay."""
        return self.odds * math.exp(-((gap_m / self.reach_m) ** 2))


class CardinalityPrior(BaseModel, extra="forbid"):
    """The prior on the number of remote edges, for one category of element."""

    resource: str  # Elements compete for an object only if they supply the same resource.
    extra_target_weight: float  # Odds factor for each edge of an element after its first.
    extra_source_weight: float  # Odds factor for each edge of an object after its first.


_ONTOLOGY = tomllib.loads(files(__package__).joinpath("operates.toml").read_text("utf-8"))
CATEGORIES = {
    name: Category(name=name, role=role, **({"family": name} | fields))
    for role in ("element", "object")
    for name, fields in _ONTOLOGY[role].items()
}
INERT_LABELS: list[str] = _ONTOLOGY["inert_labels"]
RELATION_RULES = {
    edge_kind: [RelationRule(**fields) for fields in _ONTOLOGY[edge_kind]]
    for edge_kind in ("local", "remote")
}
CARDINALITY_PRIORS = {
    name: CardinalityPrior(**fields) for name, fields in _ONTOLOGY["cardinality"].items()
}


@cache
def get_categories_by_name(role: Role | None = None) -> dict[Tokens, Category]:
    """Map each tokenized name and synonym to its category, for `role` or for both roles."""
    return {
        tokenize_text(name): category
        for category in CATEGORIES.values()
        if role in (None, category.role)
        for name in (category.name, *category.synonyms)
    }


def split_label_alternatives(label: str) -> list[Tokens]:
    """Tokenize each alternative name in `label`, such as the two in "dresser / nightstand".

    Drops parentheses, a trailing instance number and trailing prepositional phrases.
    """
    names = re.split(r"[/,;|]| or ", re.sub(r"\(.*?\)|[\s_#-]*\d+$", "", label))
    return [tokenize_text(re.split(r" (?:with|on|for|in|of the|of a) ", name)[0]) for name in names]


@lru_cache(maxsize=4096)
def match_category_names(label: str, role: Role) -> tuple[str, ...]:
    """Return the names of the `role` categories that match `label`, or `(ANY_CATEGORY,)`.

    Each alternative in `label` is matched by its head noun, which is the last: "nightstand drawer"
    is a drawer, "lamp table" matches nothing, and "chest of drawers / nightstand" matches two.
    """
    categories = get_categories_by_name(role)
    names = []
    for tokens in split_label_alternatives(label):
        while len(tokens) > 1 and tokens[-1] in GENERIC_NOUNS and tokens not in categories:
            tokens = tokens[:-1]
        matches = find_phrases(tokens, categories)
        names += [category.name for _, end, category in matches if end == len(tokens)]
    return tuple(dict.fromkeys(names)) or (ANY_CATEGORY,)


def get_category(label: str, role: Role) -> Category:
    """Return the first category that matches `label`, or else a default one for `role`."""
    if (name := match_category_names(label, role)[0]) != ANY_CATEGORY:
        return CATEGORIES[name]
    if role == "element":
        return Category(name=label, role=role, family=label, shape="mounted", size_m=(0.005, 0.8))
    return Category(name=label, role=role, family=label, size_m=(0.04, 5.0))


def find_relation_rule(
    edge_kind: str, element_label: str, object_label: str
) -> RelationRule | None:
    """Return the rule of `edge_kind` ("local" or "remote") for a pair of labels, if any.

    If the labels match several categories, the rule with the highest odds is returned.
    """
    category_pairs = product(
        match_category_names(element_label, "element"), match_category_names(object_label, "object")
    )
    rules = [_find_first_rule(edge_kind, *pair) for pair in category_pairs]
    return max(filter(None, rules), key=lambda rule: rule.odds, default=None)


@cache
def _find_first_rule(
    edge_kind: str, element_category: str, object_category: str
) -> RelationRule | None:
    for rule in RELATION_RULES[edge_kind]:
        if element_category in rule.elements and object_category in rule.objects:
            return rule
    return None


def get_cardinality_prior(element_label: str) -> CardinalityPrior:
    """Return the prior of the first category of `element_label` that has one, or the default."""
    for name in match_category_names(element_label, "element"):
        if name in CARDINALITY_PRIORS:
            return CARDINALITY_PRIORS[name]
    return CARDINALITY_PRIORS[ANY_CATEGORY]

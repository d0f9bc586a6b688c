"""Scores an object's controls against the affordances that a request asks for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from funscene.models.embedder import Embedder
from funscene.ontology.lexicon import AFFORDANCES_BY_STEM, extract_features
from funscene.ontology.tokenization import Tokens, stem_token
from funscene.scene.graph import Edge, Node
from funscene.scene.plan import Action

STOP_STEMS = extract_features(
    "a an the to of on off in it is or and for my i me how do which what turn press push pull "
    "with this that up down out set switch get please can you want need , use control adjust"
)[0]
OPENING_MOTION_STEMS = {stem_token(word) for word in ("slide", "slid", "swing", "draw")}
HANDLE_STEMS = {stem_token(word) for word in ("handle", "pull", "grip", "cord")}
GENERIC_AFFORDANCES = {"open", "start", "water"}  # what is meant when nothing more is said
# When a thing lacks one of these, its other controls are no answer.
EXCLUSIVE_AFFORDANCES = {
    "lock",
    "lint",
    "eject",
    "steam",
    "ice",
    "oscillate",
    "divert",
    "drain",
    "detergent",
}
MAX_EMBEDDED_CONTROLS = 24

ControlSignature = tuple[str, str, str, str]


@dataclass(frozen=True)
class ControlQuery:
    text: str
    action: Action
    stems: frozenset[str]
    affordances: frozenset[str]
    implied_affordances: frozenset[str]  # aspects that only a wish's usual way suggests


def create_control_query(
    text: str, action: Action, words: Tokens, implied: Tokens = ()
) -> ControlQuery:
    stems, aspects = extract_features(" ".join(words))
    more_stems, more = extract_features(" ".join(implied))
    if action in ("on", "off"):
        more |= {"start"}
    if action in ("up", "down"):
        more |= {"volume", "temperature", "brightness", "speed"}
    if action in ("open", "close"):
        more |= {"open"}
    if "power" in stems and "power on" not in text:
        more |= {"supply"}
    return ControlQuery(text, action, (stems | more_stems) - STOP_STEMS, aspects, more - aspects)


def get_control_signature(edge: Edge, element: Node, target: Node) -> ControlSignature:
    """Equal for edges that do the same. A measured description only repeats the label."""
    told = _strip_measurements(element.description) if element.description else ""
    return (
        element.label,
        edge.relation,
        f"{element.colour or ''} {told[:120]}".strip(),
        target.label,
    )


@lru_cache(maxsize=65536)
def _strip_measurements(description: str) -> str:
    return " ".join(part for part in description.split(". ") if not re.search(r"\d x \d+ cm", part))


class ControlScorer:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._vectors: dict[str, np.ndarray] = {}

    def score_controls(
        self, asked: ControlQuery, signatures: Sequence[ControlSignature]
    ) -> dict[ControlSignature, float]:
        """Leaves out those that plainly do something else."""
        offered = {each: extract_control_features(each) for each in signatures}
        fitting = {
            each: offers
            for each, offers in offered.items()
            if _is_compatible(asked, each, offers[1])
        }
        merits = {}
        # Once a particular function is asked for and offered, "start" and the usual way are idle.
        is_particular = any(
            offers[1] & asked.affordances - GENERIC_AFFORDANCES for offers in fitting.values()
        )
        for each, (stems, aspects) in fitting.items():
            shared, unasked = (
                aspects & asked.affordances,
                aspects - asked.affordances - asked.implied_affordances,
            )
            merits[each] = (
                len(shared - GENERIC_AFFORDANCES)
                + (0.1 if is_particular else 0.6) * len(shared & GENERIC_AFFORDANCES)
                + (0.1 if is_particular else 0.6) * len(aspects & asked.implied_affordances)
                + 0.3 * min(len(stems & asked.stems), 2)
                - 0.12 * min(len(unasked - GENERIC_AFFORDANCES), 2)
                - 0.3 * bool(unasked & {*EXCLUSIVE_AFFORDANCES, "supply", "frozen", "light"})
                - 0.4 * (is_particular and "start" in aspects)
            )
        rivals = sorted(merits, key=merits.__getitem__, reverse=True)[:MAX_EMBEDDED_CONTROLS]
        texts = {each: f"{each[0]}: {each[1]}. {each[2]}".strip() for each in rivals}
        if len(set(texts.values())) > 1:
            if fresh := [t for t in {asked.text, *texts.values()} if t not in self._vectors]:
                self._vectors |= dict(zip(fresh, self._embedder(fresh), strict=True))
            question = self._vectors.pop(asked.text)
            for each, text in texts.items():
                merits[each] += float(self._vectors.get(text, question) @ question)
        return merits

    @staticmethod
    def find_missing_affordance(
        asked: ControlQuery, signatures: Sequence[ControlSignature]
    ) -> str | None:
        """A function that was asked for, and that none of these has."""
        offered = {aspect for each in signatures for aspect in extract_control_features(each)[1]}
        meanings = (AFFORDANCES_BY_STEM.get(word, set()) for word in asked.stems)
        missing = {a for each in meanings if each <= EXCLUSIVE_AFFORDANCES for a in each} - offered
        is_met = asked.affordances & offered - GENERIC_AFFORDANCES or asked.action in (
            "open",
            "close",
        )
        return min(missing) if missing and not is_met else None


def extract_control_features(each: ControlSignature) -> tuple[frozenset[str], frozenset[str]]:
    label, relation, looks, target = each
    stems, aspects = extract_features(f"{relation} {looks}")
    own_stems, own = extract_features(label)
    aspects |= own - {"light", "open"} | (
        extract_features(target)[1] & {"frozen", "detergent", "lint"}
    )
    if "start" in aspects and stem_token("cycle") in stems:
        aspects -= {"programme"}  # it starts the cycle, and does not choose it
    if "light" in extract_features(target)[1]:
        aspects -= {"light"}  # all of a lamp's controls are for its light
    if "power" in stems and {"outlet", "socket", "strip"} & own_stems:
        aspects = (aspects - {"start"}) | {"supply"}
    if OPENING_MOTION_STEMS & stems and "start" not in aspects or relation.startswith("pull out"):
        aspects |= {"open"}
    return stems | own_stems, aspects


def _is_compatible(asked: ControlQuery, each: ControlSignature, aspects: frozenset[str]) -> bool:
    special = (aspects & (asked.affordances | asked.implied_affordances)) - GENERIC_AFFORDANCES
    if asked.action in ("open", "close"):
        is_grip = bool(HANDLE_STEMS & extract_features(f"{each[0]} {each[1]}")[0])
        return bool(
            aspects & asked.affordances - GENERIC_AFFORDANCES
            or aspects & {"open", "water", "raise"}
            or is_grip
        )
    only_opens = "open" in aspects and not aspects & {"start", "water", "steam", "drain"}
    return bool(special) or asked.action == "use" or not only_opens or "pull" in asked.text

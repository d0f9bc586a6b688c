"""Extracts a sentence's noun phrases, with their owners, spatial modifiers and landmarks."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from funscene.ontology.lexicon import EntityType
from funscene.ontology.tokenization import Tokens, find_phrases
from funscene.qa.patterns import (
    ADJECTIVES,
    CLAUSE_BREAK,
    DETERMINER,
    PRONOUNS,
    RELATIONS,
    SIDES,
    SPATIAL_MODIFIER,
    VERB,
)
from funscene.qa.request import ReferringExpression, Relation


@dataclass
class NounPhrase:
    """References that belong together, and where in the sentence the first began."""

    references: list[ReferringExpression]
    start: int


def find_mentions(
    words: Tokens, known: Mapping[Tokens, EntityType]
) -> Iterator[tuple[int, int, ReferringExpression]]:
    """The things named, and a pronoun or "one" where it stands for a landmark."""
    found = {start: (end, thing) for start, end, thing in find_phrases(words, known)}
    for start, word in enumerate(words):
        before, after = " ".join(words[max(0, start - 6) : start]), " ".join(words[start + 1 :][:3])
        if start in found:
            end, thing = found[start]
            is_verb = (
                end == start + 1
                and (
                    re.search(r"(^|,|\b(to|you|i|we|and|please|it|can|then|just|me))$", before)
                    or (
                        re.fullmatch(VERB, word)
                        and re.match(r"(up |on |off )?(the|my)\b", after)
                        and before.split()[-1] != "the"
                        and not re.search(r"\b(light|wall|which|what)$", before)
                        and not after.startswith("on ")
                    )
                )
                and re.match(rf"({DETERMINER}|up|over|on|off|channel)\b(?! ,|$)|(it|up)\b", after)
            )
            is_simile = re.search(r"\b(like|as) an?$", before) and not re.search(
                r"\b(d|would) like", before
            )
            if not (is_verb or is_simile):
                ids = [thing.name.removeprefix("#")] if thing.name.startswith("#") else []
                yield (
                    start,
                    end,
                    ReferringExpression(thing.name, thing.role, words[start:end], ids=ids),
                )
        elif word in (*PRONOUNS, "one") and _match_relation(f"{before} "):
            if word == "one" or not re.match(r"\w", after) or word in ("it", "them"):
                yield start, start + 1, ReferringExpression("", "object", (word,))
        elif word in ("left", "right") and before.endswith("to it"):  # "to its left"
            yield start, start + 1, ReferringExpression("", "object", ("it", word))


def _match_relation(lead: str) -> tuple[Relation, int] | None:
    """The relation with which `lead` ends, and where that begins."""
    for relation, pattern in RELATIONS.items():
        noun_phrase = rf"(?:{DETERMINER} (?:(?!to |and )\w+ ){{0,3}})?$"
        if found := re.search(rf"\b(?:(?:to|on) the )?(?:{pattern}) {noun_phrase}", lead):
            return relation, found.start()
    return None


def parse_noun_phrases(
    words: Tokens, mentions: list[tuple[int, int, ReferringExpression]]
) -> tuple[list[NounPhrase], list[tuple[Relation, list[ReferringExpression]]]]:
    phrases: list[NounPhrase] = []
    loose: list[tuple[Relation, list[ReferringExpression]]] = []
    chain: list[ReferringExpression] = []  # the references that the next one may extend
    last: ReferringExpression | None = None
    end_of_last = 0
    for start, end, reference in mentions:
        lead = "".join(f"{word} " for word in words[end_of_last:start])
        own = re.search(
            rf"(?:^|, |\b(?:{DETERMINER}|{VERB}|s) )((?:(?!{DETERMINER} |(?!lower){VERB} )\w+ )*)$",
            lead,
        )
        reference.modifiers = tuple(own[1].split()) if own else ()
        if (relation := _match_relation(lead)) and re.search(r"\b(of|to|from) $", lead):
            reference.modifiers = ()  # "left of n3"
        reference.spatial_modifiers = _extract_spatial_modifiers(reference.modifiers)
        reference.is_demonstrative = bool(re.search(r"\b(this|that) $", lead))
        if reference.tokens[0] == "it" and len(reference.tokens) == 2:
            relation = "left" if reference.tokens[1] == "left" else "right", 0
        owner = re.search(
            rf"\b(?:of|on|in|at|for|from|inside|doe|do|ha) (?:{DETERMINER} )?(?:\w+ ){{0,3}}$", lead
        )
        if last and (relation or owner):
            cut = (
                relation[1]
                if relation
                else lead.rfind(" of ") + 1 or (owner.start() if owner else 0)
            )
            last.spatial_modifiers += extract_trailing_modifiers(tuple(lead[:cut].split()))
        elif last:
            last.spatial_modifiers += extract_trailing_modifiers(
                tuple(lead.partition(CLAUSE_BREAK)[0].split())
            )

        if relation:
            chain = [reference]
            if reference.tokens == ("one",) and last:
                chain = [
                    replace(
                        last,
                        spatial_modifiers=reference.spatial_modifiers,
                        landmarks=[],
                        modifiers=(),
                    )
                ]
            elif not reference.name and len(phrases) > 1:
                chain = phrases[-2].references
            (phrases[-1].references[-1].landmarks if phrases else loose).append(
                (relation[0], chain)
            )
        elif last and re.fullmatch(r"(s (\w+ )?)?", lead):  # "the oven door", "the oven's door"
            if not lead:
                reference.spatial_modifiers, last.spatial_modifiers = last.spatial_modifiers, []
                reference.modifiers, reference.is_demonstrative = (
                    last.modifiers,
                    last.is_demonstrative,
                )
                last.modifiers = ()
            is_one_name = last.role == "element" or last.name == reference.name
            if is_one_name:  # "the lever handle", "the pendant lamp light"
                chain.remove(last)
                reference.modifiers += last.tokens
            chain.append(reference)
        elif last and owner and not re.search(rf",|\b{VERB} ", lead) and reference.role == "object":
            chain.insert(0, reference)
        else:
            chain = [reference]
            phrases.append(NounPhrase(chain, start))
        last, end_of_last = reference, end
    if last:
        trailing = extract_trailing_modifiers(words[end_of_last:])
        target = (
            phrases[-1].references[-1] if phrases and CLAUSE_BREAK in words[end_of_last:] else last
        )
        target.spatial_modifiers += trailing
    return phrases, loose


def _extract_spatial_modifiers(modifiers: Tokens) -> list[str]:
    plain = (ADJECTIVES.get(word, word) for word in modifiers)
    return [word for word in plain if re.fullmatch(SPATIAL_MODIFIER, word)]


def extract_trailing_modifiers(words: Tokens) -> list[str]:
    """Those that follow a noun: "from the top", "on the far left", "the lower one"."""
    said, place = " ".join(words), rf"(?:{SPATIAL_MODIFIER}|lower)"
    patterns = (
        r"\b(?:on|to|at|from|in|of)(?: the| my| your)?(?: far| very)?((?: "
        rf"{place})+)\b(?! (?:now|here|away))",
        rf"\b(?:the|it|furthest|farthest)((?: (?:{place}|large|small|tall|hand|from|the|far))+)"
        r"(?: (?:one|compartment|section|half|side)\b|$| ,)",
        rf"(?:^|, )({place}) (?:from|row|side|column)\b",
    )
    found = [word for p in patterns for m in re.finditer(p, said) for word in m[1].split()]
    counted = re.findall(rf"\bfrom (?:the )?({'|'.join(SIDES)})\b", said)
    return list(
        dict.fromkeys(
            _extract_spatial_modifiers(tuple(found)) + [f"from {side}" for side in counted]
        )
    )

"""A rule-based parser that extracts a sentence's intent, action and referring expressions.

Patterns match the singularized tokens of `tokenize_text`, in which "does" is "doe".
"""

import re
from collections.abc import Mapping

from funscene.ontology.lexicon import STORAGE_FURNITURE, EntityType
from funscene.ontology.tokenization import Tokens, tokenize_text
from funscene.qa.noun_phrases import (
    NounPhrase,
    extract_trailing_modifiers,
    find_mentions,
    parse_noun_phrases,
)
from funscene.qa.patterns import (
    ACTIONS,
    CLAUSE_BREAK,
    DETERMINER,
    DEVICE_VERB,
    RELATIONS,
    REWRITE_RULES,
    SPATIAL_MODIFIER,
    STOP_WORDS,
    SYNONYMS,
    VERB,
    VERB_PHRASE,
)
from funscene.qa.request import Intent, ParsedRequest, ReferringExpression
from funscene.scene.plan import Action


def tokenize_utterance(text: str) -> Tokens:
    clauses = re.split(r"[,;:!?()—–]|\.(?!\d)| - ", text)
    joined = [
        word
        for clause in clauses
        if (said := tokenize_text(clause))
        for word in (*said, CLAUSE_BREAK)
    ]
    return tuple(SYNONYMS.get(word, word) for word in joined[:-1])


def extract_content_words(said: str) -> list[str]:
    """The words that are more than grammar, a verb of operating, or a place."""
    return re.sub(rf"\b({STOP_WORDS})\b|,", " ", said).split()


def split_clauses(words: Tokens) -> list[Tokens]:
    """ "Turn on the light and open the drawer" is two; "open the fridge and the oven" too."""
    joint = r" (?:, )?(?:and (?:then |also |after that )?|then |after that |, )(?:please )?"
    follows = rf"(?=(?:how (?:do|can) i )?{VERB} |the (?!one)(?:\w+ ){{0,3}}\w+(?: , | and |$))"
    parts: list[str] = []
    for part in re.split(joint + follows, " ".join(words)):
        verb = re.search(rf"\b{VERB}\b(?: (?:on|off|up|down))?", parts[-1]) if parts else None
        if parts and not verb:  # what came before only sets the scene
            parts[-1] += f" {CLAUSE_BREAK} {part}"
        elif verb and part.startswith("the "):
            is_clause = re.search(r" (is|are|wa|s|ha)\b", part)
            parts[-1:] = (
                [f"{parts[-1]} {CLAUSE_BREAK} {part}"]
                if is_clause or "one" in part.split()
                else [parts[-1], f"{verb[0]} {part}"]
            )
        else:
            parts.append(part)
    return [tuple(part.split()) for part in parts]


def parse_request(words: Tokens, known: Mapping[Tokens, EntityType]) -> ParsedRequest:
    avoided = re.search(
        rf"\b(?:not|except|but) the ({SPATIAL_MODIFIER})(?: one)?\b", " ".join(words)
    )
    said = " ".join(words)
    for pattern, replacement in REWRITE_RULES:
        said = re.sub(pattern, replacement, said)
    words = tuple(said.split())
    mentions = list(find_mentions(words, known))
    phrases, landmarks = parse_noun_phrases(words, mentions)
    named = {index for start, end, _ in mentions for index in range(start, end)}

    def is_acted_on(each: NounPhrase) -> bool:
        before = " ".join(words[: each.start])
        inside = r"\b(?:out of|in|into|from|inside|with|using) (?:the|my)"
        return bool(
            re.search(rf"(?:{VERB_PHRASE}|\b{VERB}\b[^,]*{inside})(?: \w+){{0,3}}$", before)
        )

    objects = [each for each in phrases if each.references[0].role == "object"]
    main = next(filter(is_acted_on, objects), None) or next(iter(objects + phrases), None)
    subject = list(main.references) if main else []
    fronts = [each for each in objects if each.references[-1].name in ("door", "drawer")]
    if (
        subject and fronts and subject[-1].name in STORAGE_FURNITURE
    ):  # "in the sideboard, in the left drawer"
        subject.append(fronts[0].references[-1])
    element = next((p for p in phrases if p.references[0].role == "element"), None)
    if element and subject[-1].role == "object":
        subject.append(element.references[-1])
    places = extract_trailing_modifiers(words)
    if avoided and subject:
        subject[-1].spatial_modifiers, subject[-1].is_position_negated = [avoided[1]], True
    unknown = re.search(
        rf"\b{DEVICE_VERB}(?: the| my| a| an| our| this| that)?(?<=\w) "
        rf"(?!(?:{DETERMINER}|and|or|to|so|"
        rf"for|in|on|off|up|down|out|of|with|i|me)\b)(\w+(?: \w+){{0,2}}?)"
        r"(?= (?:on|off|up|down|in|for|so|to|and|please|are|is|do|doe|now|a|,)\b| ,|$)",
        said,
    )
    unplaced = re.search(rf"\b(?:{'|'.join(RELATIONS.values())}) the \w+", said)
    is_placed = landmarks or any(reference.landmarks for reference in subject)
    intent = _parse_intent(said, subject)
    # The subject's own clause says what to do with it, before any aside does.
    plain = " ".join("it" if n in named else word for n, word in enumerate(words))
    own = (
        plain.split(CLAUSE_BREAK)[words[: main.start].count(CLAUSE_BREAK)]
        if main and is_acted_on(main)
        else ""
    )
    action = _parse_action(own) if _parse_action(own) != "use" else _parse_action(plain)
    return ParsedRequest(
        text=said.replace(f" {CLAUSE_BREAK}", CLAUSE_BREAK),
        tokens=words,
        intent=intent,
        action=action,
        subject=subject,
        is_command=bool(main and (is_acted_on(main) or element or intent != "operate")),
        landmarks=landmarks,
        spatial_modifiers=places,
        non_entity_tokens=tuple(word for index, word in enumerate(words) if index not in named),
        unknown=tuple(unknown[1].split()) if unknown else (),
        unresolved_landmark=unplaced[0] if unplaced and not is_placed and not places else "",
    )


def _parse_action(said: str) -> Action:
    said = re.sub(r"\b(is|s|are|wa) (\w+ and )?(open|shut|closed|on|off)\b(?=.* , )", "", said)
    if re.search(r"\b(open|shut|close) (up )?(the )?(\w+ )?it\b", said) and not re.search(
        " (off|down)", said
    ):
        return "open" if re.search(r"\bopen\b", said) else "close"
    return next((action for action, pattern in ACTIONS if re.search(pattern, said)), "use")


def _parse_intent(said: str, subject: list[ReferringExpression]) -> Intent:
    if re.search(r"\b(how many|count the|number of)\b", said):
        return "count"
    if not subject and re.search(
        r"^(list|describe|what( s| is)? (in|here|there)|what (can|object|thing|do you))\b", said
    ):
        return "list"
    if re.search(
        r"\bwhat (doe|do|will|would) (?!i |you |we )[^,]* (do|control|"
        r"operate|open|power|work|run|switch|turn|"
        r"adjust|change)\b|\bwhat ?(s|is|are)? (?!do )[^,]* (for|connected to|wired to)( ,|$)"
        r"|\bwhat (will |would )?happen|\b(purpose|function|point) of\b"
        r"|\b(which|what) \w+( \w+)? (doe|is) (the|this|that) [^,]*(control|operate|for|on)$",
        said,
    ):
        return "purpose"
    finds = (
        r"(^|, )(and )?(where(?! (do|can|should) i (?!find))|find|locate|"
        r"show me|is there|are there|do (i|we) have)\b"
    )
    return "locate" if re.search(finds, said) or " where the " in said else "operate"

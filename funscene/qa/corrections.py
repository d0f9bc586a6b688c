"""Parses a correction, such as "no, that switch is for the fan", into an edit."""

import re

from funscene.ontology.categories import Role
from funscene.qa.dialogue_state import DialogueState
from funscene.qa.grounding import Grounder
from funscene.scene.edits import Edit
from funscene.scene.errors import RequestError
from funscene.scene.formatting import format_node_name
from funscene.scene.graph import Node
from funscene.store.edit_replay import create_edit

DISCOURSE_MARKERS = (
    r"(?:(?:no|nope|actually|wrong|correction|in fact|remember(?: that)?|"
    r"note that|sorry|oh|fyi|well)\b[\s,.:;!-]*)*"
)
ENTITY_PATTERN = r"(?:(?:the|that|this|my|our) [^,.;]+?|it|that|this|[\w-]*[\d_][\w-]*)"
OPERATES = (
    r"(?:controls?|operates?|opens?|powers?|works?|runs?|lights?|"
    r"starts?|(?:turns?|switch(?:es)?) (?:on|off)"
    r"|belongs? to|go(?:es)? (?:to|with))"
)
IS = r"(?: is|['’]s)"
IS_FOR = r"(?:(?:the one |the switch )?for|wired to|connected to)"
ADVERB = r"(?: (?:also|actually|really|only|in fact))?"
NOT = (
    rf"(?:{IS} not {IS_FOR}| isn['’]?t {IS_FOR}| (?:does not|doesn['’]?t) "
    rf"{OPERATES}| has nothing to do with)"
)
SUFFIX_PATTERN = r"(?P<too> too| as well)?(?:,? (?:and )?not .*| instead)?"
AMBIGUITY_MARGIN = 0.05  # things that fit the words more closely than this cannot be told apart


def parse_correction(text: str, resolver: Grounder, context: DialogueState) -> Edit | None:
    """None when it is no correction. One that cannot be made is a `RequestError`."""
    said = re.sub(r"\s+", " ", text).strip(" .!")
    if said.endswith("?") or len(said) > 300:
        return None

    def match(pattern: str) -> re.Match[str] | None:
        return re.fullmatch(DISCOURSE_MARKERS + pattern, said, re.IGNORECASE)

    def node(words: str, role: Role | None) -> Node:
        return _resolve_unique_node(words, role, resolver, context)

    def is_element(words: str) -> bool:
        subject = resolver.parse_tokens(resolver.tokenize_text(words)).subject
        return (
            subject[-1].role == "element"
            if subject
            else bool(re.search(r"(?i)\b(it|that|this|one)$", words))
        )

    if (
        m := match(rf"(?P<a>{ENTITY_PATTERN}){ADVERB}{NOT} (?P<b>{ENTITY_PATTERN})")
    ) and is_element(m["a"]):
        return create_edit("unlink", [node(m["a"], "element"), node(m["b"], "object")])
    for pattern in (
        rf"(?P<a>{ENTITY_PATTERN})(?:{IS}{ADVERB} {IS_FOR}|{ADVERB} {OPERATES}) "
        rf"(?P<b>{ENTITY_PATTERN}){SUFFIX_PATTERN}",
        rf"(?P<b>{ENTITY_PATTERN}){IS}{ADVERB} (?:controlled|operated|opened|powered|switched|"
        rf"worked|turned on) (?:by|with|from) (?P<a>{ENTITY_PATTERN}){SUFFIX_PATTERN}",
        rf"the \w+ for (?P<b>{ENTITY_PATTERN}) is (?P<a>{ENTITY_PATTERN}){SUFFIX_PATTERN}",
    ):
        if (m := match(pattern)) and is_element(m["a"]):
            only = not (m["too"] or re.search(r"(?i)\balso\b", said))
            return create_edit("link", [node(m["a"], "element"), node(m["b"], "object")], only=only)
    is_objection = re.match(r"(?i)(no|nope|actually|wrong)\b", said)
    if (
        is_objection
        and (m := match(rf"(?:it|that){IS} (?P<a>the [^,.;]+?){SUFFIX_PATTERN}"))
        and is_element(m["a"])
    ):
        return create_edit("link", [node(m["a"], "element"), node("it", "object")], only=True)
    if match(r"(?:that|it)(?:(?: is|['’]s) (?:wrong|the wrong \w+)| (?:did not|didn['’]?t) work)"):
        return create_edit("unlink", [node("it", "element"), node("it", "object")])
    renamings = [
        rf"(?:rename|relabel) (?P<a>{ENTITY_PATTERN}) (?:to|as) (?:an? )?(?P<label>.+)",
        rf"(?P<a>{ENTITY_PATTERN})(?:{IS} not| isn['’]?t) an? [^,;.]+[,;.] "
        rf"?(?:but |it{IS} )an? (?P<label>[^,.;]+)",
        rf"(?P<a>{ENTITY_PATTERN}){IS}(?: actually| really)? an? (?P<label>[^,.;]+),? not an? .*",
        rf"(?P<a>{ENTITY_PATTERN}){IS} (?:called|(?:actually|really) an?) (?P<label>[^,.;]+)",
    ] + [rf"(?P<a>{ENTITY_PATTERN}){IS} an? (?P<label>\w+(?: \w+)?)"] * bool(is_objection)
    if m := next(filter(None, map(match, renamings)), None):
        return create_edit("rename", [node(m["a"], None)], label=m["label"].strip("\"'“”"))
    if m := match(rf"delete (?P<a>{ENTITY_PATTERN})") or match(
        rf"(?P<a>{ENTITY_PATTERN}) (?:does not|doesn['’]?t) exist"
    ):
        return create_edit("delete", [node(m["a"], None)])
    if m := match(
        rf"(?P<a>{ENTITY_PATTERN}) and (?P<b>{ENTITY_PATTERN}) are (?:the same|one)(?: \w+)?"
    ):
        return create_edit("merge", [node(m["a"], None), node(m["b"], None)])
    return None


def _resolve_unique_node(
    words: str, role: Role | None, resolver: Grounder, context: DialogueState
) -> Node:
    nodes = resolver.layout.nodes
    request = resolver.parse_tokens(resolver.tokenize_text(words))
    focus = [n for n in context.get_focus_ids(resolver) if role in (None, nodes[n].kind)]
    if re.fullmatch(r"(?i)it|(that|this)( one)?", words):
        if not focus:
            raise RequestError(f'I do not know what "{words}" is. Name it, or give its id.')
        return nodes[focus[0]]
    if not request.subject and focus and "one" in request.tokens:  # "the left one"
        request = resolver.parse_tokens(
            resolver.tokenize_text(re.sub(r"(?i)\bone\b", lambda _: nodes[focus[0]].label, words))
        )
    chain = context.resolve_anaphora(resolver, request).subject
    fits = resolver.entity_matcher.match_chain(chain)
    fits = {n: fit for n, fit in fits.items() if role in (None, nodes[n].kind)}
    if not fits:
        raise RequestError(f"I found no {re.sub(r'(?i)^(the|that|this|my|our) ', '', words)}.")
    best = [n for n, fit in fits.items() if fit > max(fits.values()) - AMBIGUITY_MARGIN]
    best = [n for n in focus if n in best][:1] or best
    if len(best) > 1:
        options = "; ".join(
            f"{format_node_name(nodes[n])} {nodes[n].description or ''}".strip() for n in best[:6]
        )
        raise RequestError(
            f'{len(best)} things fit "{words}". Say it again with an id or a place: {options}.'
        )
    return nodes[best[0]]

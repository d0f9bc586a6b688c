"""The regular expressions and word lists of the rule-based parser.

They match the singularized tokens of `tokenize_text`, in which "does" is "doe".
"""

from funscene.qa.request import Relation
from funscene.relations.stacks_and_rows import ORDINALS
from funscene.scene.plan import Action

CLAUSE_BREAK = ","  # stands for any punctuation that ends a clause
SYNONYMS = {
    word: plain
    for plain, words in {
        "top": "topmost upper uppermost highest higher",
        "bottom": "bottommost lowest lowermost",
        "left": "leftmost lefthand",
        "right": "rightmost righthand",
        "middle": "center centre central",
        "largest": "biggest bigger larger widest wider",
        "smallest": "smaller narrowest narrower",
        "tallest": "taller",
        "shortest": "shorter",
        "grey": "gray",
        "first": "1st",
        "second": "2nd",
        "third": "3rd",
        "fourth": "4th",
        "fifth": "5th",
    }.items()
    for word in words.split()
}
SIDES = ("top", "bottom", "left", "right")
SIZES = ("largest", "smallest", "tallest", "shortest")
ADJECTIVES = {"lower": "bottom", "large": "largest", "small": "smallest", "tall": "tallest"}
SPATIAL_MODIFIER = "|".join((*SIDES, *SIZES, *ORDINALS, "middle", "last"))
DETERMINER = (
    "(?:the|a|an|my|our|your|this|that|these|those|it|some|any|which|what|every|all|both|many)"
)
VERB = (
    "(?:open|close|shut|turn|switch|start|stop|run|flush|light|lower|raise|fill|boot|power|use"
    "|activate|operate|pull|push|press|set|kill|dim|lock|unlock|adjust|preheat|pause|flip|flick"
    "|twist|rotate|slide|draw|plug|unplug|empty|unload|load|drain|boil|fire|crack|work|control"
    "|change|put|pop|stick|get|make|toggle|access|crank|brighten|mute|lift|hit|ignite|try"
    "|take|grab|fetch|remove|throw)"
)
VERB_PHRASE = rf"\b{VERB}(?: (?:on|off|up|down|into|open|in|out))?(?: {DETERMINER})?"
DEVICE_VERB = (
    r"(?:(?:turn|switch|power|boot|fire|start) (?:on|off|up|down)|turn|switch|open|close|shut"
    r"|start|stop|run|use|operate|activate|unlock|lock|lower|raise|play|press|pull|push|adjust"
    r"|where(?: i| is| s| are)?|find|locate|how many|is there|are there)"
)
RELATIONS: dict[Relation, str] = {
    "left": r"left(?: hand)?(?: side)? of",
    "right": r"right(?: hand)?(?: side)? of",
    "far": r"(?:furthest|farthest|further|farther|far|away)(?: away)? from",
    "nearest": r"(?:nearest|nearer|closest|closer)(?: to)?",
    "above": r"above|over|on top of|atop",
    "below": r"below|under|underneath|beneath",
    "opposite": r"opposite|across from",
    "near": r"near|next to|beside|close to|by|behind|between|alongside|adjacent to|in front of",
}
ACTIONS: list[tuple[Action, str]] = [
    ("off", r"\b(shut|power) [^,]*down\b"),
    ("off", r"\b(off|stop|kill|pause|unplug|deactivate|extinguish|shut down|lock)\b(?! of)"),
    ("close", r"\b(close|closed|shut)\b(?! (to|by)\b)"),
    ("open", r"\b(open|opened|opening|unload|load|access|get into|get in|look in|look inside)\b"),
    ("down", r"\b(turn|set|bring|dial)\b[^,]* down\b|\b(dim|reduce|decrease|quieter|cooler)\b"),
    ("up", r"\b(turn|crank|dial)\b[^,]* up\b|\b(increase|boost|louder|warmer|hotter)\b"),
    (
        "open",
        r"\b(take|get|grab|fetch|remove|put|place|throw)\b[^,]* "
        r"(out of|from|in|into) |\btake \w+ out\b",
    ),
    ("on", r"\b(start|run|activate|preheat|boil|going|working|plug|light|ignite)\b|\bon\b(?! the)"),
    ("on", r"\b(turn|switch|power|put) on\b"),
]
# What is left out, or put more plainly, before a sentence is read.
REWRITE_RULES = [
    (r"(?<!\bdo )\b(?:not|rather than|instead of) (?:\w+ )?the [^,]*", ""),
    (rf"(\b(?:{'|'.join(ORDINALS)})\b.*) , the one (?:just )?(?:above|below)[^,]*", r"\1"),
    (r"\b(at|to) [1-9]\d0?( c| f)?(?=$| instead| ,| plea)", r"\1 degree"),
    (rf"\b({VERB} the (?:left|right))(?: hand)? (?:side|half) of\b", r"\1 handle of"),
    (
        r"\b(?:although|though|even if) (?:the|my) \w+(?: \w+)? "
        r"(?:is|are)(?: \w+){1,2}?(?= i | we | ,)",
        "",
    ),
    (r"\btime to\b", ""),
    (r"(?<=\w) while (?:i|we) [^,]*", ""),
    (r"\b(?:and )?(?:the \w+|everything) (?:is|s) (?:all )?(?:set|chosen|selected)\b", ""),
    (
        r"\b(?:nearest|nearer|closest|closer|next)(?: to)? the (?:floor|ground)\b(?! lamp)",
        "at the bottom",
    ),
    (
        r"\b(?:nearest|nearer|closest|closer)(?: to)? the ceiling\b(?! (?:light|lamp|fan))",
        "at the top",
    ),
]
STOP_WORDS = (
    rf"{DETERMINER}|{VERB}|{SPATIAL_MODIFIER}|{'|'.join(RELATIONS.values())}|,|s|one|them|other|next|and|but|ok|okay"
    r"|now|then|again|please|how|where|is|are|do|doe|i|me|you|can|could|about|on|off|up|down|back|to"
    r"|for|from|of|in|at|with|no|not|mean|meant|just|too|also|so|there|happen|if|instead|find|hand|far"
)
PRONOUNS = ("it", "them", "that", "this")

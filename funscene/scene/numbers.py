"""Lenient parsing of numeric text files.

Fields are separated by whitespace, commas, semicolons, brackets or quotes. `#` and `//` start a
comment.
"""

import re


def parse_rows(text: str) -> list[list[str]]:
    """Return the fields of each line of `text`, omitting lines that have none."""
    lines = (re.split(r"#|//", line, maxsplit=1)[0] for line in text.splitlines())
    return [fields for line in lines if (fields := re.findall(r"[^\s,;\[\]()\"\x1a]+", line))]


def parse_numbers(text: str) -> list[float]:
    """Return all fields of `text` as a flat list. Raises `ValueError` for a non-numeric field."""
    return [float(field) for row in parse_rows(text) for field in row]

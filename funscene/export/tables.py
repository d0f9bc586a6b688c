"""Flattens nodes and edges to rows, and writes CSV files that are safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from funscene.export.export_data import ExportData, Fields, serialize_edge, serialize_node
from funscene.scene.graph import Node

VECTOR_COLUMNS = {
    "center": ("x", "y", "z"),
    "size": ("size_x", "size_y", "size_z"),
    "rotation": ("qx", "qy", "qz", "qw"),
    "normal": ("normal_x", "normal_y", "normal_z"),
    "axis": ("axis_x", "axis_y", "axis_z"),
    "origin": ("origin_x", "origin_y", "origin_z"),
}
NODE_COLUMNS = (
    *("id", "kind", "label", "description", "colour", "confidence", "part_of", "motion"),
    *(column for columns in VECTOR_COLUMNS.values() for column in columns),
)
EDGE_COLUMNS = (
    *("id", "element", "element_label", "object", "object_label"),
    *("relation", "kind", "confidence", "source", "evidence"),
)
ID_COLUMNS = ("id", "part_of", "element", "object")
# The characters that XML 1.0 forbids. They also break spreadsheets and pandas.
INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# In locales where Excel splits on semicolons it ignores quotes, so a formula can start mid-cell.
FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=(?:"|[^\S\t\r\n])*[-=+@－＝＋＠])')
MAX_CELL_CHARACTERS = 32_767  # Excel moves the excess into another cell.


def sanitize_text(text: str) -> str:
    """Replace each of the `INVALID_XML_CHARACTERS` in `text` with U+FFFD."""
    return INVALID_XML_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)


def sanitize_id(identifier: str) -> str:
    """Percent-encode `%` and the `INVALID_XML_CHARACTERS`, so that distinct ids stay distinct."""
    return INVALID_XML_CHARACTERS.sub(
        lambda match: f"%{ord(match[0]):02X}", identifier.replace("%", "%25")
    )


def sanitize_row(row: Fields) -> Fields:
    """Return a copy of `row` whose strings are valid in XML."""
    sanitized = dict(row)
    for column, value in row.items():
        if isinstance(value, str):
            sanitized[column] = sanitize_id(value) if column in ID_COLUMNS else sanitize_text(value)
    return sanitized


def flatten_node(node: Node) -> Fields:
    """Return the fields of `node` as scalars, with vectors split into their `VECTOR_COLUMNS`."""
    row = serialize_node(node)
    if motion := row.pop("motion", None):
        row |= {"motion": motion.pop("type"), **motion}
    for name, columns in VECTOR_COLUMNS.items():
        row |= zip(columns, row.pop(name, ()), strict=False)
    return row


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Fields]) -> None:
    """Write sanitized `rows` to the CSV file at `path`, under the header `columns`."""
    # Without the byte order mark, Excel decodes the file with the local code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        for row in map(sanitize_row, rows):
            writer.writerow({column: _escape_formulas(value) for column, value in row.items()})


def write_tables(data: ExportData, nodes_path: Path, edges_path: Path) -> None:
    """Write the nodes to the CSV file `nodes_path`, and the edges to `edges_path`."""
    labels = {node.id: node.label for node in data.nodes}
    edge_rows = (
        serialize_edge(edge)
        | {"element_label": labels[edge.element], "object_label": labels[edge.object]}
        for edge in data.edges
    )
    write_table(nodes_path, NODE_COLUMNS, map(flatten_node, data.nodes))
    write_table(edges_path, EDGE_COLUMNS, edge_rows)


def _escape_formulas(value: object) -> object:
    """Prevent CSV injection by prefixing formulas with `'`. Numbers are returned unchanged."""
    if not isinstance(value, str):
        return value
    return FORMULA_START.sub("'", value)[:MAX_CELL_CHARACTERS]

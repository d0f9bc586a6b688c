"""Formats evaluation reports as text tables."""

from collections.abc import Iterator, Sequence
from typing import Any

METRIC_COLUMNS = ("true", "found", "right", "precision", "recall", "f1")


def format_metric_tables(report: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of the tables for a `report` from `evaluate_scenes`."""
    strict_metrics = report["strict"]
    yield f"Scenes: {report['scenes']}"
    titles = {
        "by_distance": f"Nodes within {report['tolerance_m'] * 100:g} cm",
        "by_iou": "Nodes at IoU 0.25",
        "edges": "Edges at confidence 0.5",
    }
    for name, title in titles.items():
        rows = [
            [group, *(metrics[column] for column in METRIC_COLUMNS)]
            for group, metrics in strict_metrics[name].items()
        ]
        yield from _format_table([title, *METRIC_COLUMNS], rows)
    error_units = {"position_m": ("position, cm", 100), "normal_degrees": ("normal, degrees", 1)}
    rows = [
        [title, *(error * scale for error in strict_metrics[name].values())]
        for name, (title, scale) in error_units.items()
        if name in strict_metrics
    ]
    yield from _format_table(["Error of elements", "median", "worst"], rows)
    if "calibration" in strict_metrics:
        bins = strict_metrics["calibration"]["bins"]
        rows = [[f"about {row['confidence']:.2f}", row["edges"], row["right"]] for row in bins]
        yield from _format_table(["Edges by confidence", "edges", "right"], rows)
        yield f"Expected calibration error: {strict_metrics['calibration']['error']:.3f}"
    if paper_metrics := report.get("paper"):
        for names in (
            ("objects", "elements", "nodes"),
            ("node_association", "edge_prediction", "triplets"),
        ):
            rows = [[name.replace("_", " "), *paper_metrics[name].values()] for name in names]
            yield from _format_table(["The paper's metric", *paper_metrics[names[0]]], rows)
        if not paper_metrics["comparable"]:
            yield f"\nNot comparable with published figures: {'; '.join(paper_metrics['caveats'])}."


def format_question_tables(report: dict[str, Any]) -> Iterator[str]:
    """Yield the wrong answers and the accuracy table for a `report` from `score_questions`."""
    for miss in report["misses"]:
        yield f"Missed in {miss['scene']}: {miss['question']} (answered {miss['got'] or 'nothing'})"
    rows = [[kind, *row.values()] for kind, row in report["questions"].items()]
    yield from _format_table(["First node", "questions", "right", "share"], rows)


def _format_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    if not rows:
        return
    cells = [[_format_cell(value) for value in row] for row in [header, *rows]]
    name_width, *value_widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    yield ""
    for name, *values in cells:
        yield name.ljust(name_width) + "".join(
            value.rjust(width + 2) for value, width in zip(values, value_widths, strict=True)
        )


def _format_cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.2f}" if isinstance(value, float) else str(value)

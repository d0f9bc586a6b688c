"""Terminal input and output. Results go to standard output, and all else to standard error."""

import re
import sys
from collections.abc import Iterable, Sequence

import rich.progress
from rich.console import Console

from funscene.scene.progress import Progress

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def strip_control_characters(text: str) -> str:
    """Keep only tabs and newlines, so that labels and LLM replies cannot inject escape codes."""
    return CONTROL_CHARACTERS.sub("", text)


def print_output(text: str) -> None:
    """Print `text` and a newline to standard output."""
    print(strip_control_characters(text), flush=True)


def print_output_chunk(text: str) -> None:
    """Print one chunk of a streamed reply to standard output, without a newline."""
    print(strip_control_characters(text), end="", flush=True)


def print_diagnostic(text: str) -> None:
    """Print `text` and a newline to standard error."""
    print(strip_control_characters(text), file=sys.stderr)


def read_input_line(prompt: str) -> str | None:
    """Print `prompt` to standard error, and return one stripped line, or None at end of input."""
    print(strip_control_characters(prompt), end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    return line.strip() if line else None


def ask_confirmation(question: str) -> bool:
    """Return whether the user answers `question` with yes. The default is no."""
    return (read_input_line(f"{question} [y/N] ") or "").lower() in ("y", "yes")


class TerminalProgress(Progress):
    """Shows progress bars and messages on standard error."""

    def track_items[Item](self, items: Sequence[Item], description: str) -> Iterable[Item]:
        """Yield `items` while advancing a progress bar labeled `description`."""
        columns = (
            rich.progress.TextColumn(f"{description:<15}"),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        )
        with rich.progress.Progress(
            *columns, console=Console(stderr=True), disable=not items, redirect_stdout=False
        ) as progress_bar:
            yield from progress_bar.track(items)

    def report_message(self, message: str) -> None:
        """Print `message` to standard error."""
        print_diagnostic(message)

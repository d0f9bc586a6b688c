"""Progress reporting that is independent of the user interface."""

from collections.abc import Iterable, Sequence


class Progress:
    """A reporter that prints nothing. The command line overrides both methods."""

    def track_items[Item](self, items: Sequence[Item], description: str) -> Iterable[Item]:
        """Iterate over `items`, reporting the completed count under `description`."""
        return items

    def report_message(self, message: str) -> None:
        """Show a status or warning `message` to the user."""

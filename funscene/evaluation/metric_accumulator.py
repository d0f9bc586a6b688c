"""Accumulates counts and samples across scenes, so that every metric is a micro-average."""

from collections import Counter
from dataclasses import dataclass, field

type CountKey = tuple[str, ...]


@dataclass
class MetricAccumulator:
    """Counters keyed by tuples of strings, and named lists of sampled values."""

    counts: Counter[CountKey] = field(default_factory=Counter)
    samples: dict[str, list[float]] = field(default_factory=dict)

    def increment_count(self, *key: str, count: int | bool = 1) -> None:
        """Add `count` to the counter `key`, creating it even if `count` is 0."""
        self.counts[key] += int(count)

    def record_sample(self, name: str, value: float) -> None:
        """Append `value` to the samples called `name`."""
        self.samples.setdefault(name, []).append(value)

    def compute_ratio(self, numerator: CountKey, denominator: CountKey) -> float | None:
        """Return the ratio of two counters to four decimals, or None if `denominator` is 0."""
        if self.counts[denominator] == 0:
            return None
        return round(self.counts[numerator] / self.counts[denominator], 4)

# SPDX-License-Identifier: MIT
"""A row of results: its medians, its ratio, and whether it meets its target."""
import json
import math
import statistics
from dataclasses import asdict, dataclass, field


def figure(value: float) -> str:
    """Three significant digits, and no exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


@dataclass
class Entry:
    name: str
    samples: list[float]
    aside: bool = False

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


@dataclass
class Row:
    name: str
    title: str = ""
    unit: str = ""
    speedup: float = 0
    slowdown: float = 0
    at_most: float = 0
    entries: list[Entry] = field(default_factory=list)
    skipped: str = ""
    note: str = ""

    @classmethod
    def parse(cls, line: str) -> "Row":
        fields = json.loads(line)
        entries = [Entry(**entry) for entry in fields.pop("entries", [])]
        return cls(entries=entries, **fields)

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")

    @property
    def best_peer(self) -> Entry | None:
        peers = [entry for entry in self.entries[1:] if not entry.aside]
        peers.sort(key=lambda entry: entry.median, reverse=self.is_rate)
        return peers[0] if peers else None

    @property
    def ratio(self) -> float | None:
        """How many times better we are than the best peer."""
        if not self.best_peer:
            return None
        ours, theirs = self.entries[0].median, self.best_peer.median
        above, below = (ours, theirs) if self.is_rate else (theirs, ours)
        return above / below if below else math.inf if above else 1.0

    @property
    def least_ratio(self) -> float:
        """The ratio that the target asks for; 0 if it asks for none."""
        return 1 / self.slowdown if self.slowdown else self.speedup

    @property
    def met(self) -> bool | None:
        """None if there is no target."""
        if self.at_most:
            return self.entries[0].median <= self.at_most
        if self.least_ratio:
            return self.ratio is not None and self.ratio >= self.least_ratio
        return None

    def verdict(self) -> str:
        parts = []
        if self.best_peer and self.ratio is not None and 0 < self.ratio < math.inf:
            if self.slowdown:
                parts.append(f"{1 / self.ratio:.2f}x the cost of {self.best_peer.name}")
            else:
                parts.append(f"{self.ratio:.2f}x as good as {self.best_peer.name}")
        if self.at_most:
            parts.append(f"target: at most {self.at_most:g} {self.unit}")
        elif self.slowdown:
            parts.append(f"target: at most {self.slowdown:g}x")
        elif self.speedup:
            parts.append(f"target: at least {self.speedup:g}x")
        if self.met is not None:
            parts.append("met" if self.met else "MISSED")
        return "; ".join(parts)

    def text(self) -> str:
        if self.skipped:
            return f"{self.name}: skipped: {self.skipped}\n"
        lines = [f"{self.name}: {self.title}" + (f" ({self.note})" if self.note else "")]
        for entry in self.entries:
            name = f"({entry.name})" if entry.aside else entry.name
            lines.append(f"  {name:<44}{figure(entry.median):>9} {self.unit:<6} "
                         f"{figure(min(entry.samples))} to {figure(max(entry.samples))}")
        if self.verdict():
            lines.append(f"  => {self.verdict()}")
        return "\n".join(lines) + "\n"

    def as_json(self) -> dict[str, object]:
        fields = asdict(self)
        for listed, entry in zip(fields["entries"], self.entries):
            listed["median"] = entry.median
        ratio = None if self.ratio == math.inf else self.ratio
        return {**fields, "ratio": ratio, "met": self.met}

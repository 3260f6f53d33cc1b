"""Interleaved rounds, and what they come to."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from programs import Failure, Skip
from rows import Figure, Row
from sources import Context, Readings, Source


@dataclass
class Result:
    row: Row
    pairs: list[tuple[float, float]] = field(default_factory=list)  # Ours and theirs, each round.
    trouble: Skip | Failure | None = None

    @property
    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in self.pairs]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def noise(self) -> float:
        """The standard error of the median, as a share of it. It is 0 after a single round."""
        logs = [math.log(ratio) for ratio in self.ratios if ratio > 0]
        return math.sqrt(math.pi / 2 / len(logs)) * statistics.stdev(logs) if logs[1:] else 0

    def meets(self, ratio: float) -> bool:
        target = self.row.target
        return target is None or (ratio <= target if self.row.lower_is_better else ratio >= target)


class Round:
    def __init__(self, context: Context):
        self._context = context
        self._readings: dict[Source, Readings | Skip | Failure] = {}

    def read(self, source: Source) -> Readings:
        if source not in self._readings:
            try:
                self._readings[source] = source.read(self._context)
            except (Skip, Failure) as trouble:
                self._readings[source] = trouble
            except (ArithmeticError, LookupError, OSError, ValueError) as error:
                what = type(source).__name__
                self._readings[source] = Failure(f"no figures from {what}: {error!r}")
        readings = self._readings[source]
        if isinstance(readings, Exception):
            raise readings
        return readings

    def measure(self, row: Row, theirs_first: bool) -> tuple[float, float]:
        for source in reversed(row.sources) if theirs_first else row.sources:
            self.read(source)
        ours, theirs = (
            self.read(each.source)[each.key] if isinstance(each, Figure) else each
            for each in (row.ours, row.theirs)
        )
        if theirs <= 0:
            raise Failure("the baseline measured nothing")
        return ours, theirs


def run_rounds(
    rows: Sequence[Row], rounds: int, context: Context, progress: Callable[[int, Row], None]
) -> list[Result]:
    """Each side runs next to the other. Every second round goes backwards, to cancel any drift."""
    results = [Result(row) for row in rows]
    for number in range(rounds):
        this_round, backwards = Round(context), number % 2 == 1
        for result in reversed(results) if backwards else results:
            if result.trouble or number >= (result.row.ours.source.most_rounds or rounds):
                continue
            progress(number, result.row)
            try:
                result.pairs.append(this_round.measure(result.row, backwards))
            except (Skip, Failure) as trouble:
                result.trouble = trouble
    return results

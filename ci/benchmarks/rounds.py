"""Measures rows in interleaved rounds, and computes their statistics."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from programs import MeasurementFailed, MeasurementSkipped
from rows import Metric, Row
from sources import MetricSource, MetricValues, RunContext


@dataclass
class RowResult:
    row: Row
    # Our value and the baseline's, for each round.
    pairs: list[tuple[float, float]] = field(default_factory=list)
    error: MeasurementSkipped | MeasurementFailed | None = None

    @property
    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in self.pairs]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def noise(self) -> float:
        """The standard error of the median, relative to it. It is 0 after a single round."""
        logs = [math.log(ratio) for ratio in self.ratios if ratio > 0]
        return math.sqrt(math.pi / 2 / len(logs)) * statistics.stdev(logs) if logs[1:] else 0

    def meets(self, ratio: float) -> bool:
        target = self.row.target
        return target is None or (ratio <= target if self.row.lower_is_better else ratio >= target)


class Round:
    def __init__(self, context: RunContext):
        self._context = context
        self._values: dict[MetricSource, MetricValues | MeasurementSkipped | MeasurementFailed] = {}

    def read(self, source: MetricSource) -> MetricValues:
        if source not in self._values:
            try:
                self._values[source] = source.read(self._context)
            except (MeasurementSkipped, MeasurementFailed) as error:
                self._values[source] = error
            except (ArithmeticError, LookupError, OSError, ValueError) as error:
                what = type(source).__name__
                self._values[source] = MeasurementFailed(f"no measurements from {what}: {error!r}")
        values = self._values[source]
        if isinstance(values, Exception):
            raise values
        return values

    def measure(self, row: Row, theirs_first: bool) -> tuple[float, float]:
        for source in reversed(row.sources) if theirs_first else row.sources:
            self.read(source)
        ours, theirs = (
            self.read(each.source)[each.key] if isinstance(each, Metric) else each
            for each in (row.ours, row.theirs)
        )
        if theirs <= 0:
            raise MeasurementFailed("the baseline measured nothing")
        return ours, theirs


def run_rounds(
    rows: Sequence[Row], rounds: int, context: RunContext, progress: Callable[[int, Row], None]
) -> list[RowResult]:
    """A row's two sides run back to back. Every second round is reversed, to cancel any drift."""
    results = [RowResult(row) for row in rows]
    for number in range(rounds):
        this_round, backwards = Round(context), number % 2 == 1
        for result in reversed(results) if backwards else results:
            if result.error or number >= (result.row.ours.source.max_rounds or rounds):
                continue
            progress(number, result.row)
            try:
                result.pairs.append(this_round.measure(result.row, backwards))
            except (MeasurementSkipped, MeasurementFailed) as error:
                result.error = error
    return results

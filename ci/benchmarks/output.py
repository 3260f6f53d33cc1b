"""Formats the results as a Markdown table, and as results.json."""

import os
import platform
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from programs import MeasurementSkipped, output_of
from rounds import RowResult
from rows import Row


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"


def build_of(folder: Path) -> dict[str, str]:
    line = output_of([folder / "bin/moonquake", "--version"])
    commit, _, sanitizer = line[line.index("(") + 1 : line.rindex(")")].partition(", ")
    return {"commit": commit, "sanitizer": sanitizer}


def versions(rows: Sequence[Row]) -> list[str]:
    return sorted({source.version() for row in rows for source in row.sources} - {""})


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:#.3g}".rstrip(".")


def target_of(row: Row) -> str:
    return "" if row.target is None else f"{'<=' if row.lower_is_better else '>='} {row.target:g}"


def verdict_of(result: RowResult) -> str:
    if result.error:
        verdict = "SKIPPED" if isinstance(result.error, MeasurementSkipped) else "FAILED"
        return f"{verdict}: {result.error}"
    if result.row.target is None:
        return "no target"
    met = result.meets(result.ratio)
    unanimous = all(result.meets(ratio) == met for ratio in result.ratios)
    return ("met" if met else "MISSED") + ("" if unanimous else ", not in every round")


def cells_of(result: RowResult) -> list[str]:
    row = result.row
    values = ["", "", "", ""]
    if not result.error:
        ours, theirs = (statistics.median(side) * row.scale for side in zip(*result.pairs))
        spread = f"{format_number(min(result.ratios))} to {format_number(max(result.ratios))}"
        values = [
            format_number(result.ratio),
            spread,
            f"{format_number(ours)} {row.unit}",
            format_number(theirs),
        ]
    return [row.case, row.baseline, target_of(row), *values, verdict_of(result)]


def table(results: Sequence[RowResult]) -> str:
    header = ["Case", "Baseline", "Target", "Ratio", "Spread", "Ours", "Theirs", "Verdict"]
    lines = [header, *map(cells_of, results)]
    # A reason may be long, so the last column is not padded.
    widths = [max(len(line[i]) for line in lines) for i in range(len(header) - 1)]
    widths.append(len(header[-1]))
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "/").ljust(n) for cell, n in zip(line, widths)) + " |"
        for line in lines
    )


def entry_of(result: RowResult, settings: Sequence[str]) -> dict[str, object]:
    row = result.row
    entry: dict[str, object] = {"case": row.case, "baseline": row.baseline}
    if result.error:
        reason = "skipped" if isinstance(result.error, MeasurementSkipped) else "failed"
        return entry | {reason: str(result.error)}
    epoch = [f"epoch {row.epoch}"] if row.epoch > 1 else []
    return entry | {
        "ratio": result.ratio,
        "noise": result.noise,
        "lower_is_better": row.lower_is_better,
        **({} if row.target is None else {"target": row.target}),
        "setup": ", ".join([hardware(), *versions([row]), *settings, *epoch]),
        "reproduce": f"ci/bench {row.name}",
        "rounds": result.ratios,
    }


def results_json(
    results: Sequence[RowResult], build: dict[str, str], settings: Sequence[str]
) -> dict[str, object]:
    return {
        "version": 1,
        "build": build,
        "benchmarks": [entry_of(result, settings) for result in results if not result.error],
        "unmeasured": [entry_of(result, settings) for result in results if result.error],
    }

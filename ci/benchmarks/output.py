"""Results as a Markdown table, and as results.json."""

import os
import platform
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from programs import Skip, output_of
from rounds import Result
from rows import Row


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"


def build_of(folder: Path) -> dict[str, str]:
    line = output_of([folder / "bin/moonquake", "--version"])
    commit, _, sanitizer = line[line.index("(") + 1 : line.rindex(")")].partition(", ")
    return {"commit": commit, "sanitizer": sanitizer}


def versions(rows: Sequence[Row]) -> list[str]:
    sources = {type(source): source for row in rows for source in row.sources}
    return sorted(filter(None, (source.version() for source in sources.values())))


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:#.3g}".rstrip(".")


def target_of(row: Row) -> str:
    return "" if row.target is None else f"{'<=' if row.lower_is_better else '>='} {row.target:g}"


def verdict_of(result: Result) -> str:
    if result.trouble:
        return f"{'SKIPPED' if isinstance(result.trouble, Skip) else 'FAILED'}: {result.trouble}"
    if result.row.target is None:
        return "no target"
    met = result.meets(result.ratio)
    agreed = all(result.meets(ratio) == met for ratio in result.ratios)
    return ("met" if met else "MISSED") + ("" if agreed else ", not in every round")


def cells_of(result: Result) -> list[str]:
    row = result.row
    figures = ["", "", "", ""]
    if not result.trouble:
        ours, theirs = (statistics.median(side) * row.scale for side in zip(*result.pairs))
        spread = f"{number(min(result.ratios))} to {number(max(result.ratios))}"
        figures = [number(result.ratio), spread, f"{number(ours)} {row.unit}", number(theirs)]
    return [row.case, row.baseline, target_of(row), *figures, verdict_of(result)]


def table(results: Sequence[Result]) -> str:
    head = ["Case", "Baseline", "Target", "Ratio", "Spread", "Ours", "Theirs", "Verdict"]
    lines = [head, *map(cells_of, results)]
    # A reason may be long, so the last column is not padded.
    widths = [max(len(line[i]) for line in lines) for i in range(len(head) - 1)] + [len(head[-1])]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "/").ljust(n) for cell, n in zip(line, widths)) + " |"
        for line in lines
    )


def entry_of(result: Result, settings: Sequence[str]) -> dict[str, object]:
    row = result.row
    entry: dict[str, object] = {"case": row.case, "baseline": row.baseline}
    if result.trouble:
        reason = "skipped" if isinstance(result.trouble, Skip) else "failed"
        return entry | {reason: str(result.trouble)}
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


def document(
    results: Sequence[Result], build: dict[str, str], settings: Sequence[str]
) -> dict[str, object]:
    return {
        "version": 1,
        "build": build,
        "benchmarks": [entry_of(result, settings) for result in results if not result.trouble],
        "unmeasured": [entry_of(result, settings) for result in results if result.trouble],
    }

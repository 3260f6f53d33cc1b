"""Measure the engine beside its baselines, in interleaved rounds, and print the table of targets.

Exit status: 0 measured; 1 a measurement failed or, with --check, a target was missed; 2 bad usage;
3 every row was skipped.
"""

import argparse
import fnmatch
import json
import os
import platform
import re
import signal
import subprocess
import sys
from pathlib import Path

import output
from programs import EXIT_SKIPPED, STOP_SIGNALS, MeasurementFailed, exec_in_network_namespace
from rounds import RowResult, run_rounds
from rows import ROWS, Row
from sources import RunContext

ROOT = Path(__file__).resolve().parents[2]


def parse_seconds(text: str) -> float:
    parts = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)(ms|s)", text)
    value = float(parts[1]) / (1000 if parts[2] == "ms" else 1) if parts else 0
    if value < 0.001:
        raise argparse.ArgumentTypeError("takes a time of at least 1ms, such as 200ms or 2s")
    return value


def parse_count(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,3}", text):
        raise argparse.ArgumentTypeError("takes a number from 1 to 9999")
    return int(text)


def matching_rows(pattern: str) -> list[Row]:
    """A row's or a case's full name selects only that, and anything else is a substring glob."""
    exact = [row for row in ROWS if pattern in (row.name, row.case)]
    return exact or [row for row in ROWS if fnmatch.fnmatchcase(row.name, f"*{pattern}*")]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("ci/bench", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="ROW", help="a part of CASE/BASELINE; it may hold * and ?")
    add("--list", action="store_true", help="name the rows, and run none")
    add("--rounds", type=parse_count, default=5, metavar="N", help="default: 5")
    add("--time", type=parse_seconds, default=1.0, help="of each side in each round; default: 1s")
    add("--check", action="store_true", help="fail if a target is missed")
    add("--build", type=Path, metavar="DIR", help="use this build; install and build nothing")
    add("--out", type=Path, default=ROOT / "out/bench", metavar="DIR", help="default: out/bench")
    add("--in-netns", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()

    chosen = set() if options.patterns else set(ROWS)
    for pattern in options.patterns:
        if not matching_rows(pattern):
            parser.error(f'no row matches "{pattern}"; --list names them')
        chosen.update(matching_rows(pattern))
    options.rows = [row for row in ROWS if row in chosen]
    if options.list:
        return options
    for program in ("bin/moonquake", "tests/bench_probe") if options.build else ():
        if not os.access(options.build / program, os.X_OK):
            parser.error(f"{options.build} has no {program}")
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "table.md").write_text("")
        (options.out / "results.json").unlink(missing_ok=True)
    except OSError as error:
        parser.error(f"cannot write to {options.out}: {error.strerror}")
    return options


def install_and_build(rows: list[Row]) -> Path:
    steps = [["ci/install", "build", "bench"]]
    if any(source.needs_ucx for row in rows for source in row.sources):
        steps.append(["ci/ucx"])
    steps.append(["cmake", "--preset", "release"])
    steps.append(["cmake", "--build", "build/release", "--target", "moonquake", "bench_probe"])
    for step in steps:
        stdout = subprocess.DEVNULL if "--preset" in step else sys.stderr.fileno()
        if subprocess.run(step, cwd=ROOT, stdout=stdout).returncode != 0:
            sys.exit(f"ci/bench: {' '.join(step)} failed")
    return ROOT / "build/release"


def changed_settings() -> list[str]:
    """Returns only the variables' names, since a value may be a secret."""
    prefixes = ("MOONQUAKE_SET_", "MOONQUAKE_CONFIG", "MC_", "UCX_")
    return sorted(name for name in os.environ if name.startswith(prefixes))


def exit_status_of(results: list[RowResult], check: bool) -> int:
    measured = [result for result in results if not result.error]
    if any(isinstance(result.error, MeasurementFailed) for result in results):
        return 1
    if check and not all(result.meets(result.ratio) for result in measured):
        return 1
    return 0 if measured else EXIT_SKIPPED


def main() -> int:
    options = parse_options()
    if options.list:
        print("\n".join(f"{row.name:64} {output.target_of(row)}".rstrip() for row in options.rows))
        return 0
    folder = (options.build or install_and_build(options.rows)).resolve()
    if not options.in_netns:
        again = [sys.executable, "-B", __file__, "--in-netns", "--build", folder, *sys.argv[1:]]
        exec_in_network_namespace(again)
    build, settings, load = output.build_of(folder), changed_settings(), os.getloadavg()[0]

    def progress(number: int, row: Row) -> None:
        if sys.stderr.isatty():
            print(f"\x1b[Kround {number + 1}: {row.name}", end="\r", file=sys.stderr)

    context = RunContext(folder, options.out.resolve(), options.time, options.in_netns)
    results = run_rounds(options.rows, options.rounds, context, progress)
    if sys.stderr.isatty():
        print("\x1b[K", end="", file=sys.stderr, flush=True)

    footer = [
        f"Commit {', '.join(filter(None, build.values()))}",
        f"{output.hardware()}, Linux {platform.release()}, load {load:.1f} at the start",
        f"{options.rounds} x {options.time:g} s",
        *output.versions([result.row for result in results if not result.error]),
        *([f"NOT the default settings: {', '.join(settings)}"] if settings else []),
    ]
    text = f"{output.table(results)}\n\n{'; '.join(footer)}.\n"
    (options.out / "table.md").write_text(text)
    temp_file = options.out / "results.json.tmp"
    temp_file.write_text(json.dumps(output.results_json(results, build, settings), indent=1) + "\n")
    temp_file.replace(options.out / "results.json")
    print(text, end="")
    return exit_status_of(results, options.check)


if __name__ == "__main__":
    # A signal becomes an exception, so that the programs which are running get killed.
    for each in STOP_SIGNALS:
        signal.signal(each, lambda number, _: sys.exit(128 + number))
    sys.exit(main())

"""Checks that every C++ source and header compiles alone, as a unity build does not show that.

    standalone.py COMPILE_COMMANDS [FILE...]

Most of a file's compile time goes on its headers. So the most useful headers are precompiled, and
each file starts from one that it includes anyway, directly or not. A file therefore sees no
declaration that it would not see when compiled from nothing.

A pass is remembered in ~/.cache/moonquake/standalone, under a hash of this script, the compiler,
the flags and every file that the compiler reads.
"""

import functools
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from source_tree import source_files

COMPILER = "clang++-19"
SCANNER = "clang-scan-deps-19"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "moonquake/standalone")
CACHE_SECONDS = 30 * 24 * 3600
# Precompiling a header takes about this many times as long as parsing it.
PRECOMPILE_COST = 2

# These are candidates for precompiling too, for files that include few of our headers.
THIRD_PARTY_HEADERS = """algorithm chrono filesystem functional memory string string_view vector
    fmt/core.h gmock/gmock.h gtest/gtest.h nlohmann/json.hpp pybind11/pybind11.h""".split()


@dataclass(eq=False)
class Unit:
    """A file to compile, through a stub that includes it and nothing else."""

    name: str
    stub: Path
    reads: frozenset[str] = frozenset()  # This is empty if one of its includes does not exist.
    base: "Unit | None" = None  # It starts from this precompiled header.

    @property
    def pch(self) -> Path:
        return self.stub.with_suffix(".pch")

    @functools.cached_property
    def size(self) -> int:
        return sum(map(size_of, self.reads))


size_of = functools.cache(os.path.getsize)


@functools.cache
def real_path(path: str) -> str:
    return os.path.realpath(path)


@functools.cache
def digest_of(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def merged_flags(compile_commands: Path) -> list[str]:
    """Returns the include paths and macros of all targets, so that they can share headers."""
    flags = {"-std=c++20": ["-std=c++20"], "-w": ["-w"]}
    for entry in json.loads(compile_commands.read_text()):
        words = shlex.split(entry["command"])
        for word, following in zip(words, words[1:]):
            if word == "-isystem":
                flags[following] = [word, following]
            elif word.startswith(("-I", "-D")):
                flags.setdefault(word.partition("=")[0], [word])
    return [word for _, words in sorted(flags.items()) for word in words]


def make_units(includes: dict[str, str], flags: list[str], scratch: Path) -> list[Unit]:
    """Takes each unit's name and the operand of its #include, and finds the files that it reads."""
    units = {}
    for number, (name, operand) in enumerate(includes.items()):
        stub = scratch / f"{number}.cpp"
        stub.write_text(f"#include {operand}\n")
        units[str(stub)] = Unit(name, stub)
    database = scratch / "compile_commands.json"
    compiler = shutil.which(COMPILER)
    commands = [
        {"directory": str(scratch), "file": stub, "arguments": [compiler, *flags, "-c", stub]}
        for stub in units
    ]
    database.write_text(json.dumps(commands))
    scan = subprocess.run(
        [SCANNER, "-compilation-database", database, "-format", "experimental-full"],
        capture_output=True,
        text=True,
    )
    for scanned in json.loads(scan.stdout)["translation-units"]:
        for command in scanned["commands"]:
            stub_name = command["input-file"]
            reads = (real_path(path) for path in command["file-deps"] if path != stub_name)
            units[stub_name].reads = frozenset(reads)
    return list(units.values())


def marker_of(unit: Unit, flags: list[str]) -> Path:
    """The checkout's path is left out of the hash, so clones share passes."""
    tools = (digest_of(path) for path in (__file__, shutil.which(COMPILER) or COMPILER))
    text = "\n".join([unit.name, *tools, *flags, *sorted(map(digest_of, unit.reads))])
    return CACHE / hashlib.sha256(text.replace(os.getcwd(), "").encode()).hexdigest()


def choose_bases(units: list[Unit], headers: list[Unit]) -> list[Unit]:
    """Sets each unit's base, and returns the bases.

    It adds the header that saves the most parsing, until none saves what it costs to precompile.
    Bases have no base of their own, since clang 19 crashes on a chain of precompiled headers.
    """
    users = {h: [unit for unit in units if h.reads <= unit.reads] for h in headers if h.reads}
    skipped_bytes = dict.fromkeys(units, 0)

    def saving(header: Unit) -> float:
        gains = (max(header.size - skipped_bytes[unit], 0) for unit in users[header])
        return sum(gains) - PRECOMPILE_COST * header.size

    while (best := max(users, key=saving, default=None)) and saving(best) > 0:
        for unit in users.pop(best):
            if best.size > skipped_bytes[unit]:
                unit.base, skipped_bytes[unit] = best, best.size
    return list({unit.base for unit in units if unit.base})


def run_compiler(*arguments: str | Path) -> str:
    """Returns the errors, which are empty for a pass."""
    command = [COMPILER, "-ferror-limit=5", "-fno-crash-diagnostics", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return "" if result.returncode == 0 else result.stderr or f"status {result.returncode}\n"


def compile_all(units: list[Unit], bases: list[Unit], flags: list[str]) -> list[str]:
    """Returns the names of the units that failed."""

    def precompile(base: Unit) -> None:
        options = ["-x", "c++-header", "-fpch-instantiate-templates"]
        run_compiler(*flags, *options, base.stub, "-o", base.pch)

    def passes(unit: Unit) -> bool:
        # A base that failed to compile leaves no file, and its users then start from nothing.
        base = ["-include-pch", str(unit.base.pch)] if unit.base and unit.base.pch.exists() else []
        if errors := run_compiler(*flags, *base, "-fsyntax-only", unit.stub):
            print(f"{unit.name} does not compile alone:\n{errors}", flush=True)
            return False
        marker_of(unit, flags).touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(precompile, bases))
        return [unit.name for unit, ok in zip(units, pool.map(passes, units)) if not ok]


def main(compile_commands: str, *only: str) -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    for marker in CACHE.iterdir():
        if marker.stat().st_mtime < time.time() - CACHE_SECONDS:
            marker.unlink(missing_ok=True)

    flags = merged_flags(Path(compile_commands))
    files = source_files("*.h", "*.cpp")
    if unknown := set(only) - set(files):
        sys.exit(f"not a C++ file of this tree: {' '.join(sorted(unknown))}")
    includes = {name: f'"{Path(name).resolve()}"' for name in files}
    includes |= {f"<{name}>": f"<{name}>" for name in THIRD_PARTY_HEADERS}
    with tempfile.TemporaryDirectory(dir=Path(compile_commands).resolve().parent) as scratch:
        units = make_units(includes, flags, Path(scratch))
        wanted = [unit for unit in units if unit.name in (only or files)]
        stale = []
        for unit in wanted:
            if not unit.reads:
                # The build would fail too, unless it leaves the file out, as it does without CUDA.
                print(f"skipped {unit.name}, which includes a header that is not on this machine")
            elif (marker := marker_of(unit, flags)).exists():
                marker.touch()
            else:
                stale.append(unit)
        headers = [unit for unit in units if not unit.name.endswith(".cpp")]
        failed = compile_all(stale, choose_bases(stale, headers), flags)
    if failed:
        print(f"these do not compile alone: {' '.join(sorted(failed))}", file=sys.stderr)
        return 1
    checked = sum(bool(unit.reads) for unit in wanted)
    print(f"{checked} files compile alone, of which {checked - len(stale)} had passed before")
    return 0 if checked else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

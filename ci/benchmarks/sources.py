"""Whatever gives figures: the engine's own programs, and the baselines'."""

import csv
import functools
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from programs import LOOPBACK, Failure, Skip, output_of, output_of_pair, server

KIB, MIB = 1 << 10, 1 << 20

Readings = dict[str, float]


def size_text(size: int) -> str:
    return f"{size // MIB}MiB" if size % MIB == 0 else f"{size // KIB}KiB"


@dataclass
class Context:
    build: Path
    out: Path
    seconds: float
    # For the programs that take a count and not a time: the best rate of each, in bytes a second.
    rates: dict["Source", float] = field(default_factory=dict)

    @property
    def time(self) -> str:
        return f"{round(self.seconds * 1e6)}us"

    @property
    def limit(self) -> float:
        return 600 + 10 * self.seconds


@dataclass(frozen=True)
class Case:
    transport: str
    op: str
    size: int
    batch: int = 64
    buffers: int = 1

    @property
    def name(self) -> str:
        """As `moonquake bench` has it."""
        batch = f"-batch{self.batch}" if self.batch != 64 else ""
        buffers = f"-buffers{self.buffers}" if self.buffers != 1 else ""
        return f"{self.transport}-{self.op}-{size_text(self.size)}{batch}{buffers}"


@dataclass(frozen=True)
class Source:
    """Equal sources are run once in a round, for all the rows that use them."""

    most_rounds: ClassVar[int | None] = None

    def read(self, context: Context) -> Readings:
        raise NotImplementedError

    def version(self) -> str:
        """Of the program, unless it is ours."""
        return ""


@dataclass(frozen=True)
class Engine(Source):
    case: Case

    def read(self, context: Context) -> Readings:
        case = self.case
        words = [context.build / "bin/moonquake", "bench", "--json", "--time", context.time]
        words += ["--transport", case.transport, "--op", case.op, "--size", case.size]
        words += ["--batch", case.batch, "--buffers", case.buffers]
        figures = json.loads(output_of(words, context.limit))
        if case.transport == "cuda" and figures["via"] != "nvlink":
            raise Failure(f"the requests went by {figures['via']}, not by CUDA IPC")
        return {key: value for key, value in figures.items() if not isinstance(value, str)}


@dataclass(frozen=True)
class Probe(Source):
    """See harness/bench/probe."""

    name: str
    case: Case
    count: int = 1

    def words(self, context: Context) -> list[object]:
        case = self.case
        program = context.build / "tests/bench_probe"
        words = [program, self.name, case.transport, case.op, case.size, case.batch, case.buffers]
        return [*words, context.time, self.count]

    def read(self, context: Context) -> Readings:
        return dict(json.loads(output_of(self.words(context), context.limit)))


@dataclass(frozen=True)
class Callgrind(Source):
    """It leaves its profile in the output folder, for callgrind_annotate."""

    most_rounds = 3
    case: Case
    slices: ClassVar[int] = 1 << 14

    def read(self, context: Context) -> Readings:
        batches = self.slices * 64 * KIB // (self.case.size * self.case.batch)
        profile = context.out / f"callgrind.{self.case.name}.out"
        words: list[object] = ["valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no"]
        words += ["--fair-sched=try", "--callgrind-out-file=" + str(profile).replace("%", "%%")]
        words += Probe("null-rdma", self.case, batches).words(context)
        slices = json.loads(output_of(words, context.limit))["bytes"] / (64 * KIB)
        total = re.search(r"^totals: ([1-9]\d*)", profile.read_text(errors="replace"), re.MULTILINE)
        if not total:
            raise Failure("callgrind counted nothing")
        return {"instructions": int(total[1]) / slices}


def paced(
    source: Source, context: Context, size: int, guess: float, run: Callable[[int], float]
) -> Readings:
    """Finds the count of requests with which `run` lasts about as long as our own side does.

    A shorter run would charge the baseline too much for its start and its end, so it is not kept.
    Nor does a run that stalled shorten the next.
    """
    for _ in range(12):
        count = max(64, round(1.1 * context.rates.get(source, guess) * context.seconds / size))
        rate = run(count)
        context.rates[source] = max(rate, context.rates.get(source, 0))
        if count * size / rate >= 0.7 * context.seconds:
            return {"bytes_per_second": rate}
    raise Failure("its speed did not settle")


@functools.cache
def newest_ucx() -> tuple[str, Path]:
    """The version and the ucx_perftest of ci/ucx's, or of the PATH's if that is newer."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "moonquake/ucx/bin"
    found = []
    for program in filter(None, (shutil.which("ucx_perftest", path=at) for at in (cache, None))):
        info = output_of([Path(program).with_name("ucx_info"), "-v"])
        version = re.search(r"\d+(\.\d+)+", info)
        found.append((version[0] if version else "0", Path(program)))
    if not found:
        raise Skip("ucx_perftest is not installed")
    return max(found, key=lambda each: [int(part) for part in each[0].split(".")])


@dataclass(frozen=True)
class Ucx(Source):
    """It keeps a window of requests in flight, all between one pair of buffers."""

    case: Case

    def version(self) -> str:
        return f"UCX {newest_ucx()[0]}"

    def read(self, context: Context) -> Readings:
        case, program = self.case, newest_ucx()[1]
        env = {"UCX_TLS": "tcp" if case.transport == "tcp" else "posix", "UCX_NET_DEVICES": "lo"}

        def run(count: int) -> float:
            with server([program], env) as port:
                words = [program, LOOPBACK, "-p", port, "-f", "-v", "-O", case.batch]
                words += ["-t", "ucp_put_bw" if case.op == "write" else "ucp_get"]
                words += ["-s", case.size, "-n", count, "-w", max(count // 5, 16)]
                lines = output_of(words, context.limit, env).splitlines()
            table = [line for line in lines if re.match(r"iterations,| *\d+,", line)]
            # Its megabyte is a MiB.
            return float(list(csv.DictReader(table))[-1]["overall_bw"]) * MIB

        guess = min(case.size * 1e5, 3e9) if case.transport == "tcp" else 2e10
        return paced(self, context, case.size, guess, run)


@dataclass(frozen=True)
class Iperf3(Source):
    """One stream, from one buffer into one."""

    size: int

    def version(self) -> str:
        return " ".join(output_of(["iperf3", "--version"]).split()[:2])

    def read(self, context: Context) -> Readings:
        def run(count: int) -> float:
            with server(["iperf3", "-4", "--server", "--one-off", "--bind", LOOPBACK]) as port:
                words = ["iperf3", "--client", LOOPBACK, "-p", port, "--json"]
                words += ["--length", self.size, "--bytes", count * self.size]
                report = json.loads(output_of(words, context.limit))
            return float(report["end"]["sum_received"]["bits_per_second"]) / 8

        return paced(self, context, self.size, 4e9, run)


@dataclass(frozen=True)
class IbWriteBw(Source):
    """Debian's, at both ends under `moonquake exec`: the software device's speed, and no NIC's."""

    size: int

    def read(self, context: Context) -> Readings:
        if not shutil.which("ib_write_bw"):
            raise Skip("ib_write_bw is not installed")

        def run(count: int) -> float:
            words: list[object] = [context.build / "bin/moonquake", "exec", "--", "ib_write_bw"]
            words += ["--CPU-freq", "--noPeak", "--size", self.size, "--iters", count]
            text = output_of_pair(words, context.limit)
            row = re.search(rf"^ *{self.size} +{count} +\S+ +([\d.]+)", text, re.MULTILINE)
            if not row:
                raise Failure("ib_write_bw printed no bandwidth")
            # Its megabyte is a MiB.
            return float(row[1]) * MIB

        return paced(self, context, self.size, 2e9, run)


@dataclass(frozen=True)
class Fio(Source):
    """Through the page cache, as file segments go. It has a buffer for each request in flight."""

    case: Case

    def version(self) -> str:
        return output_of(["fio", "--version"]).strip().replace("-", " ")

    def read(self, context: Context) -> Readings:
        case = self.case
        options = {
            "name": "baseline",
            "ioengine": "io_uring",
            "rw": f"rand{case.op}",
            "bs": case.size,
            "size": case.size * case.buffers,
            "iodepth": case.batch,
            "iodepth_batch_submit": case.batch,
            "iodepth_batch_complete_max": case.batch,
            "direct": 0,
            "invalidate": 0,
            "fadvise_hint": 0,
            "scramble_buffers": 0,
            "time_based": 1,
            "runtime": context.time,
            "ramp_time": f"{round(min(context.seconds / 10, 0.2) * 1e6)}us",
            "output-format": "json",
        }
        with tempfile.NamedTemporaryFile(dir=os.environ.get("TMPDIR") or "/tmp") as file:
            # Written as ours is, so that every page is in the cache.
            piece = os.urandom(256 * KIB)
            for _ in range(case.size * case.buffers // len(piece)):
                file.write(piece)
            file.flush()
            options["filename"] = file.name.replace(":", r"\:")
            words = ["fio", *(f"--{key}={value}" for key, value in options.items())]
            text = output_of(words, context.limit)
        job = json.loads(text[text.index("{") :])["jobs"][0]
        return {"bytes_per_second": job[case.op]["bw_bytes"]}

"""The programs that produce measurements: the engine's own, and those of the baselines."""

import csv
import functools
import json
import os
import re
import resource
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from programs import (
    LOOPBACK,
    MeasurementFailed,
    MeasurementSkipped,
    output_of,
    running_server,
)

KIB, MIB = 1 << 10, 1 << 20

MetricValues = dict[str, float]


def size_text(size: int) -> str:
    return f"{size // MIB}MiB" if size % MIB == 0 else f"{size // KIB}KiB"


@dataclass
class RunContext:
    build: Path
    out: Path
    seconds: float
    in_netns: bool
    # The best rate so far, in bytes a second, of each program that takes a count instead of a time.
    rates: dict["MetricSource", float] = field(default_factory=dict)

    @property
    def time(self) -> str:
        return f"{round(self.seconds * 1e6)}us"

    @property
    def timeout(self) -> float:
        return 600 + 10 * self.seconds

    def require_netns(self) -> None:
        if not self.in_netns:
            raise MeasurementSkipped("it listens on every address, so it needs a network namespace")


@dataclass(frozen=True)
class BenchCase:
    transport: str
    op: str
    size: int
    batch: int = 64
    buffers: int = 1

    @property
    def name(self) -> str:
        """The same name that `moonquake bench` gives the case."""
        batch = f"-batch{self.batch}" if self.batch != 64 else ""
        buffers = f"-buffers{self.buffers}" if self.buffers != 1 else ""
        return f"{self.transport}-{self.op}-{size_text(self.size)}{batch}{buffers}"


@dataclass(frozen=True)
class MetricSource:
    """Equal sources are run once in a round, for all the rows that use them."""

    max_rounds: ClassVar[int | None] = None
    needs_ucx: ClassVar[bool] = False

    def read(self, context: RunContext) -> MetricValues:
        raise NotImplementedError

    def version(self) -> str:
        """The program's version, or "" if it is one of ours."""
        return ""


@dataclass(frozen=True)
class Engine(MetricSource):
    case: BenchCase

    def read(self, context: RunContext) -> MetricValues:
        case = self.case
        argv = [context.build / "bin/moonquake", "bench", "--json", "--time", context.time]
        argv += ["--transport", case.transport, "--op", case.op, "--size", case.size]
        argv += ["--batch", case.batch, "--buffers", case.buffers]
        if case.transport == "tcp":
            # Under load the engine would move large requests to shared memory.
            argv += ["--set", "transports/shm/enable=false"]
        stats = json.loads(output_of(argv, context.timeout))
        if case.transport == "cuda" and stats["via"] != "nvlink":
            raise MeasurementFailed(f"the requests went by {stats['via']}, not by CUDA IPC")
        return {key: value for key, value in stats.items() if not isinstance(value, str)}


@dataclass(frozen=True)
class Probe(MetricSource):
    """Runs bench_probe, whose source is in harness/bench/probe."""

    name: str
    case: BenchCase
    count: int = 1

    def argv(self, context: RunContext) -> list[object]:
        case = self.case
        program = context.build / "tests/bench_probe"
        argv = [program, self.name, case.transport, case.op, case.size, case.batch, case.buffers]
        return [*argv, context.time, self.count]

    def read(self, context: RunContext) -> MetricValues:
        return dict(json.loads(output_of(self.argv(context), context.timeout)))


@dataclass(frozen=True)
class Callgrind(MetricSource):
    """Counts instructions per request, and leaves the profile in the output folder."""

    max_rounds = 1  # The count varies by about 1%.
    case: BenchCase

    def read(self, context: RunContext) -> MetricValues:
        case = self.case
        slices = max(1, case.size // (64 * KIB))
        batches = max(8, (1 << 14) // (slices * case.batch))
        profile = context.out / f"callgrind.{replace(case, buffers=1).name}.out"
        argv: list[object] = ["valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no"]
        argv += ["--fair-sched=try", "--callgrind-out-file=" + str(profile).replace("%", "%%")]
        argv += Probe("null-rdma", case, batches).argv(context)
        requests = json.loads(output_of(argv, context.timeout))["bytes"] / case.size
        total = re.search(r"^totals: ([1-9]\d*)", profile.read_text(errors="replace"), re.MULTILINE)
        if not total:
            raise MeasurementFailed("callgrind counted nothing")
        per_request = int(total[1]) / requests
        return {"per_request": per_request, "per_slice": per_request / slices}


@dataclass(frozen=True)
class Simulation(MetricSource):
    """Takes the CPU time of a simulated run in which this many nodes write to one."""

    max_rounds = 3
    nodes: int

    def read(self, context: RunContext) -> MetricValues:
        def cpu_seconds() -> float:
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            return usage.ru_utime + usage.ru_stime

        with tempfile.TemporaryDirectory() as folder:
            scenario = Path(folder, "nodes.yaml")
            scenario.write_text(
                f"nodes: {{a: {{count: {self.nodes}}}, b: }}\n"
                "workload: {from: a, to: b, size: 4KiB}\n"
            )
            before = cpu_seconds()
            argv = [context.build / "bin/moonquake", "run", scenario, "--out", Path(folder, "out")]
            output_of(argv, context.timeout)
            return {"cpu_seconds": cpu_seconds() - before}


def run_calibrated(
    source: MetricSource, context: RunContext, size: int, guess: float, run: Callable[[int], float]
) -> MetricValues:
    """Finds the count of requests with which `run` lasts about as long as our own side does.

    A shorter run would charge the baseline too much for its start and its end, so it is not kept.
    The count comes from the best rate so far, so a run that stalled does not shorten the next.
    """
    for _ in range(12):
        count = max(64, round(1.1 * context.rates.get(source, guess) * context.seconds / size))
        rate = run(count)
        context.rates[source] = max(rate, context.rates.get(source, 0))
        if count * size / rate >= 0.7 * context.seconds:
            return {"bytes_per_second": rate}
    raise MeasurementFailed("its speed did not settle")


@functools.cache
def version_text(program: str) -> str:
    return output_of([program, "--version"])


@functools.cache
def newest_ucx() -> tuple[str, Path]:
    """Returns the version and path of the newer ucx_perftest: ci/ucx's, or the one on PATH."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "moonquake/ucx/bin"
    found = []
    for program in filter(None, (shutil.which("ucx_perftest", path=at) for at in (cache, None))):
        info = output_of([Path(program).with_name("ucx_info"), "-v"])
        version = re.search(r"\d+(\.\d+)+", info)
        found.append((version[0] if version else "0", Path(program)))
    if not found:
        raise MeasurementSkipped("ucx_perftest is not installed")
    return max(found, key=lambda each: [int(part) for part in each[0].split(".")])


@dataclass(frozen=True)
class Ucx(MetricSource):
    """Runs ucx_perftest, which keeps a window of requests in flight on one pair of buffers."""

    needs_ucx = True
    case: BenchCase
    # Whether it sends tagged messages between ordinary buffers, and not puts or gets.
    tagged: bool = False

    def version(self) -> str:
        return f"UCX {newest_ucx()[0]}"

    def read(self, context: RunContext) -> MetricValues:
        case, program = self.case, newest_ucx()[1]
        context.require_netns()
        transports = "tcp" if case.transport == "tcp" else "sm" if self.tagged else "posix"
        env = {"UCX_TLS": transports, "UCX_NET_DEVICES": "lo"}
        test = "tag_bw" if self.tagged else "ucp_put_bw" if case.op == "write" else "ucp_get"

        def run(count: int) -> float:
            with running_server([program], env) as port:
                argv = [program, LOOPBACK, "-p", port, "-f", "-v", "-O", case.batch]
                argv += ["-t", test, "-s", case.size, "-n", count, "-w", max(count // 5, 16)]
                lines = output_of(argv, context.timeout, env).splitlines()
            table = [line for line in lines if re.match(r"iterations,| *\d+,", line)]
            # The program's megabyte is a MiB.
            return float(list(csv.DictReader(table))[-1]["overall_bw"]) * MIB

        guess = min(case.size * 1e5, 3e9) if case.transport == "tcp" else 2e10
        return run_calibrated(self, context, case.size, guess, run)


@dataclass(frozen=True)
class Iperf3(MetricSource):
    """Runs iperf3 with one stream, and one buffer at each end."""

    size: int

    def version(self) -> str:
        return " ".join(version_text("iperf3").split()[:2])

    def read(self, context: RunContext) -> MetricValues:
        def run(count: int) -> float:
            server = ["iperf3", "-4", "--server", "--one-off", "--bind", LOOPBACK]
            with running_server(server) as port:
                argv = ["iperf3", "--client", LOOPBACK, "-p", port, "--json"]
                argv += ["--length", self.size, "--bytes", count * self.size]
                report = json.loads(output_of(argv, context.timeout))
            return float(report["end"]["sum_received"]["bits_per_second"]) / 8

        return run_calibrated(self, context, self.size, 4e9, run)


@dataclass(frozen=True)
class IbWriteBw(MetricSource):
    """Runs ib_write_bw under `moonquake exec`, so it measures the software device, not a NIC."""

    size: int

    def read(self, context: RunContext) -> MetricValues:
        if not shutil.which("ib_write_bw"):
            raise MeasurementSkipped("ib_write_bw is not installed")
        context.require_netns()

        def run(count: int) -> float:
            argv: list[object] = [context.build / "bin/moonquake", "exec", "--", "ib_write_bw"]
            argv += ["--CPU-freq", "--noPeak", "--size", self.size, "--iters", count]
            with running_server(argv) as port:
                text = output_of([*argv, "-p", port, LOOPBACK], context.timeout)
            row = re.search(rf"^ *{self.size} +{count} +\S+ +([\d.]+)", text, re.MULTILINE)
            if not row:
                raise MeasurementFailed("ib_write_bw printed no bandwidth")
            # The program's megabyte is a MiB.
            return float(row[1]) * MIB

        return run_calibrated(self, context, self.size, 2e9, run)


@dataclass(frozen=True)
class Fio(MetricSource):
    """Runs fio through the page cache, like a file segment, with a buffer for each request."""

    case: BenchCase

    def version(self) -> str:
        return version_text("fio").strip().replace("-", " ")

    def read(self, context: RunContext) -> MetricValues:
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
            # The file is written first, as ours is, so that every page is in the cache.
            chunk = os.urandom(256 * KIB)
            for _ in range(case.size * case.buffers // len(chunk)):
                file.write(chunk)
            file.flush()
            options["filename"] = file.name.replace(":", r"\:")
            argv = ["fio", *(f"--{key}={value}" for key, value in options.items())]
            text = output_of(argv, context.timeout)
        job = json.loads(text[text.index("{") :])["jobs"][0]
        return {"bytes_per_second": job[case.op]["bw_bytes"]}

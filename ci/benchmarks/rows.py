"""The rows that ci/bench measures, each with its baseline and its target ratio."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from callers import Caller, Mooncake, UcxAdapter
from sources import (
    KIB,
    MIB,
    BenchCase,
    Callgrind,
    Engine,
    Fio,
    IbWriteBw,
    Iperf3,
    MetricSource,
    Probe,
    Simulation,
    Ucx,
)

OPS = ("write", "read")


@dataclass(frozen=True)
class Metric:
    source: MetricSource
    key: str = "bytes_per_second"


@dataclass(frozen=True)
class Row:
    """One comparison. Its ratio is `ours` over `theirs`, which is a metric or a fixed budget."""

    case: str
    baseline: str
    ours: Metric
    theirs: Metric | float
    target: float | None
    unit: str = "GB/s"
    scale: float = 1e-9  # The factor that converts a metric to that unit.
    lower_is_better: bool = False
    # Raise it to accept a slowdown: triage compares only the nights of one epoch.
    epoch: int = 1

    @property
    def name(self) -> str:
        return f"{self.case}/{self.baseline}"

    @property
    def sources(self) -> list[MetricSource]:
        return [each.source for each in (self.ours, self.theirs) if isinstance(each, Metric)]


def throughput_row(
    case: BenchCase, baseline: str, theirs: MetricSource, target: float | None
) -> Row:
    return Row(case.name, baseline, Metric(Engine(case)), Metric(theirs), target)


def overhead_row(name: str, baseline: str, probe: Probe, target: float | None) -> Row:
    ours, theirs = Metric(probe, "ours"), Metric(probe, "theirs")
    return Row(name, baseline, ours, theirs, target, "us/request", 1e-3, lower_is_better=True)


def budget_row(
    name: str, baseline: str, ours: Metric, allowed: float, unit: str, scale: float
) -> Row:
    return Row(name, baseline, ours, allowed, 1, unit, scale, lower_is_better=True)


def time_row(name: str, baseline: str, ours: Metric, theirs: Metric, target: float | None) -> Row:
    return Row(name, baseline, ours, theirs, target, "us", 1e-3, lower_is_better=True)


def largest_cache() -> int:
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return KIB * max((int(file.read_text().strip("K\n") or 0) for file in files), default=0)


# The bytes that a scattered case has at each end.
WORKING_SET = min(max(2 * largest_cache(), 64 * MIB), 1024 * MIB)


def scattered(transport: str, op: str, size: int, batch: int = 64) -> BenchCase:
    return BenchCase(transport, op, size, batch, batch * math.ceil(WORKING_SET / size / batch))


def name_of(case: BenchCase) -> str:
    """Names a case that runs in ordinary memory or on the null device, the same on any machine."""
    path = {"shm": "ordinary", "rdma": "null"}.get(case.transport, case.transport)
    return replace(case, transport=path, buffers=1).name + ("-scattered" * (case.buffers > 1))


def tcp_rows() -> list[Row]:
    small = [BenchCase("tcp", op, 4 * KIB) for op in OPS]
    rows = [throughput_row(case, "ucx", Ucx(case), 3) for case in small]
    for size, target in ((64 * KIB, 1.5), (MIB, 1), (16 * MIB, 1)):
        for op in OPS:
            case = BenchCase("tcp", op, size)
            rows.append(
                throughput_row(case, "ucx-write", Ucx(BenchCase("tcp", "write", size)), target)
            )
            if size >= MIB:
                rows.append(throughput_row(case, "iperf3", Iperf3(MIB), 0.95))
            if size > MIB:
                # iperf3's buffer is at most 1 MiB, so only this baseline has our working set.
                socket = Probe("baseline", BenchCase("tcp", "write", size))
                rows.append(throughput_row(case, "socket", socket, 0.95))
    round_trip = BenchCase("tcp", "write", 4 * KIB, batch=1)
    ours = Metric(Engine(round_trip), "p50_us")
    theirs = Metric(Probe("baseline", round_trip), "p50_us")
    return [*rows, Row("tcp-round-trip-4KiB", "socket", ours, theirs, 1.1, "us", 1, True)]


def shm_rows() -> list[Row]:
    small = [BenchCase("shm", op, 4 * KIB) for op in OPS]
    rows = [throughput_row(case, "ucx", Ucx(case), 1) for case in small]
    for size in (64 * KIB, MIB, 16 * MIB):
        memcpy = Probe("baseline", BenchCase("shm", "write", size))
        rows += [throughput_row(BenchCase("shm", op, size), "memcpy", memcpy, 0.95) for op in OPS]
    return rows


def ordinary_memory_rows() -> list[Row]:
    rows = []
    for size in (32 * KIB, 256 * KIB, MIB, 16 * MIB):
        theirs = Metric(Ucx(BenchCase("shm", "write", size), tagged=True))
        for op in OPS if size in (32 * KIB, MIB) else ("write",):
            case = BenchCase("shm", op, size)
            ours = Metric(Caller("transfers", case, interfaces=("cpp",)))
            rows.append(Row(name_of(case), "ucx-tag", ours, theirs, 1.5))
    return rows


def scattered_rows() -> list[Row]:
    targets: dict[BenchCase, float | None] = {
        **{
            scattered("tcp", "write", size, batch): 6 if size <= 4 * KIB else None
            for size in (KIB, 4 * KIB, 32 * KIB)
            for batch in (1536, 4096)
        },
        scattered("tcp", "write", 10 * KIB, 1536): None,
        scattered("tcp", "read", KIB, 4096): 6,
        scattered("tcp", "read", 4 * KIB, 1536): 6,
        scattered("shm", "write", 4 * KIB, 4096): None,
        scattered("shm", "write", 32 * KIB, 1536): None,
    }
    rows = []
    for case, target in targets.items():
        ours, theirs = Metric(Caller("transfers", case)), Metric(UcxAdapter("transfers", case))
        rows.append(Row(name_of(case), "ucx-adapter", ours, theirs, target))
    return rows


def null_device_rows() -> list[Row]:
    rows = []
    for batch, allowed in ((64, 400), (1536, 250)):
        for op, size in (("write", KIB), ("read", 10 * KIB), ("write", 64 * KIB)):
            case = BenchCase("rdma", op, size, batch, buffers=batch)
            count, budget = Metric(Callgrind(case), "per_request"), f"{allowed}-instructions"
            rows.append(budget_row(name_of(case), budget, count, allowed, "instructions", 1))
    count = Metric(Callgrind(BenchCase("rdma", "write", MIB)), "per_slice")
    rows.append(budget_row("rdma-slice-of-1MiB", "500-instructions", count, 500, "instructions", 1))
    for size, batch in ((4 * KIB, 64), (64 * KIB, 64), (KIB, 1536), (32 * KIB, 1536)):
        case = scattered("rdma", "write", size, batch)
        ours, theirs = (Metric(side("transfers", case), "cpu_ns") for side in (Caller, Mooncake))
        rows.append(time_row(f"cpu-{name_of(case)}", "mooncake", ours, theirs, 0.2))
    return rows


def interface_rows() -> list[Row]:
    """Compares C and Python with C++."""
    rows = []
    for interface in ("c", "python"):
        for case, threads, target in (
            (scattered("tcp", "write", 4 * KIB), 1, 0.95),
            (scattered("tcp", "write", KIB, 1536), 1, 0.95),
            (scattered("tcp", "write", 4 * KIB), 8, 0.95),
            (scattered("shm", "write", 32 * KIB), 1, 0.95),
            # It shows the binding's own cost, against a NIC that takes no time.
            (scattered("rdma", "write", 4 * KIB, 1536), 1, None),
        ):
            pair = Caller("transfers", case, threads, (interface, "cpp"))
            name = f"{interface}-{name_of(case)}" + (f"-threads{threads}" * (threads > 1))
            rows.append(
                Row(name, "cpp", Metric(pair), Metric(pair, "theirs_bytes_per_second"), target)
            )
        lone = BenchCase("tcp", "write", 4 * KIB, batch=1)
        pair = Caller("transfers", lone, 1, (interface, "cpp"))
        ours, theirs = Metric(pair, "ours"), Metric(pair, "theirs")
        rows.append(time_row(f"{interface}-{name_of(lone)}", "cpp", ours, theirs, 1.2))
    return rows


def other_call_rows() -> list[Row]:
    rows = []
    for transport in ("tcp", "rdma"):
        case = scattered(transport, "write", 4 * KIB)
        eight, one = (Metric(Caller("transfers", case, threads)) for threads in (8, 1))
        rows.append(Row(f"{name_of(case)}-threads8", "one-thread", eight, one, None))
    for transport, baseline, other in (
        ("tcp", "ucx-adapter", UcxAdapter),
        ("rdma", "mooncake", Mooncake),
    ):
        lone = BenchCase(transport, "write", 4 * KIB, batch=1)
        path = name_of(lone).partition("-")[0]
        for name, probe, case, count in (
            ("lone-request", "transfers", lone, 1),
            ("notification", "notifications", lone, 1),
            ("first-transfer", "first-transfer", lone, 5),
            ("registration", "registration", replace(lone, size=64 * KIB, buffers=256), 1),
        ):
            ours, theirs = (Metric(side(probe, case, count), "ours") for side in (Caller, other))
            rows.append(time_row(f"{path}-{name}", baseline, ours, theirs, None))
    return rows


def device_rows() -> list[Row]:
    soft_device = Metric(IbWriteBw(64 * KIB))
    rows = [Row("exec-ib_write_bw-64KiB", "iperf3", soft_device, Metric(Iperf3(MIB)), 0.25)]
    for op in OPS:
        case = BenchCase("file", op, MIB, buffers=64)
        rows.append(throughput_row(case, "fio", Fio(case), 0.9))
    bulk = BenchCase("cuda", "write", 16 * MIB)
    pages = BenchCase("cuda", "write", 32 * KIB, batch=4096, buffers=4096)
    rows.append(throughput_row(bulk, "cudaMemcpy", Probe("baseline", bulk), 0.95))
    rows.append(throughput_row(pages, "cudaMemcpyAsync", Probe("baseline", pages), 5))
    return rows


def overhead_rows() -> list[Row]:
    small, medium = BenchCase("tcp", "write", 4 * KIB), BenchCase("tcp", "write", 64 * KIB)
    idle = Probe("idle", medium, 100)
    idle_rings = Metric(Probe("idle", BenchCase("shm", "write", 64 * KIB), 100), "bytes_per_peer")
    proxied = (small, medium, BenchCase("shm", "write", 64 * KIB))
    return [
        *(
            overhead_row(f"proxy-{case.name}", "no-proxy", Probe("proxy", case), 1.03)
            for case in proxied
        ),
        overhead_row(f"proxy-env-{medium.name}", "no-proxy", Probe("fault-env", medium), 1.03),
        overhead_row("registrations-100000", "one", Probe("registrations", small, 100_000), 1.5),
        overhead_row("peers-1000", "one", Probe("peers", small, 1000), 1.5),
        # Most of what this adds is the cold caches of 1,000 targets that share the machine.
        overhead_row("peers-1000-in-turn", "one", Probe("peers-in-turn", small, 1000), None),
        budget_row("idle-cpu", "1-percent", Metric(idle, "cpu_share"), 0.01, "% of a core", 100),
        budget_row(
            "idle-memory", "256KiB", Metric(idle, "bytes_per_peer"), 256 * KIB, "KiB", 1 / KIB
        ),
        budget_row("idle-memory-ring", "256KiB", idle_rings, 256 * KIB, "KiB", 1 / KIB),
    ]


def simulator_row() -> Row:
    large, small = (Metric(Simulation(nodes), "cpu_seconds") for nodes in (640, 64))
    return Row("simulated-nodes-640", "64-nodes", large, small, 15, "s", 1, lower_is_better=True)


ROWS = [
    *tcp_rows(),
    *shm_rows(),
    *ordinary_memory_rows(),
    *scattered_rows(),
    *null_device_rows(),
    *interface_rows(),
    *other_call_rows(),
    *device_rows(),
    *overhead_rows(),
    simulator_row(),
]

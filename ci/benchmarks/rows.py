"""The rows that ci/bench measures, each with its baseline and its target ratio."""

from dataclasses import dataclass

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
    Ucx,
    size_text,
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


def tcp_rows() -> list[Row]:
    small = [BenchCase("tcp", op, 4 * KIB) for op in OPS]
    rows = [throughput_row(case, "ucx", Ucx(case), 3) for case in small]
    for size, target in ((64 * KIB, 1.3), (MIB, 1), (16 * MIB, 1)):
        for op in OPS:
            case = BenchCase("tcp", op, size)
            rows.append(
                throughput_row(case, "ucx-write", Ucx(BenchCase("tcp", "write", size)), target)
            )
            if size == MIB:
                rows.append(throughput_row(case, "iperf3", Iperf3(size), 0.9))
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


def device_rows() -> list[Row]:
    rows = []
    for size in (64 * KIB, MIB):
        instructions = Metric(Callgrind(BenchCase("rdma", "write", size)), "instructions")
        name = f"rdma-slice-of-{size_text(size)}"
        rows.append(budget_row(name, "500-instructions", instructions, 500, "instructions", 1))
    soft_device = Metric(IbWriteBw(64 * KIB))
    rows.append(Row("exec-ib_write_bw-64KiB", "iperf3", soft_device, Metric(Iperf3(MIB)), 0.25))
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
    ]


ROWS = tcp_rows() + shm_rows() + device_rows() + overhead_rows()

"""The table of targets."""

from dataclasses import dataclass

from sources import (
    KIB,
    MIB,
    Callgrind,
    Case,
    Engine,
    Fio,
    IbWriteBw,
    Iperf3,
    Probe,
    Source,
    Ucx,
    size_text,
)

OPS = ("write", "read")


@dataclass(frozen=True)
class Figure:
    source: Source
    key: str = "bytes_per_second"


@dataclass(frozen=True)
class Row:
    """Its ratio is `ours` over `theirs`, which is a figure or a fixed budget."""

    case: str
    baseline: str
    ours: Figure
    theirs: Figure | float
    target: float | None
    unit: str = "GB/s"
    scale: float = 1e-9  # From a figure to that unit.
    lower_is_better: bool = False
    # Raise it to accept a slowdown: triage compares only the nights of one epoch.
    epoch: int = 1

    @property
    def name(self) -> str:
        return f"{self.case}/{self.baseline}"

    @property
    def sources(self) -> list[Source]:
        return [each.source for each in (self.ours, self.theirs) if isinstance(each, Figure)]


def speed(case: Case, baseline: str, theirs: Source, target: float | None) -> Row:
    return Row(case.name, baseline, Figure(Engine(case)), Figure(theirs), target)


def cost(name: str, baseline: str, probe: Probe, target: float | None) -> Row:
    ours, theirs = Figure(probe, "ours"), Figure(probe, "theirs")
    return Row(name, baseline, ours, theirs, target, "us/request", 1e-3, lower_is_better=True)


def budget(name: str, baseline: str, ours: Figure, most: float, unit: str, scale: float) -> Row:
    return Row(name, baseline, ours, most, 1, unit, scale, lower_is_better=True)


def tcp_rows() -> list[Row]:
    small = [Case("tcp", op, 4 * KIB) for op in OPS]
    rows = [speed(case, "ucx", Ucx(case), 3) for case in small]
    for size, target in ((64 * KIB, 1.3), (MIB, 1), (16 * MIB, 1)):
        for op in OPS:
            case = Case("tcp", op, size)
            rows.append(speed(case, "ucx-write", Ucx(Case("tcp", "write", size)), target))
            if size == MIB:
                rows.append(speed(case, "iperf3", Iperf3(size), 0.9))
    trip = Case("tcp", "write", 4 * KIB, batch=1)
    ours, theirs = Figure(Engine(trip), "p50_us"), Figure(Probe("baseline", trip), "p50_us")
    return [*rows, Row("tcp-round-trip-4KiB", "socket", ours, theirs, 1.1, "us", 1, True)]


def shm_rows() -> list[Row]:
    small = [Case("shm", op, 4 * KIB) for op in OPS]
    rows = [speed(case, "ucx", Ucx(case), 1) for case in small]
    for size in (64 * KIB, MIB, 16 * MIB):
        memcpy = Probe("baseline", Case("shm", "write", size))
        rows += [speed(Case("shm", op, size), "memcpy", memcpy, 0.95) for op in OPS]
    return rows


def device_rows() -> list[Row]:
    rows = []
    for size in (64 * KIB, MIB):
        counted = Figure(Callgrind(Case("rdma", "write", size)), "instructions")
        name = f"rdma-slice-of-{size_text(size)}"
        rows.append(budget(name, "500-instructions", counted, 500, "instructions", 1))
    soft = Figure(IbWriteBw(64 * KIB))
    rows.append(Row("exec-ib_write_bw-64KiB", "iperf3", soft, Figure(Iperf3(MIB)), 0.25))
    for op in OPS:
        case = Case("file", op, MIB, buffers=64)
        rows.append(speed(case, "fio", Fio(case), 0.9))
    bulk = Case("cuda", "write", 16 * MIB)
    pages = Case("cuda", "write", 32 * KIB, batch=4096, buffers=4096)
    rows.append(speed(bulk, "cudaMemcpy", Probe("baseline", bulk), 0.95))
    rows.append(speed(pages, "cudaMemcpyAsync", Probe("baseline", pages), 5))
    return rows


def burden_rows() -> list[Row]:
    small, medium = Case("tcp", "write", 4 * KIB), Case("tcp", "write", 64 * KIB)
    idle = Probe("idle", medium, 100)
    proxied = (small, medium, Case("shm", "write", 64 * KIB))
    return [
        *(cost(f"proxy-{case.name}", "no-proxy", Probe("proxy", case), 1.03) for case in proxied),
        cost(f"proxy-env-{medium.name}", "no-proxy", Probe("fault-env", medium), 1.03),
        cost("registrations-100000", "one", Probe("registrations", small, 100_000), 1.5),
        cost("peers-1000", "one", Probe("peers", small, 1000), 1.5),
        # Most of what this adds is the cold caches of 1,000 targets that share the machine.
        cost("peers-1000-in-turn", "one", Probe("peers-in-turn", small, 1000), None),
        budget("idle-cpu", "1-percent", Figure(idle, "cpu_share"), 0.01, "% of a core", 100),
        budget("idle-memory", "256KiB", Figure(idle, "bytes_per_peer"), 256 * KIB, "KiB", 1 / KIB),
    ]


ROWS = tcp_rows() + shm_rows() + device_rows() + burden_rows()

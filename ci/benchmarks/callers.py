"""Sources that drive an engine through one of the interfaces that applications call."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from programs import LOOPBACK, MeasurementSkipped, output_of
from sources import BenchCase, MetricSource, MetricValues, Probe, RunContext, newest_ucx


def library_at(path: Path) -> Path:
    if not path.is_file():
        raise MeasurementSkipped(f"there is no {path}")
    return path.resolve()


@dataclass(frozen=True)
class Caller(MetricSource):
    """Runs a probe of harness/bench/callers on "cpp", "python" or "c", or on two in alternation.

    The transport "rdma" is the null device.
    """

    probe: str
    case: BenchCase
    count: int = 1
    interfaces: tuple[str, ...] = ("c",)

    def c_library(self, context: RunContext) -> Path:
        return library_at(context.build / "lib/libtransfer_engine.so")

    def environment(self) -> dict[str, str]:
        return {}

    def read(self, context: RunContext) -> MetricValues:
        argv = Probe(self.probe, self.case, self.count).argv(context)
        argv += [self.c_library(context) if each == "c" else each for each in self.interfaces]
        env = self.environment()
        if self.case.transport == "rdma":
            # The loader splits this variable at spaces and colons, so it names no folder.
            folder = library_at(context.build / "tests/libnull_verbs.so").parent
            search = [str(folder), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
            env |= {"LD_PRELOAD": "libnull_verbs.so", "LD_LIBRARY_PATH": ":".join(search)}
        return dict(json.loads(output_of(argv, context.timeout, env)))


@dataclass(frozen=True)
class UcxAdapter(Caller):
    """Runs the same probe on the adapter of adapters/ucx, over the newest UCX."""

    needs_ucx = True

    def version(self) -> str:
        return f"UCX {newest_ucx()[0]}"

    def c_library(self, context: RunContext) -> Path:
        context.require_netns()
        return library_at(context.build / "lib/moonquake/libucx_adapter.so")

    def environment(self) -> dict[str, str]:
        env = {"UCX_NET_DEVICES": "lo", "LD_LIBRARY_PATH": str(newest_ucx()[1].parents[1] / "lib")}
        if self.case.transport == "shm":
            # The adapter asks for peer error handling, which shared memory offers only on request.
            env |= {"UCX_TLS": "sm", "UCX_MM_ERROR_HANDLING": "y"}
        return env


@dataclass(frozen=True)
class Mooncake(Caller):
    """Runs the same probe on the library that MOONQUAKE_TEST_MOONCAKE names."""

    def c_library(self, context: RunContext) -> Path:
        if not os.environ.get("MOONQUAKE_TEST_MOONCAKE"):
            raise MeasurementSkipped("MOONQUAKE_TEST_MOONCAKE names no library")
        context.require_netns()
        return library_at(Path(os.environ["MOONQUAKE_TEST_MOONCAKE"]))

    def environment(self) -> dict[str, str]:
        # Its workers spin. A second one would add that CPU time, and on two cores it would keep
        # the caller waiting for whole time slices.
        workers = {"MC_WORKERS_PER_CTX": os.environ.get("MC_WORKERS_PER_CTX", "1")}
        return workers | {"MC_TCP_BIND_ADDRESS": LOOPBACK, "MC_LOG_LEVEL": "WARNING"}

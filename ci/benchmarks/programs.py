"""Runs other programs. Each has a timeout, and none outlives its measurement."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

LOOPBACK = "127.0.0.1"
EXIT_SKIPPED = 3
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

Argv = Sequence[object]


class MeasurementSkipped(Exception):
    """The row cannot be measured on this machine."""


class MeasurementFailed(Exception):
    """The row should be measurable on this machine, but the measurement failed."""


def last_line(text: str) -> str:
    return (text.strip().splitlines() or ["it printed nothing"])[-1]


@contextlib.contextmanager
def stop_signals_deferred() -> Iterator[None]:
    """Handles the signals at the end of the block. A child would inherit a signal mask."""
    caught = []
    handlers = {each: signal.signal(each, lambda n, _: caught.append(n)) for each in STOP_SIGNALS}
    try:
        yield
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
        for number in caught:
            signal.raise_signal(number)


def kill_group(process: "subprocess.Popen[str]") -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def running_process(
    argv: Argv, env: Mapping[str, str] | None, stdout: int, stderr: int
) -> Iterator["subprocess.Popen[str]"]:
    with contextlib.ExitStack() as cleanup:
        # A handler that raised before the cleanup was registered would leave the child running.
        with stop_signals_deferred():
            try:
                process = subprocess.Popen(
                    [str(arg) for arg in argv],
                    env={**os.environ, **(env or {})},
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    text=True,
                    errors="replace",
                    start_new_session=True,
                )
            except FileNotFoundError:
                raise MeasurementSkipped(f"{argv[0]} is not installed") from None
            cleanup.enter_context(process)
            cleanup.callback(kill_group, process)
        yield process


def output_of(argv: Argv, timeout: float = 60, env: Mapping[str, str] | None = None) -> str:
    name = Path(str(argv[0])).name
    with running_process(argv, env, subprocess.PIPE, subprocess.PIPE) as process:
        try:
            out, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise MeasurementFailed(f"{name} did not end in {timeout:.0f} s") from None
    if process.returncode == EXIT_SKIPPED and "SKIPPED: " in errors:
        raise MeasurementSkipped(last_line(errors.partition("SKIPPED: ")[2]))
    if process.returncode != 0:
        raise MeasurementFailed(
            f"{name} gave status {process.returncode}: {last_line(errors or out)}"
        )
    return out


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    """Asks the kernel, since these servers would take a test connection for their only client."""
    tables = Path("/proc/net").glob("tcp*")
    rows = (line.split() for line in "".join(map(Path.read_text, tables)).splitlines())
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


@contextlib.contextmanager
def running_server(argv: Argv, env: Mapping[str, str] | None = None) -> Iterator[int]:
    """Starts a server with `-p PORT`, and yields the port once the server listens."""
    port = free_port()
    deadline = time.monotonic() + 30
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        with running_process([*argv, "-p", port], env, log.fileno(), log.fileno()) as process:
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise MeasurementFailed(f"{argv[0]} did not listen: {last_line(log.read())}")
                time.sleep(0.01)
            yield port


def exec_in_network_namespace(argv: Argv) -> None:
    """Replaces this process with `argv`, in a network namespace that has only loopback.

    It returns if the machine refuses one.
    """
    in_netns = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() != 0 else []), "sh", "-c"]
    script = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"'
    with contextlib.suppress(MeasurementSkipped, MeasurementFailed):
        output_of([*in_netns, script, "sh", "true"])
        os.execvp("unshare", [*in_netns, script, "sh", *map(str, argv)])

"""Running other programs: each is bounded in time, and none outlives its measurement."""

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

Words = Sequence[object]


class Skip(Exception):
    """It cannot be measured on this machine."""


class Failure(Exception):
    """It should have been measurable, and was not."""


def last_line(text: str) -> str:
    return (text.strip().splitlines() or ["it printed nothing"])[-1]


@contextlib.contextmanager
def started(
    words: Words, env: Mapping[str, str] | None, stdout: int, stderr: int
) -> Iterator["subprocess.Popen[str]"]:
    try:
        process = subprocess.Popen(
            [str(word) for word in words],
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            text=True,
            errors="replace",
            start_new_session=True,
        )
    except FileNotFoundError:
        raise Skip(f"{words[0]} is not installed") from None
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def output_of(words: Words, limit: float = 60, env: Mapping[str, str] | None = None) -> str:
    name = Path(str(words[0])).name
    with started(words, env, subprocess.PIPE, subprocess.PIPE) as process:
        try:
            out, errors = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            raise Failure(f"{name} did not end in {limit:.0f} s") from None
    if process.returncode == EXIT_SKIPPED and "SKIPPED: " in errors:
        raise Skip(last_line(errors.partition("SKIPPED: ")[2]))
    if process.returncode != 0:
        raise Failure(f"{name} gave status {process.returncode}: {last_line(errors or out)}")
    return out


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def listens(port: int) -> bool:
    """Asks the kernel, since these servers would take a trial connection for their one client."""
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


@contextlib.contextmanager
def server(words: Words, env: Mapping[str, str] | None = None) -> Iterator[int]:
    """Runs it with `-p PORT`, and gives the port once it listens."""
    port = free_port()
    deadline = time.monotonic() + 30
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        with started([*words, "-p", port], env, log.fileno(), log.fileno()) as process:
            while not listens(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise Failure(f"{words[0]} did not listen: {last_line(log.read())}")
                time.sleep(0.01)
            yield port


PAIR = f"""
"$@" >/dev/null &
trap 'kill $! 2>/dev/null' EXIT
until grep -q ' 0A ' /proc/net/tcp /proc/net/tcp6; do kill -0 $! || exit; sleep 0.01; done
"$@" {LOOPBACK} && wait $!
"""


def output_of_pair(words: Words, limit: float) -> str:
    """For a server that listens on every address, and is its own client when it is given one.

    The two run in a network namespace that has only loopback.
    """
    alone = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() != 0 else []), "sh", "-c"]
    loopback = "PATH=$PATH:/usr/sbin:/sbin ip link set lo up"
    try:
        output_of([*alone, loopback])
    except Failure as failure:
        raise Skip(f"it needs a network namespace, and {failure}") from None
    return output_of([*alone, loopback + PAIR, "sh", *words], limit)

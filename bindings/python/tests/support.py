"""What the Python tests share. Run as a program, it is a peer with one registered buffer."""

import contextlib
import ctypes
import hashlib
import logging
import os
import signal
import subprocess
import sys
import time

from moonquake.engine import TransferEngine
from moonquake.testing import Faults

BUFFER_BYTES = 4 << 20


class End:
    """An engine, started as vLLM and SGLang start one, with one registered buffer."""

    def __init__(self, name="127.0.0.1", protocol="tcp", metadata="P2PHANDSHAKE"):
        self.memory = (ctypes.c_char * BUFFER_BYTES)()
        self.address = ctypes.addressof(self.memory)
        self.engine = TransferEngine()
        assert self.engine.initialize(name, metadata, protocol, "") == 0, self.engine.last_error()
        assert self.engine.register_memory(self.address, BUFFER_BYTES) == 0
        self.name = f"127.0.0.1:{self.engine.get_rpc_port()}"

    def __del__(self):
        self.engine.close()


class Peer:
    """An End in another process, which tells the digest of a part of its buffer when asked."""

    def __init__(self, test, name="127.0.0.1", fabric="", metadata="P2PHANDSHAKE"):
        self.process = subprocess.Popen(
            [sys.executable, "-B", __file__, name, fabric, metadata],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        test.addCleanup(self.kill)
        self.name, address = self.process.stdout.readline().split()
        self.address = int(address)

    def holds(self, data, offset=0):
        print(offset, len(data), file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip() == hashlib.sha256(data).hexdigest()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def kill(self):
        with self.process:
            self.process.kill()


def eventually(holds):
    """The limit only keeps a failing test from hanging."""
    limit = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < limit, "it never happened"
        time.sleep(0.002)


def serve(name, fabric, metadata):
    with Faults(rails=2, fabric=fabric) if fabric else contextlib.nullcontext():
        end = End(name, "rdma" if fabric else "tcp", metadata)
    print(end.name, end.address, flush=True)
    for line in sys.stdin:
        offset, length = map(int, line.split())
        print(hashlib.sha256(end.memory[offset : offset + length]).hexdigest(), flush=True)


logging.getLogger("moonquake").addHandler(logging.NullHandler())

if __name__ == "__main__":
    serve(*sys.argv[1:])
else:
    # Those of whoever runs the tests. A peer has the test's.
    for variable in list(os.environ):
        if variable.startswith(("MOONQUAKE_SET_", "MOONQUAKE_CONFIG", "MC_")):
            del os.environ[variable]

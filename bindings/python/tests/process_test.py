"""The GIL, Ctrl-C, exit and fork, with calls that a frozen peer keeps waiting."""

import os
import signal
import subprocess
import sys
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from moonquake.testing import Faults
from support import BUFFER_BYTES, End, Peer, eventually

DAEMONS = """
import sys, threading, time
from support import End

class SlowToExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

def call_for_ever(call, peer, address):
    while True:
        call(peer, address)

def read(peer, address):
    end.engine.transfer_sync_read(peer, end.address, address, 4096)

def read_async(peer, address):
    batch = end.engine.batch_transfer_async_read(peer, [end.address], [address], [4096])
    end.engine.get_batch_transfer_status([batch])

def warm_up(peer, address):
    end.engine.warmup_efa_segment(peer)

end, other, slow = End(), End(), SlowToExit()
for call in [read, read, read, read_async, warm_up]:
    for target in [(other.name, other.address), (sys.argv[1], 4096)]:
        threading.Thread(target=call_for_ever, args=(call, *target), daemon=True).start()
time.sleep(0.2)
sys.exit(7)
"""

WRITER = """
import sys
from support import BUFFER_BYTES, End

end = End()
write = (sys.argv[1], [end.address] * 16, [int(sys.argv[2])] * 16, [BUFFER_BYTES] * 16)
assert end.engine.batch_transfer_sync_write(*write) == 0
print(flush=True)
while end.engine.batch_transfer_sync_write(*write) == 0:
    pass
"""


class Closing(unittest.TestCase):
    def test_it_fails_while_a_stopped_peer_may_still_write(self):
        # Without rseq, a copy by shared memory goes on when its process does.
        variables = {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "GLIBC_TUNABLES": "glibc.pthread.rseq=0",
        }
        for _ in range(20):
            with mock.patch.dict(os.environ, MOONQUAKE_SET_CONTROL_TIMEOUT="1s"):
                end = End()
            address = end.engine.allocate_managed_buffer(BUFFER_BYTES)
            with subprocess.Popen(
                [sys.executable, "-B", "-c", WRITER, end.name, str(address)],
                env={**os.environ, **variables},
                stdout=subprocess.PIPE,
            ) as writer:
                writer.stdout.readline()
                time.sleep(0.05)
                writer.send_signal(signal.SIGSTOP)
                os.waitid(os.P_PID, writer.pid, os.WSTOPPED)
                result = end.engine.close()
                writer.kill()
            if result != 0:  # Else it was stopped between two copies.
                break
        self.assertEqual(result, -1)
        self.assertIn("stopped in the middle of a copy", end.engine.last_error())
        self.assertEqual(end.engine.close(), 0)


class Process(unittest.TestCase):
    def setUp(self):
        # So a call that is not ended by what the test does hangs it.
        os.environ["MOONQUAKE_SET_TRANSFER_TIMEOUT"] = "1h"
        self.peer, self.end = Peer(self), End()
        self.assertEqual(self.read(), 0)

    def read(self):
        end, peer = self.end, self.peer
        return end.engine.transfer_sync_read(peer.name, end.address, peer.address, 4096)

    def start_read(self):
        end, peer = self.end, self.peer
        return end.engine.batch_transfer_async_read(peer.name, [end.address], [peer.address], [9])

    def calls_that_wait(self):
        engine, name = self.end.engine, self.peer.name
        return [
            self.read,
            lambda: engine.get_batch_transfer_status([self.start_read(), self.start_read()]),
            lambda: engine.send_probe(name),
            lambda: engine.get_first_buffer_address(name) or -1,
            lambda: engine.warmup_efa_segment(name),
        ]

    def test_other_threads_run_during_a_call_and_close_ends_it(self):
        self.peer.freeze()
        unwatched = self.start_read()
        with ThreadPoolExecutor(len(self.calls_that_wait())) as pool:
            results = [pool.submit(call) for call in self.calls_that_wait()]
            time.sleep(0.2)
            waiting = [not result.done() for result in results]
            self.assertEqual(self.end.engine.close(), 0)
        self.assertTrue(all(waiting), waiting)
        self.assertEqual({result.result() for result in results}, {-1})
        self.assertEqual(self.end.engine.transfer_check_status(unwatched), -1)
        self.assertIn("canceled", self.end.engine.last_error())

    def test_ctrl_c_ends_a_call_and_its_use_of_the_buffer(self):
        self.peer.freeze()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for call in self.calls_that_wait():
            with self.assertRaises(KeyboardInterrupt):
                threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
                call()
        self.end.memory[:4] = b"mine"
        self.peer.process.send_signal(signal.SIGCONT)
        self.assertEqual(self.end.engine.send_probe(self.peer.name), 0)
        self.assertEqual(self.end.memory[:4], b"mine")
        self.assertEqual(self.read(), 0)

    def test_the_interpreter_exits_with_threads_in_calls(self):
        self.peer.freeze()
        result = subprocess.run(
            [sys.executable, "-B", "-c", DAEMONS, self.peer.name],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            cwd=Path(__file__).parent,
            capture_output=True,
        )
        self.assertEqual(result.returncode, 7, result.stderr)

    def test_a_forked_child_is_refused_and_starts_its_own(self):
        batch = self.start_read()
        with Faults(rails=1, fabric=f"fork-{os.getpid()}") as faults:
            child = os.fork()
            if child == 0:
                try:
                    self.assertEqual({call() for call in self.calls_that_wait()}, {-1})
                    self.assertEqual(self.end.engine.transfer_check_status(batch), -1)
                    self.assertEqual(self.end.engine.allocate_managed_buffer(1), 0)
                    self.assertIn("belongs to the parent", self.end.engine.last_error())
                    self.assertRaises(RuntimeError, faults.counters)
                    del faults._native
                    self.end = End()
                    os._exit(self.read())
                finally:
                    os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(self.end.engine.get_batch_transfer_status([batch]), 0)
        self.assertEqual(self.read(), 0)

    def test_a_dropped_engine_leaves_no_thread_or_descriptor(self):
        def held():
            return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd")]

        before = held()
        end = End()
        self.assertEqual(end.engine.send_probe(self.peer.name), 0)
        self.assertGreater(held(), before)
        del end
        eventually(lambda: all(now <= then for now, then in zip(held(), before)))


if __name__ == "__main__":
    unittest.main()

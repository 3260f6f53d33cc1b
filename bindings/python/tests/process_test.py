"""The GIL, Ctrl-C, exit and fork, with calls that a frozen peer keeps waiting."""

import os
import signal
import subprocess
import sys
import threading
import time
import unittest
from pathlib import Path

from moonquake.testing import Faults
from support import End, Peer, eventually

DAEMONS = """
import sys, threading, time
from support import End

class SlowToExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

def call_for_ever(peer, address):
    while True:
        end.engine.transfer_sync_read(peer, end.address, address, 4096)

end, other, slow = End(), End(), SlowToExit()
for target in [(other.name, other.address), (sys.argv[1], 4096)] * 3:
    threading.Thread(target=call_for_ever, args=target, daemon=True).start()
time.sleep(0.2)
sys.exit(7)
"""


class Process(unittest.TestCase):
    def setUp(self):
        # So a call that is not ended by what the test does hangs it.
        os.environ["MOONQUAKE_SET_TRANSFER_TIMEOUT"] = "1h"
        self.peer, self.end = Peer(self), End()
        self.assertEqual(self.read(), 0)

    def read(self):
        end, peer = self.end, self.peer
        return end.engine.transfer_sync_read(peer.name, end.address, peer.address, 4096)

    def test_other_threads_run_during_a_call_and_close_ends_it(self):
        self.peer.freeze()
        results = []
        thread = threading.Thread(target=lambda: results.append(self.read()))
        thread.start()
        time.sleep(0.2)
        self.assertEqual(results, [])
        self.end.engine.close()
        thread.join()
        self.assertEqual(results, [-1])

    def test_ctrl_c_ends_a_call_and_its_use_of_the_buffer(self):
        self.peer.freeze()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for call in [self.read, lambda: self.end.engine.send_probe(self.peer.name)]:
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
        with Faults(rails=1, fabric=f"fork-{os.getpid()}") as faults:
            child = os.fork()
            if child == 0:
                try:
                    self.assertEqual(self.read(), -1)
                    self.assertIn("belongs to the parent", self.end.engine.last_error())
                    self.assertRaises(RuntimeError, faults.counters)
                    del faults._native
                    self.end = End()
                    os._exit(self.read())
                finally:
                    os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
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

import os
import random
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

from moonquake.testing import Faults
from support import End, Peer, eventually

THREADS = 10
PIECES = 4
PIECE_BYTES = 32 << 10
SHARE_BYTES = PIECES * PIECE_BYTES


class Traffic:
    """Each thread writes new bytes to its own share of the peer, reads them back and compares."""

    def __init__(self, end, peer):
        self.end, self.peer = end, peer
        self.rounds = [0] * THREADS
        self.last = [b""] * THREADS
        self.stopping = threading.Event()
        self.pool = ThreadPoolExecutor(THREADS)

    def __enter__(self):
        self.threads = [self.pool.submit(self.run, thread) for thread in range(THREADS)]
        return self

    def __exit__(self, *exception):
        self.stopping.set()
        self.pool.shutdown()
        for thread in self.threads:
            thread.result()
        assert self.peer.holds(b"".join(self.last))

    def run(self, thread):
        engine, start = self.end.engine, thread * SHARE_BYTES
        offsets = range(start, start + SHARE_BYTES, PIECE_BYTES)
        batch = (
            self.peer.name,
            [self.end.address + offset for offset in offsets],
            [self.peer.address + offset for offset in offsets],
            [PIECE_BYTES] * PIECES,
        )
        share = slice(start, start + SHARE_BYTES)
        while not self.stopping.is_set():
            self.last[thread] = self.end.memory[share] = random.randbytes(SHARE_BYTES)
            assert engine.batch_transfer_sync_write(*batch) == 0, engine.last_error()
            self.end.memory[share] = bytes(SHARE_BYTES)
            assert engine.batch_transfer_sync_read(*batch) == 0, engine.last_error()
            assert self.end.memory[share] == self.last[thread]
            self.rounds[thread] += 1

    def until(self, holds):
        """Gives up early if a thread has failed, which `__exit__` then reports."""
        eventually(lambda: holds() or any(thread.done() for thread in self.threads))

    def until_each_thread_has_gone_round(self):
        before = list(self.rounds)
        self.until(lambda: all(now >= then + 2 for now, then in zip(self.rounds, before)))


class TenThreads(unittest.TestCase):
    def setUp(self):
        os.environ["MOONQUAKE_SET_TRANSFER_TIMEOUT"] = "60s"

    def test_see_no_failure_while_a_rail_flaps_and_reach_a_restarted_peer(self):
        # Without TCP, only the other rail can save them.
        os.environ["MOONQUAKE_SET_TRANSPORTS_TCP_ENABLE"] = "false"
        self.addCleanup(os.environ.pop, "MOONQUAKE_SET_TRANSPORTS_TCP_ENABLE")
        fabric = f"flap-{os.getpid()}"
        with Faults(rails=2, fabric=fabric) as faults:
            end = End(protocol="rdma")
        peer = Peer(self, fabric=fabric)

        with Traffic(end, peer) as traffic:
            for flap in range(4):
                # A rail that goes down with none of their work on it proves nothing.
                before = faults.counters().rail_failovers
                for _ in range(100):
                    traffic.until(lambda: faults.counters().rails_up >= 2)
                    traffic.until_each_thread_has_gone_round()
                    faults.set_rail(0, up=False, silent=flap % 2 == 1)
                    traffic.until_each_thread_has_gone_round()
                    faults.set_rail(0, up=True)
                    if faults.counters().rail_failovers > before:
                        break
        counters = faults.counters()
        print(counters, "in", sum(traffic.rounds), "rounds")
        self.assertGreaterEqual(counters.rail_faults, 4)
        self.assertGreaterEqual(counters.rail_failovers, 4)
        self.assertEqual(counters.rdma_bytes, 2 * SHARE_BYTES * sum(traffic.rounds))

        peer.kill()
        successor = Peer(self, peer.name, fabric)
        with Traffic(end, successor) as traffic:
            traffic.until_each_thread_has_gone_round()
        # Its buffer is at another address, so the calls found it with no probe.
        moved = faults.counters().rdma_bytes - counters.rdma_bytes
        self.assertEqual(moved, 2 * SHARE_BYTES * sum(traffic.rounds))

    def test_see_no_failure_while_their_only_transport_misbehaves(self):
        with Faults() as faults:
            end = End()
        faults.set_policy("tcp", submit_fail_rate=0.2, status_corrupt_rate=0.2)
        with Traffic(end, Peer(self)) as traffic:
            traffic.until(lambda: faults.counters().failed_attempts >= 100)
            traffic.until_each_thread_has_gone_round()


class Switches(unittest.TestCase):
    def test_only_engines_started_in_the_block_have_faults(self):
        with Faults() as faults:
            faults.set_policy("tcp", submit_fail_rate=1)
        end, other = End(), End()
        self.assertEqual(
            end.engine.transfer_sync_read(other.name, end.address, other.address, 1), 0
        )
        self.assertEqual(faults.counters().tcp_bytes, 0)

    def test_a_wrong_argument_raises(self):
        faults = Faults(rails=1, fabric=f"wrong-{os.getpid()}")
        for call in [
            lambda: Faults(rails=-1),
            lambda: Faults(rails=17),
            lambda: Faults(rails=1, fabric="x" * 41),
            lambda: faults.set_rail(1, up=False),
            lambda: faults.set_policy("rmda"),
            lambda: faults.set_policy("tcp", submit_fail_rate=float("nan")),
        ]:
            self.assertRaises(ValueError, call)


if __name__ == "__main__":
    unittest.main()

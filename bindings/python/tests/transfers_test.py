"""Batch ids, notifications, timeouts, hints, and the calls about a peer."""

import math
import os
import random
import signal
import threading
import time
import unittest
from unittest import mock

from moonquake import TransferEngine, TransferNotify, TransferOpcode
from moonquake.testing import Faults
from support import BUFFER_BYTES, End, Peer, eventually

Read, Write = TransferOpcode.Read, TransferOpcode.Write


def pieces(end, peer, start=0, stop=BUFFER_BYTES):
    offsets = range(start, stop, 8192)
    return (
        peer.name,
        [end.address + offset for offset in offsets],
        [peer.address + offset for offset in offsets],
        [8192] * len(offsets),
    )


def outcome(engine, batch):
    codes = []
    eventually(lambda: codes.append(engine.transfer_check_status(batch)) or codes[-1] != 0)
    return codes[-1]


class Case(unittest.TestCase):
    def setUp(self):
        # So a call that is not ended by what the test does hangs it.
        self.patch(mock.patch.dict(os.environ, MOONQUAKE_SET_TRANSFER_TIMEOUT="1h"))
        self.end = End()
        self.engine = self.end.engine

    def patch(self, patcher):
        patcher.start()
        self.addCleanup(patcher.stop)

    def fails(self, result, expected, cause):
        self.assertEqual(result, expected, cause)
        self.assertIn(cause, self.engine.last_error())


class BatchIds(Case):
    def test_each_form_moves_checked_data(self):
        end, engine, peer, half = self.end, self.engine, Peer(self), BUFFER_BYTES // 2
        data = end.memory[:] = random.randbytes(BUFFER_BYTES)
        batches = [
            engine.batch_transfer_async_write(*pieces(end, peer, stop=half)),
            engine.batch_transfer_async(*pieces(end, peer, start=half), Write),
        ]
        self.assertEqual(engine.get_batch_transfer_status(batches + batches), 0)
        self.assertTrue(peer.holds(data))

        end.memory[:] = bytes(BUFFER_BYTES)
        batches = [
            engine.batch_transfer_async_read(*pieces(end, peer, stop=half)),
            engine.batch_transfer_async(*pieces(end, peer, start=half), Read),
            engine.batch_transfer_async_read(peer.name, [], [], []),
        ]
        self.assertEqual([outcome(engine, batch) for batch in batches], [1, 1, 1])
        self.assertTrue(end.memory[:] == data)
        self.fails(engine.transfer_check_status(batches[0]), -1, "is unknown")

        end.memory[:4] = b"mine"
        batch = engine.transfer_submit_write(peer.name, end.address, peer.address, 4)
        eventually(lambda: peer.holds(b"mine"))  # With no poll.
        self.assertEqual(outcome(engine, batch), 1)

    def test_a_failure_is_reported_only_when_every_batch_has_ended(self):
        end, engine, peer, other = self.end, self.engine, Peer(self), End()
        for wrong in [lambda: engine.transfer_submit_write(other.name, end.address, 8, 1), str]:
            end.memory[:4] = b"mine"
            peer.freeze()
            batches = [wrong(), engine.batch_transfer_async_read(*pieces(end, peer))]
            self.assertEqual(engine.transfer_check_status(batches[1]), 0)
            threading.Timer(0.3, peer.process.send_signal, [signal.SIGCONT]).start()
            self.assertEqual(engine.get_batch_transfer_status(batches), -1)
            self.assertEqual(end.memory[:4], bytes(4))
            self.fails(engine.transfer_check_status(batches[1]), -1, "is unknown")

    def test_a_wrong_id_does_not_reach_a_call_that_blocks(self):
        peer, results = Peer(self), []
        peer.freeze()
        call = self.engine.batch_transfer_sync_read
        thread = threading.Thread(target=lambda: results.append(call(*pieces(self.end, peer))))
        thread.start()
        time.sleep(0.2)
        codes = {self.engine.transfer_check_status(batch) for batch in range(10)}
        peer.process.send_signal(signal.SIGCONT)
        thread.join()
        self.assertEqual((codes, results), ({-1}, [0]))

    def test_a_refused_submission_gives_0(self):
        other, submit = End(), self.engine.transfer_submit_write
        self.fails(submit(other.name, other.address, other.address, 1), 0, "not registered")
        self.fails(submit(other.name, None, other.address, 1), 0, "wrong type")
        self.assertEqual(TransferEngine().transfer_submit_write(other.name, 8, 8, 1), 0)


class Notifications(Case):
    def test_one_follows_its_data_and_only_a_success(self):
        end, engine, other = self.end, self.engine, End()
        data = end.memory[:] = random.randbytes(BUFFER_BYTES)
        first, second = TransferNotify("a", "é\0"), TransferNotify(name="b", msg=b"\xff")
        self.assertEqual(engine.batch_transfer_sync(*pieces(end, other), Write, first), 0)
        self.assertTrue(other.memory[:] == data)

        other.memory[:5] = b"yours"
        read = (other.name, end.address, other.address, 5, Read)
        self.assertEqual(engine.transfer_sync(*read, notify=second), 0)
        self.assertEqual(end.memory[:5], b"yours")
        self.assertEqual(engine.transfer_sync(*read), 0)
        self.fails(engine.transfer_sync(other.name, end.address, 8, 1, Write, first), -1, "range")
        self.fails(engine.transfer_sync(*read, "text"), -1, "wrong type")
        self.fails(engine.transfer_sync(*read[:4], 2, first), -1, "opcode")
        self.assertEqual(other.engine.get_notifies(), [first, TransferNotify("b", "\udcff")])
        self.assertEqual(other.engine.get_notifies(), [])


class Timeouts(Case):
    def test_each_call_gives_up_at_its_own(self):
        end, engine, peer = self.end, self.engine, Peer(self)
        one, many = (peer.name, end.address, peer.address, 4), pieces(end, peer, stop=1)
        self.assertEqual(engine.transfer_sync_read(*one, timeout=math.inf), 0)
        peer.freeze()
        for call, *arguments in [
            (engine.transfer_sync_read, *one),
            (engine.transfer_sync_write, *one),
            (engine.transfer_sync, *one, Read, TransferNotify()),
            (engine.batch_transfer_sync_read, *many),
            (engine.batch_transfer_sync_write, *many),
            (engine.batch_transfer_sync, *many, Read),
            (engine.send_probe, peer.name),
        ]:
            began = time.monotonic()
            self.fails(call(*arguments, timeout=0.1), -1, "timeout")
            self.assertGreaterEqual(time.monotonic() - began, 0.1)
        for call, *arguments in [
            (engine.transfer_submit_write, *one),
            (engine.batch_transfer_async_read, *many),
            (engine.batch_transfer_async_write, *many),
            (engine.batch_transfer_async, *many, Read),
        ]:
            self.fails(outcome(engine, call(*arguments, timeout=0.1)), -2, "timeout")

        end.memory[:4] = b"mine"
        peer.process.send_signal(signal.SIGCONT)
        self.assertEqual(engine.send_probe(peer.name), 0)
        self.assertEqual(end.memory[:4], b"mine")

    def test_one_may_be_longer_than_the_setting(self):
        peer = Peer(self)
        os.environ["MOONQUAKE_SET_TRANSFER_TIMEOUT"] = "50ms"
        end = End()
        for call, *arguments in [
            (end.engine.send_probe, peer.name),
            (end.engine.transfer_sync_read, peer.name, end.address, peer.address, 4),
        ]:
            peer.freeze()
            threading.Timer(0.4, peer.process.send_signal, [signal.SIGCONT]).start()
            self.assertEqual(call(*arguments, timeout=3600), 0, end.engine.last_error())

    def test_a_wrong_one_is_an_error(self):
        end, engine = self.end, self.engine
        for timeout in [0, -1, math.nan, "1"]:
            one = (end.name, end.address, end.address + 8, 1)
            self.fails(engine.transfer_sync_write(*one, timeout=timeout), -1, "seconds")
            self.fails(engine.send_probe(end.name, timeout=timeout), -1, "seconds")


class Transports(Case):
    def setUp(self):
        super().setUp()
        with Faults(rails=2, fabric=f"transports-{os.getpid()}") as self.faults:
            self.end, self.other = End(protocol="rdma"), End(protocol="rdma")
        self.engine = self.end.engine

    def test_a_hint_chooses_the_first_one(self):
        one = (self.other.name, self.end.address, self.other.address)
        self.assertEqual(self.engine.transfer_sync_write(*one, 1, "tcp"), 0)
        self.assertEqual(self.engine.transfer_sync_write(*one, 20, transport_hint="rdma"), 0)
        self.assertEqual(self.engine.transfer_sync_write(*one, 300, transport_hint="mnnvl"), 0)
        batch = self.engine.transfer_submit_write(*one, 4000, "tcp")
        self.assertEqual(self.engine.get_batch_transfer_status([batch]), 0)
        counters = self.faults.counters()
        self.assertEqual((counters.tcp_bytes, counters.rdma_bytes), (4001, 320))
        self.fails(self.engine.transfer_sync_write(*one, 1, "rmda"), -1, 'did you mean "rdma"')

    def test_warming_up_connects_the_rails(self):
        self.assertEqual(self.engine.send_probe(self.other.name), 0)
        self.assertEqual(self.faults.counters().rails_up, 0)
        self.assertEqual(self.engine.warmup_efa_segment(segment_name=self.other.name), 0)
        eventually(lambda: self.faults.counters().rails_up == 2)
        self.assertEqual(self.other.engine.close(), 0)
        self.assertEqual(self.engine.warmup_efa_segment(self.other.name), -1)


class Peers(Case):
    def test_the_first_buffer_is_the_oldest_registration(self):
        other, first = End(), self.engine.get_first_buffer_address
        self.assertEqual(first(other.name), other.address)
        self.assertEqual(first(self.end.name), self.end.address)
        self.assertEqual(other.engine.unregister_memory(other.address), 0)
        self.fails(first(other.name), 0, "has registered no memory")
        self.assertEqual(self.engine.warmup_efa_segment(other.name), 0)
        for offset in [4096, 0, 8192]:
            self.assertEqual(other.engine.register_memory(other.address + offset, 8), 0)
        self.assertEqual(first(other.name), other.address + 4096)

    def test_only_a_probe_gets_past_a_fence(self):
        end, engine, other = self.end, self.engine, End()
        write = (other.name, end.address, other.address, 4)
        self.assertEqual(engine.transfer_sync_write(*write), 0)
        self.assertEqual(other.engine.fence_peer(end.name), 0)
        end.memory[:4] = b"late"
        self.fails(engine.get_first_buffer_address(other.name), 0, "fenced")
        self.fails(engine.warmup_efa_segment(other.name), -1, "fenced")
        self.fails(engine.transfer_sync_write(*write), -1, "fenced")
        self.assertEqual(other.memory[:4], bytes(4))
        self.assertEqual(engine.send_probe(other.name), 0)
        self.assertEqual(engine.transfer_sync_write(*write), 0)
        self.assertEqual(engine.fence_peer(other.name), -1)  # It has never called this engine.
        self.fails(engine.fence_peer("no port"), -1, "not a segment name")

    def test_only_a_probe_gets_past_a_restart(self):
        end, engine, other = self.end, self.engine, End()
        write = (other.name, end.address, other.address, 4)
        self.assertEqual(engine.transfer_sync_write(*write), 0)
        other.engine.close()
        other.engine = TransferEngine()
        self.assertEqual(other.engine.initialize(other.name, "P2PHANDSHAKE", "tcp", ""), 0)
        self.assertEqual(other.engine.register_memory(other.address, BUFFER_BYTES), 0)
        end.memory[:4] = b"late"
        self.assertEqual(engine.get_first_buffer_address(other.name), other.address)
        self.fails(engine.warmup_efa_segment(other.name), -1, "stale")
        self.fails(engine.transfer_sync_write(*write), -1, "stale")
        self.assertEqual(other.memory[:4], bytes(4))
        self.assertEqual(engine.send_probe(other.name), 0)
        self.assertEqual(engine.transfer_sync_write(*write), 0)


if __name__ == "__main__":
    unittest.main()

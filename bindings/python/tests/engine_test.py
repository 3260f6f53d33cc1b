import logging
import os
import random
import resource
import tempfile
import threading
import unittest
from unittest import mock

from moonquake import TransferEngine
from support import BUFFER_BYTES, End, Peer


class TwoProcesses(unittest.TestCase):
    def test_moves_checked_data_with_each_call(self):
        peer, end = Peer(self), End()
        engine = end.engine
        self.assertEqual(engine.send_probe(peer.name), 0)

        data = end.memory[:] = random.randbytes(BUFFER_BYTES)
        self.assertEqual(engine.transfer_sync_write(peer.name, end.address, peer.address, 99), 0)
        self.assertTrue(peer.holds(data[:99] + bytes(1)))

        offsets = range(0, BUFFER_BYTES, 8192)
        batch = (
            [end.address + offset for offset in offsets],
            [peer.address + offset for offset in offsets],
            [8192] * len(offsets),
        )
        self.assertEqual(engine.batch_transfer_sync_write(peer.name, *batch), 0)
        self.assertTrue(peer.holds(data))

        end.memory[:] = bytes(BUFFER_BYTES)
        self.assertEqual(engine.transfer_sync_read(peer.name, end.address, peer.address + 1, 9), 0)
        self.assertEqual(end.memory[:10], data[1:10] + bytes(1))

        self.assertEqual(engine.unregister_memory(end.address), 0)
        self.assertEqual(engine.batch_transfer_sync_read(peer.name, *batch), -1)
        self.assertEqual(engine.batch_register_memory(batch[0], batch[2]), 0)
        self.assertEqual(engine.batch_transfer_sync_read(peer.name, *batch), 0)
        self.assertEqual(engine.batch_unregister_memory(batch[0]), 0)
        self.assertTrue(end.memory[:] == data)

    def test_says_why_a_peer_cannot_be_reached(self):
        peer, end = Peer(self), End()
        self.assertEqual(end.engine.transfer_sync_write(peer.name, end.address, 4096, 1), -1)
        self.assertIn("out_of_range", end.engine.last_error())
        peer.kill()
        with self.assertLogs("moonquake", logging.WARNING) as log:
            self.assertEqual(end.engine.send_probe(peer.name), -1)
        self.assertIn(f"peer_down: nothing listens at {peer.name}", end.engine.last_error())
        self.assertIn("peer_down", log.output[0])


class BadInput(unittest.TestCase):
    def check(self, engine, result, cause):
        self.assertEqual(result, -1, cause)
        self.assertIn(cause, engine.last_error())

    def test_a_wrong_start_can_be_put_right(self):
        engine, other = TransferEngine(), End()
        self.check(engine, engine.get_rpc_port(), "not been initialized")
        self.check(engine, engine.send_probe(other.name), "not been initialized")
        for *arguments, cause in [
            ("127.0.0.1", "P2PHANDSHAKE", "rmda", "", 'did you mean "rdma"'),
            ("127.0.0.1", "P2P", "tcp", "", "P2PHANDSHAKE"),
            ("127.0.0.1:x", "P2PHANDSHAKE", "tcp", "", "rpc_server_port"),
            ("0.0.0.0", "P2PHANDSHAKE", "tcp", "", "the address that peers reach"),
            ("127.0.0.1\0", "P2PHANDSHAKE", "tcp", "", r'"127.0.0.1\x00" cannot name'),
            (other.name, "P2PHANDSHAKE", "tcp", "", "in use"),
            ("127.0.0.1", "P2PHANDSHAKE", "tcp", None, "wrong type"),
        ]:
            self.check(engine, engine.initialize(*arguments), cause)
        self.assertEqual(engine.initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", ""), 0)
        self.check(engine, engine.initialize("127.0.0.1", "", "", ""), "already")
        engine.close()
        self.check(engine, engine.send_probe(other.name), "shut down")

    def test_a_start_with_no_descriptor_left_is_an_error(self):
        engine, limits = TransferEngine(), resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            result = engine.initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", "")
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        self.check(engine, result, "Too many open files")

    def test_a_wrong_argument_is_an_error(self):
        end, other = End(), End()
        engine, here, there = end.engine, end.address, other.address
        write, batch = engine.transfer_sync_write, engine.batch_transfer_sync_write
        for call, *arguments, cause in [
            (engine.register_memory, 0, 1, "null"),
            (engine.register_memory, 4096, 1, "cannot write to"),
            (engine.register_memory, there, 1 << 46, "cannot write to"),
            (engine.register_memory, there, -1, "wrong type"),
            (engine.register_memory, 1 << 64, 1, "wrong type"),
            (engine.batch_register_memory, [there], [], "1 addresses and 0 lengths"),
            (engine.unregister_memory, there, "not registered"),
            (engine.batch_unregister_memory, None, "wrong type"),
            (engine.send_probe, "no port", "not a segment name"),
            (engine.send_probe, b"\xff\x00:1", "not a segment name"),
            (engine.send_probe, "\ud800", "wrong type"),
            (write, other.name, there, there, 1, "not registered"),
            (write, other.name, here + 1, there, BUFFER_BYTES, "run past the end"),
            (write, other.name, here, there + 1, BUFFER_BYTES, "run past the end"),
            (write, other.name, here, there, 1.5, "wrong type"),
            (batch, other.name, [here], [there, there], [1], "2 addresses and 1 lengths"),
            (batch, other.name, here, there, 1, "wrong type"),
        ]:
            with self.subTest(cause):
                self.check(engine, call(*arguments), cause)
        self.assertEqual(batch(other.name, [], [], []), 0)
        self.assertEqual(batch(other.name, (here,), range(there, there + 1), [1]), 0)

    def test_each_thread_has_its_own_last_error(self):
        engine, seen = TransferEngine(), []
        engine.get_rpc_port()
        thread = threading.Thread(target=lambda: seen.append(engine.last_error()))
        thread.start()
        thread.join()
        self.assertEqual(seen, [""])
        self.assertNotEqual(engine.last_error(), "")

    def test_a_mistake_in_the_configuration_file_is_named(self):
        engine = TransferEngine()
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            print("log_level: info\ntransfer_timout: 1s", file=file, flush=True)
            with mock.patch.dict(os.environ, MOONQUAKE_CONFIG=file.name):
                result = engine.initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", "")
        self.check(engine, result, f'{file.name}:2:1: unknown setting "transfer_timout"; did you')


if __name__ == "__main__":
    unittest.main()

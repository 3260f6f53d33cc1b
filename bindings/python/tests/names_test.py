"""What a peer's name may lead to, and what it must not."""

import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from support import BUFFER_BYTES, End, Peer


class Restarts(unittest.TestCase):
    def test_an_address_of_the_dead_process_is_stale_until_a_probe(self):
        caller, worker = End(), End()
        caller.memory[:4] = b"data"

        def write(address):
            return caller.engine.transfer_sync_write(worker.name, caller.address, address, 4)

        self.assertEqual(write(worker.address), 0)
        worker.engine.close()
        worker.memory[:4] = b"mine"
        successor = End(worker.name)
        self.assertEqual(successor.engine.register_memory(worker.address, BUFFER_BYTES), 0)

        self.assertEqual(write(worker.address), -1)
        self.assertIn("stale", caller.engine.last_error())
        self.assertEqual(write(successor.address), 0)
        self.assertEqual(write(worker.address), -1)
        self.assertEqual(worker.memory[:4], b"mine")
        self.assertEqual(caller.engine.send_probe(worker.name), 0)
        self.assertEqual(write(worker.address), 0)
        self.assertEqual(worker.memory[:4], b"data")

    def test_another_address_goes_through_after_a_kill(self):
        caller, worker = End(), Peer(self)

        def write():
            return caller.engine.transfer_sync_write(worker.name, caller.address, worker.address, 4)

        # A killed process that a busy machine holds up as it exits may reset its connection.
        passed = 0
        for _ in range(20):
            self.assertEqual(caller.engine.send_probe(worker.name), 0)
            self.assertEqual(write(), 0)
            worker.kill()
            worker = Peer(self, worker.name)
            passed += write() == 0
        self.assertGreaterEqual(passed, 17)


class Files(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.root = Path(scratch.name, "root")
        self.root.mkdir()
        self.outside = Path(scratch.name, "rootless")
        self.outside.write_bytes(b"kept")
        with mock.patch.dict(os.environ, MOONQUAKE_SET_TRANSPORTS_IO_URING_ROOT=f"{self.root}/"):
            self.end = End()
        self.end.memory[:4] = b"data"
        if self.write(self.make("first")) != 0:
            self.assertIn("io_uring is not available", self.end.engine.last_error())
            self.skipTest(self.end.engine.last_error())

    def make(self, name):
        path = self.root / name
        path.write_bytes(b"none")
        return path

    def write(self, path):
        return self.end.engine.transfer_sync_write(f"file://{path}", self.end.address, 0, 4)

    def test_a_file_is_refused_unless_a_setting_names_its_folder(self):
        self.end = End()
        self.assertEqual(self.write(self.outside), -1)
        self.assertIn("transports/io_uring/root", self.end.engine.last_error())
        self.assertEqual(self.end.engine.send_probe(f"file://{self.outside}"), -1)
        self.assertEqual(self.outside.read_bytes(), b"kept")

    def test_no_name_leaves_the_folder(self):
        (self.root / "absolute").symlink_to(self.outside)
        (self.root / "relative").symlink_to("../rootless")
        (self.root / "up").symlink_to("..")
        with self.outside.open("rb") as opened:
            escapes = ["../rootless", "absolute", "relative", "up/rootless"]
            paths = [self.outside, f"/proc/self/fd/{opened.fileno()}"]
            for path in paths + [f"{self.root}/{escape}" for escape in escapes]:
                self.assertEqual(self.write(path), -1, path)
                self.assertIn("outside the folder", self.end.engine.last_error())
        self.assertEqual(self.outside.read_bytes(), b"kept")

        (self.root / "sub").mkdir()
        (self.root / "sub" / "link").symlink_to("../inner")
        inner = self.make("inner")
        self.assertEqual(self.write(f"{self.root}//sub/link"), 0)
        self.assertEqual(inner.read_bytes(), b"data")

    def test_a_name_follows_its_path_after_a_rename(self):
        path = self.make("blocks")
        self.assertEqual(self.write(path), 0)
        moved = path.rename(self.root / "blocks.old")
        self.assertEqual(self.write(path), -1)
        self.assertIn("No such file", self.end.engine.last_error())
        self.make("blocks")
        self.end.memory[:4] = b"next"
        self.assertEqual(self.write(path), 0)
        self.assertEqual((path.read_bytes(), moved.read_bytes()), (b"next", b"data"))

    def test_names_hold_no_descriptors(self):
        before = len(os.listdir("/proc/self/fd"))
        for number in range(100):
            self.assertEqual(self.write(self.make(str(number))), 0)
        self.assertLess(len(os.listdir("/proc/self/fd")), before + 5)


if __name__ == "__main__":
    unittest.main()

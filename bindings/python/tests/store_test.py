"""Peers by the names that a real Redis holds."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from moonquake import TransferEngine
from support import End, Peer, eventually

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "moonquake/stores"
REDIS = shutil.which("redis-server") or shutil.which("redis-server", path=CACHE)
SETTINGS = {
    "MOONQUAKE_SET_RPC_SERVER_HOSTNAME": "127.0.0.1",
    "MOONQUAKE_SET_TRANSFER_TIMEOUT": "60s",
    "MOONQUAKE_SET_AUTH_TOKEN": "a token that only this test knows",
}
C_LIBRARY = Path(os.environ.get("MOONQUAKE_BUILD_DIR", "")) / "lib/libtransfer_engine.so"
C_ENGINE = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.createTransferEngine.restype = ctypes.c_void_p
engine = library.createTransferEngine(sys.argv[2].encode(), b"decode", None, ctypes.c_uint64(), 1)
library.enableGracefulShutdown(ctypes.c_void_p(engine))
print(flush=True)
sys.stdin.read()
"""


@unittest.skipUnless(REDIS, "there is no redis-server; see ci/stores")
@mock.patch.dict(os.environ, SETTINGS)
class Store(unittest.TestCase):
    def setUp(self):
        # Bound but not listening, it keeps the port for the server.
        self.reserved = socket.socket()
        self.addCleanup(self.reserved.close)
        self.reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reserved.bind(("127.0.0.1", 0))
        self.port = self.reserved.getsockname()[1]
        server = subprocess.Popen(
            [REDIS, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""],
            cwd=tempfile.gettempdir(),
            stdout=subprocess.DEVNULL,
        )
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        eventually(lambda: self.tell(b"PING"))
        self.store = f"redis://127.0.0.1:{self.port}"

    def tell(self, command, answer=b"+"):
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", self.port)) != 0:
                return False
            client.sendall(command + b"\r\n")
            return client.recv(len(answer)) == answer

    def write(self, end, peer, data):
        end.memory[: len(data)] = data
        result = end.engine.transfer_sync_write("decode", end.address, peer.address, len(data))
        self.assertEqual(result, 0, end.engine.last_error())
        self.assertTrue(peer.holds(data))

    def test_a_name_is_followed_from_a_dead_and_from_a_silent_address(self):
        end = End("prefill", metadata=self.store)
        peer = Peer(self, "decode", metadata=self.store)
        self.write(end, peer, b"first")

        peer.kill()
        peer = Peer(self, "decode", metadata=self.store)
        self.assertEqual(end.engine.send_probe("decode"), 0)
        self.write(end, peer, b"second")

        peer.freeze()
        self.assertTrue(self.tell(b"FLUSHALL"))  # As if its name had expired.
        peer = Peer(self, "decode", metadata=self.store)
        # The silent process may have registered any address, unheard.
        self.assertEqual(end.engine.transfer_sync_write("decode", end.address, peer.address, 1), -1)
        self.assertIn("stale", end.engine.last_error())
        self.assertEqual(end.engine.send_probe("decode"), 0)
        self.write(end, peer, b"third")

    def test_initialize_ext_takes_the_kind_of_store_apart_from_its_address(self):
        peer = Peer(self, "decode", metadata=self.store)
        for server, kind in [(f"127.0.0.1:{self.port}", "redis"), (self.store, "etcd")]:
            engine = TransferEngine()
            self.assertEqual(engine.initialize_ext("prefill", server, "tcp", "", kind), 0)
            self.assertEqual(engine.get_first_buffer_address("decode"), peer.address)
            self.assertEqual(engine.close(), 0)

    @unittest.skipUnless(C_LIBRARY.exists(), "this build has no C library")
    def test_a_graceful_shutdown_in_c_gives_up_the_name(self):
        command = [sys.executable, "-B", "-c", C_ENGINE, C_LIBRARY, self.store]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            self.assertTrue(self.tell(b"EXISTS moonquake/segments/decode", b":1"))
            process.terminate()
            self.assertEqual(process.wait(), 128 + 15)
        self.assertTrue(self.tell(b"EXISTS moonquake/segments/decode", b":0"))

    def test_a_wrong_token_and_an_unknown_name_are_named(self):
        peer = Peer(self, "decode", metadata=self.store)
        os.environ["MOONQUAKE_SET_AUTH_TOKEN"] = "another token, of some other cluster"
        end = End("prefill", metadata=self.store)
        self.assertEqual(end.engine.transfer_sync_write("decode", end.address, peer.address, 1), -1)
        self.assertIn("auth_token", end.engine.last_error())
        self.assertEqual(end.engine.send_probe("nobody"), -1)
        self.assertIn("nobody", end.engine.last_error())


if __name__ == "__main__":
    unittest.main()

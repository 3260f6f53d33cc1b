"""The examples of docs/reference/python-api.md, with loopback for their made-up addresses."""

import ctypes
import os
import re
import unittest
from pathlib import Path
from types import SimpleNamespace

from support import End, Peer

PAGE = Path(__file__).resolve().parents[3] / "docs/reference/python-api.md"
TRANSFER, FAULTS = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.S | re.M)


class Server:
    def __init__(self, test, fabric):
        self.end, self.peer = End(protocol="rdma"), Peer(test, fabric=fabric)

    def answers_correctly(self):
        end, peer = self.end, self.peer
        end.memory[:] = data = os.urandom(len(end.memory))
        status = end.engine.transfer_sync_write(peer.name, end.address, peer.address, len(data))
        return status == 0 and peer.holds(data)


class Examples(unittest.TestCase):
    def test_the_first_moves_its_bytes(self):
        peer, memory = Peer(self), ctypes.create_string_buffer(b"a KV cache")
        address = ctypes.addressof(memory)
        names = {
            "tensor": SimpleNamespace(data_ptr=lambda: address, nbytes=len(memory)),
            "sources": [address],
            "destinations": [peer.address],
            "lengths": [len(memory)],
        }
        code = TRANSFER.replace("10.0.0.2:7000", peer.name).replace("10.0.0.1", "127.0.0.1")
        self.assertNotIn("10.0.0.", code)
        exec(code, names)
        names["engine"].close()
        self.assertTrue(peer.holds(b"a KV cache"))

    def test_the_one_with_faults_passes(self):
        fabric = f"manual-{os.getpid()}"
        exec(FAULTS.replace("my-test", fabric), {"start_my_server": lambda: Server(self, fabric)})


if __name__ == "__main__":
    unittest.main()

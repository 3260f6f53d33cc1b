"""A host name that is slow to resolve, or that moves. fake_resolver.cpp answers for it."""

import ctypes
import os
import threading
import unittest
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

from support import End, eventually

HOST = "fake.invalid"
RESOLVER = ctypes.CDLL(None)
SETTINGS = {
    "MOONQUAKE_SET_CONTROL_TIMEOUT": "500ms",
    "MOONQUAKE_SET_TRANSFER_TIMEOUT": "500ms",
}


class EmptyStore(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.server.written.set()


@unittest.skipUnless(hasattr(RESOLVER, "fakeResolverAnswer"), "run it by ctest, for its resolver")
@mock.patch.dict(os.environ, SETTINGS)
class HostNames(unittest.TestCase):
    def setUp(self):
        self.server = HTTPServer(("127.0.0.1", 0), EmptyStore)
        self.server.written = threading.Event()
        self.addCleanup(self.server.server_close)
        threading.Thread(target=self.server.serve_forever).start()
        self.addCleanup(self.server.shutdown)
        self.address = f"{HOST}:{self.server.server_port}"

        RESOLVER.fakeResolverAnswer(0)
        self.addCleanup(RESOLVER.fakeResolverAnswer, 2)
        self.begun = RESOLVER.fakeLookupsBegun()
        self.given_up = RESOLVER.fakeLookupsTimedOut()

    def test_a_store_is_followed_to_its_new_address(self):
        RESOLVER.fakeResolverAnswer(2)
        end = End(metadata=f"http://{self.address}/metadata")
        eventually(lambda: RESOLVER.fakeLookupsBegun() > self.begun)
        self.assertFalse(self.server.written.wait(0.2))
        RESOLVER.fakeResolverAnswer(1)
        self.assertTrue(self.server.written.wait(30))
        del end

    def test_a_stuck_look_up_of_the_store_holds_up_neither_the_next_nor_the_end(self):
        end = End(metadata=f"http://{self.address}/metadata")
        eventually(lambda: RESOLVER.fakeLookupsBegun() >= self.begun + 2)
        del end
        self.assertEqual(RESOLVER.fakeLookupsTimedOut(), self.given_up)

    def test_other_threads_run_while_a_dropped_engine_waits_for_a_look_up(self):
        end = End()
        self.assertEqual(end.engine.send_probe(self.address), -1)
        eventually(lambda: RESOLVER.fakeLookupsBegun() > self.begun)
        answering = threading.Timer(0.5, RESOLVER.fakeResolverAnswer, [2])
        answering.start()
        del end
        answering.join()
        self.assertEqual(RESOLVER.fakeLookupsTimedOut(), self.given_up)


if __name__ == "__main__":
    unittest.main()

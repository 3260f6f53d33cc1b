"""The transfer engine, for callers who name their peers and give addresses as integers."""

from __future__ import annotations

import logging
import threading
import weakref
from collections.abc import Callable, Sequence

from moonquake import _native

__all__ = ["TransferEngine"]

_log = logging.getLogger("moonquake")

_NOT_INITIALIZED = "the engine has not been initialized"
_WRONG_TYPE = (
    "an argument is of the wrong type: a name is a str, an address or a length is an int "
    "from 0 to 2**64 - 1, and a batch takes lists of them"
)

# What engines are started on while a `moonquake.testing.Faults` block is open; the last counts.
_fault_hosts: list[_native.FaultHost] = []


class TransferEngine:
    """Moves bytes between the registered memory of processes.

    Each method returns 0, or -1 after which `last_error` says why. All are thread-safe, and
    release the GIL while they work.
    """

    def __init__(self) -> None:
        self._engine: _native.Engine | None = None
        self._starting = threading.Lock()
        self._thread = threading.local()

    def initialize(
        self, local_hostname: str, metadata_server: str, protocol: str, device_name: str
    ) -> int:
        """Starts listening on `local_hostname`, which is "host" or "host:port".

        `metadata_server` is "P2PHANDSHAKE" or a store's address. The protocol "tcp" turns RDMA
        off. `device_name` lists RDMA devices with commas. What is empty is left to
        MOONQUAKE_CONFIG and the MOONQUAKE_SET_ variables.
        """

        def start(engine: _native.Engine) -> bytes:
            faults = next(reversed(_fault_hosts), None)
            return engine.start(local_hostname, metadata_server, protocol, device_name, faults)

        with self._starting:
            if self._engine is not None:
                return self._fail("initialize", "the engine has been initialized already")
            engine = _native.Engine()
            if self._run("initialize", engine, start) != 0:
                return -1
            # Also at exit, before the interpreter frees memory that peers may still write to.
            weakref.finalize(self, engine.stop)
            self._engine = engine
        return 0

    def close(self) -> None:
        """Fails the calls under way. Afterwards no registered memory is touched."""
        if self._engine is not None:
            self._engine.stop()

    def get_rpc_port(self) -> int:
        """The port in the name by which peers call this engine, or -1."""
        if self._engine is None:
            return self._fail("get_rpc_port", _NOT_INITIALIZED)
        return self._engine.port()

    def last_error(self) -> str:
        """Why this thread's last failed call on this engine failed; empty if none has."""
        return str(getattr(self._thread, "error", ""))

    def register_memory(self, buffer_addr: int, capacity: int) -> int:
        """Lets peers read and write the range. Keep it alive until it is unregistered."""
        return self._call("register_memory", lambda e: e.register([buffer_addr], [capacity]))

    def batch_register_memory(
        self, buffer_addresses: Sequence[int], capacities: Sequence[int]
    ) -> int:
        """Registers all of them or none."""
        return self._call(
            "batch_register_memory", lambda e: e.register(buffer_addresses, capacities)
        )

    def unregister_memory(self, buffer_addr: int) -> int:
        """Afterwards nothing reads or writes the buffer."""
        return self._call("unregister_memory", lambda e: e.unregister([buffer_addr]))

    def batch_unregister_memory(self, buffer_addresses: Sequence[int]) -> int:
        """An error for one does not spare the others."""
        return self._call("batch_unregister_memory", lambda e: e.unregister(buffer_addresses))

    def transfer_sync_write(
        self, target_hostname: str, buffer: int, peer_buffer_address: int, length: int
    ) -> int:
        """Copies from the local `buffer` to the peer. On 0, the bytes are there."""
        return self._call(
            "transfer_sync_write",
            lambda e: e.transfer(target_hostname, True, [buffer], [peer_buffer_address], [length]),
        )

    def transfer_sync_read(
        self, target_hostname: str, buffer: int, peer_buffer_address: int, length: int
    ) -> int:
        """Copies from the peer to the local `buffer`."""
        return self._call(
            "transfer_sync_read",
            lambda e: e.transfer(target_hostname, False, [buffer], [peer_buffer_address], [length]),
        )

    def batch_transfer_sync_write(
        self,
        target_hostname: str,
        buffers: Sequence[int],
        peer_buffer_addresses: Sequence[int],
        lengths: Sequence[int],
    ) -> int:
        """Many writes, in no order. After a failure, some may have landed."""
        return self._call(
            "batch_transfer_sync_write",
            lambda e: e.transfer(target_hostname, True, buffers, peer_buffer_addresses, lengths),
        )

    def batch_transfer_sync_read(
        self,
        target_hostname: str,
        buffers: Sequence[int],
        peer_buffer_addresses: Sequence[int],
        lengths: Sequence[int],
    ) -> int:
        """Many reads, in no order."""
        return self._call(
            "batch_transfer_sync_read",
            lambda e: e.transfer(target_hostname, False, buffers, peer_buffer_addresses, lengths),
        )

    def send_probe(self, peer_server_name: str) -> int:
        """Asks whether the peer is there.

        Only this regains access to a peer that has fenced us, and to the addresses that a restarted
        peer shares with its predecessor.
        """
        return self._call("send_probe", lambda e: e.probe(peer_server_name))

    def _call(self, method: str, act: Callable[[_native.Engine], bytes]) -> int:
        if self._engine is None:
            return self._fail(method, _NOT_INITIALIZED)
        return self._run(method, self._engine, act)

    def _run(
        self, method: str, engine: _native.Engine, act: Callable[[_native.Engine], bytes]
    ) -> int:
        try:
            error = act(engine)
        except TypeError:
            return self._fail(method, _WRONG_TYPE)
        return self._fail(method, error.decode(errors="replace")) if error else 0

    def _fail(self, method: str, cause: str) -> int:
        self._thread.error = cause
        _log.warning("%s failed: %r", method, cause)
        return -1

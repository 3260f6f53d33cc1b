"""The transfer engine, for callers who name their peers and give addresses as integers."""

from __future__ import annotations

import dataclasses
import enum
import functools
import logging
import operator
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TypeVar

from moonquake import _native

__all__ = [
    "SUPPORT_CUDA",
    "SUPPORT_EFA",
    "SUPPORT_HIP",
    "SUPPORT_INTRA_NVLINK",
    "SUPPORT_MNNVL",
    "SUPPORT_MUSA",
    "Read",
    "TransferEngine",
    "TransferNotify",
    "TransferOpcode",
    "Write",
]

# Whether this build can register a GPU's memory.
SUPPORT_CUDA = _native.HAS_CUDA
# Each of these stands for a protocol that `initialize` does not take.
SUPPORT_EFA = SUPPORT_HIP = SUPPORT_INTRA_NVLINK = SUPPORT_MNNVL = SUPPORT_MUSA = False

_log = logging.getLogger("moonquake")

_NOT_INITIALIZED = "the engine has not been initialized"
_WRONG_TYPE = (
    "an argument is of the wrong type: a name is a str, an address or a length is an int "
    "from 0 to 2**64 - 1, a batch takes lists of them, and a timeout is a number of seconds"
)

# What engines are started on while a `moonquake.testing.Faults` block is open; the last counts.
_fault_layers: list[_native.FaultInjectionLayer] = []

_Value = TypeVar("_Value")


class TransferOpcode(enum.IntEnum):
    Read = 0
    Write = 1


Read = TransferOpcode.Read
Write = TransferOpcode.Write
# A plain int converts faster than a member does.
_READ, _WRITE = int(Read), int(Write)


@dataclasses.dataclass
class TransferNotify:
    """A message that follows a transfer's data. Bytes that are not UTF-8 arrive as surrogates."""

    name: str | bytes = ""
    msg: str | bytes = ""


def _bytes_of(data: str | bytes) -> bytes:
    if isinstance(data, str):
        return data.encode(errors="surrogateescape")
    return data if isinstance(data, bytes) else bytes(memoryview(data))


def _text_of(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _batch_id(given: int) -> int:
    """What cannot be an id becomes 0, so that the batches beside it are still waited for."""
    try:
        return given if 0 <= operator.index(given) < 1 << 64 else 0
    except TypeError:
        return 0


def _stop_on_finalize(engine: _native.Engine, owner: int) -> None:
    if os.getpid() == owner and (error := engine.stop()):
        _log.error("registered memory may still be written: %r", error.decode(errors="replace"))


class TransferEngine:
    """Moves bytes between the registered memory of processes.

    A method returns 0, or -1 after which `last_error` says why. One that gives an address, a batch
    id or a sequence gives 0 or an empty one instead. All are thread-safe, and release the GIL while
    they work.

    A transfer's `timeout` is in seconds; None leaves it to the settings. Its `transport_hint` names
    the transport to try first.
    """

    TransferOpcode = TransferOpcode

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

        def start() -> tuple[bytes, int]:
            faults = next(reversed(_fault_layers), None)
            return engine.start(local_hostname, metadata_server, protocol, device_name, faults), 0

        with self._starting:
            if self._engine is not None:
                return self._fail("initialize", "the engine has been initialized already")
            engine = _native.Engine()
            if self._run("initialize", start, -1) != 0:
                return -1
            # Also at exit, before the interpreter frees memory that peers may still write to.
            weakref.finalize(self, _stop_on_finalize, engine, os.getpid())
            self._engine = engine
        return 0

    def initialize_ext(
        self,
        local_hostname: str,
        metadata_server: str,
        protocol: str,
        device_name: str,
        metadata_type: str,
    ) -> int:
        """The same, with the kind of store for an address that has no "etcd://" or the like."""
        if not isinstance(metadata_server, str) or not isinstance(metadata_type, str):
            return self._fail("initialize_ext", _WRONG_TYPE)
        bare = metadata_server not in ("", "P2PHANDSHAKE") and "://" not in metadata_server
        if bare and metadata_type:
            metadata_server = f"{metadata_type}://{metadata_server}"
        return self.initialize(local_hostname, metadata_server, protocol, device_name)

    def close(self) -> int:
        """Fails the calls under way, and stops the engine.

        After 0, no registered memory is touched. After -1 a NIC or a stopped peer may still write
        it: keep it, and call this again.
        """
        return 0 if self._engine is None else self._call("close", lambda e: e.stop())

    def get_rpc_port(self) -> int:
        """The port in the name by which peers call this engine, or -1."""
        if self._engine is None:
            return self._fail("get_rpc_port", _NOT_INITIALIZED)
        return self._engine.port()

    def last_error(self) -> str:
        """Why this thread's last failed call on this engine failed; empty if none has."""
        return str(getattr(self._thread, "error", ""))

    def get_local_topology(self, device_name: str | None = None) -> str:
        """JSON that gives each location two lists: its nearest RDMA devices, and the others.

        It describes the machine under the environment's settings, and needs no `initialize`.
        """
        faults = next(reversed(_fault_layers), None)
        return self._run(
            "get_local_topology", lambda: _native.describe_topology(device_name or "", faults), ""
        )

    # Memory

    def register_memory(self, buffer_addr: int, capacity: int, location: str = "*") -> int:
        """Lets peers read and write the range. Keep it alive until it is unregistered.

        It returns -7 if the range overlaps a registered one.
        """
        return self._register("register_memory", [buffer_addr], [capacity], location)

    def batch_register_memory(
        self, buffer_addresses: Sequence[int], capacities: Sequence[int], location: str = "*"
    ) -> int:
        """Registers all of them or none."""
        return self._register("batch_register_memory", buffer_addresses, capacities, location)

    def unregister_memory(self, buffer_addr: int) -> int:
        """After 0, nothing reads or writes the buffer."""
        return self._call("unregister_memory", lambda e: e.unregister([buffer_addr]))

    def batch_unregister_memory(self, buffer_addresses: Sequence[int]) -> int:
        """An error for one does not spare the others."""
        return self._call("batch_unregister_memory", lambda e: e.unregister(buffer_addresses))

    def allocate_managed_buffer(self, length: int) -> int:
        """The address of registered host memory, which lasts at most as long as this object."""
        return self._get("allocate_managed_buffer", lambda e: e.allocate(length), 0)

    def free_managed_buffer(self, buffer_addr: int, length: int) -> int:
        """Unregisters and frees the whole buffer, whatever `length` is."""
        return self._call("free_managed_buffer", lambda e: e.free(buffer_addr))

    def write_bytes_to_buffer(self, dest_address: int, data: bytes | str, length: int) -> int:
        """Copies the first `length` bytes of `data` into this process's memory."""
        return self._run(
            "write_bytes_to_buffer",
            lambda: (_native.write_bytes(dest_address, _bytes_of(data), length), 0),
            -1,
        )

    def read_bytes_from_buffer(self, source_address: int, length: int) -> bytes:
        """Copies bytes out of this process's memory."""
        return self._run(
            "read_bytes_from_buffer", lambda: _native.read_bytes(source_address, length), b""
        )

    # Transfers that block

    def transfer_sync_write(
        self,
        target_hostname: str,
        buffer: int,
        peer_buffer_address: int,
        length: int,
        transport_hint: str = "",
        *,
        timeout: float | None = None,
    ) -> int:
        """Copies from the local `buffer` to the peer. On 0, the bytes are there."""
        pieces = [buffer], [peer_buffer_address], [length]
        return self._transfer(
            "transfer_sync_write", True, target_hostname, pieces, _WRITE, transport_hint, timeout
        )

    def transfer_sync_read(
        self,
        target_hostname: str,
        buffer: int,
        peer_buffer_address: int,
        length: int,
        transport_hint: str = "",
        *,
        timeout: float | None = None,
    ) -> int:
        """Copies from the peer to the local `buffer`."""
        pieces = [buffer], [peer_buffer_address], [length]
        return self._transfer(
            "transfer_sync_read", True, target_hostname, pieces, _READ, transport_hint, timeout
        )

    def transfer_sync(
        self,
        target_hostname: str,
        buffer: int,
        peer_buffer_address: int,
        length: int,
        opcode: int,
        notify: TransferNotify | None = None,
        transport_hint: str = "",
        *,
        timeout: float | None = None,
    ) -> int:
        """Either of those. On 0, the peer has also queued `notify`, after the data."""
        pieces = [buffer], [peer_buffer_address], [length]
        return self._transfer(
            "transfer_sync", True, target_hostname, pieces, opcode, transport_hint, timeout, notify
        )

    def batch_transfer_sync_write(
        self,
        target_hostname: str,
        buffers: Sequence[int],
        peer_buffer_addresses: Sequence[int],
        lengths: Sequence[int],
        transport_hint: str = "",
        *,
        timeout: float | None = None,
    ) -> int:
        """Many writes, in no order. After a failure, some may have landed."""
        pieces = buffers, peer_buffer_addresses, lengths
        return self._transfer(
            "batch_transfer_sync_write",
            True,
            target_hostname,
            pieces,
            _WRITE,
            transport_hint,
            timeout,
        )

    def batch_transfer_sync_read(
        self,
        target_hostname: str,
        buffers: Sequence[int],
        peer_buffer_addresses: Sequence[int],
        lengths: Sequence[int],
        transport_hint: str = "",
        *,
        timeout: float | None = None,
    ) -> int:
        """Many reads, in no order."""
        pieces = buffers, peer_buffer_addresses, lengths
        return self._transfer(
            "batch_transfer_sync_read",
            True,
            target_hostname,
            pieces,
            _READ,
            transport_hint,
            timeout,
        )

    def batch_transfer_sync(
        self,
        target_hostname: str,
        buffers: Sequence[int],
        peer_buffer_addresses: Sequence[int],
        lengths: Sequence[int],
        opcode: int,
        notify: TransferNotify | None = None,
        transport_hint: str = "",
        *,
        timeout: float | None = None,
    ) -> int:
        """Either of those. `notify` is sent only if all of them have completed."""
        pieces = buffers, peer_buffer_addresses, lengths
        return self._transfer(
            "batch_transfer_sync",
            True,
            target_hostname,
            pieces,
            opcode,
            transport_hint,
            timeout,
            notify,
        )

    # Transfers that return a batch id. Their buffers are in use until their end has been reported.

    def transfer_submit_write(
        self,
        target_hostname: str,
        buffer: int,
        peer_buffer_address: int,
        length: int,
        transport_hint: str = "",
        *,
        timeout: float | None = None,
    ) -> int:
        """Starts one write."""
        pieces = [buffer], [peer_buffer_address], [length]
        return self._transfer(
            "transfer_submit_write", False, target_hostname, pieces, _WRITE, transport_hint, timeout
        )

    def batch_transfer_async_write(
        self,
        target_hostname: str,
        buffers: Sequence[int],
        peer_buffer_addresses: Sequence[int],
        lengths: Sequence[int],
        transport_hint: str = "",
        *,
        timeout: float | None = None,
    ) -> int:
        """Starts many writes."""
        pieces = buffers, peer_buffer_addresses, lengths
        return self._transfer(
            "batch_transfer_async_write",
            False,
            target_hostname,
            pieces,
            _WRITE,
            transport_hint,
            timeout,
        )

    def batch_transfer_async_read(
        self,
        target_hostname: str,
        buffers: Sequence[int],
        peer_buffer_addresses: Sequence[int],
        lengths: Sequence[int],
        transport_hint: str = "",
        *,
        timeout: float | None = None,
    ) -> int:
        """Starts many reads."""
        pieces = buffers, peer_buffer_addresses, lengths
        return self._transfer(
            "batch_transfer_async_read",
            False,
            target_hostname,
            pieces,
            _READ,
            transport_hint,
            timeout,
        )

    def batch_transfer_async(
        self,
        target_hostname: str,
        buffers: Sequence[int],
        peer_buffer_addresses: Sequence[int],
        lengths: Sequence[int],
        opcode: int,
        transport_hint: str = "",
        *,
        timeout: float | None = None,
    ) -> int:
        """Starts either."""
        pieces = buffers, peer_buffer_addresses, lengths
        return self._transfer(
            "batch_transfer_async", False, target_hostname, pieces, opcode, transport_hint, timeout
        )

    def get_batch_transfer_status(self, batch_ids: Sequence[int]) -> int:
        """Waits until all have ended, also if one fails, and frees their ids."""
        return self._call(
            "get_batch_transfer_status", lambda e: e.finish([_batch_id(each) for each in batch_ids])
        )

    def transfer_check_status(self, batch_id: int) -> int:
        """0 while it is under way. Else it frees the id: 1 completed, -1 failed, -2 timed out."""
        return self._get("transfer_check_status", lambda e: e.check(batch_id), -1, keeps_code=True)

    # Peers

    def get_notifies(self) -> list[TransferNotify]:
        """Takes the notifications that have arrived."""
        none: list[tuple[bytes, bytes]] = []
        taken = self._get("get_notifies", lambda e: e.take_notifications(), none)
        return [TransferNotify(_text_of(name), _text_of(msg)) for name, msg in taken]

    def send_probe(self, peer_server_name: str, *, timeout: float | None = None) -> int:
        """Asks whether the peer is there.

        Only this regains access to a peer that has fenced us, and to the addresses that a restarted
        peer shares with its predecessor.
        """
        return self._call("send_probe", lambda e: e.probe(peer_server_name, timeout))

    def get_first_buffer_address(self, segment_name: str) -> int:
        """Asks the peer for the address of its oldest registration."""
        return self._get("get_first_buffer_address", lambda e: e.first_buffer(segment_name), 0)

    def warmup_efa_segment(self, segment_name: str) -> int:
        """Connects to the peer, over any transport, by reading one byte of its first buffer."""
        return self._call("warmup_efa_segment", lambda e: e.warm_up(segment_name))

    def fence_peer(self, peer_server_name: str) -> int:
        """After 0, nothing that this peer has sent so far lands here.

        Its transfers fail until it calls `send_probe`.
        """
        return self._call("fence_peer", lambda e: e.fence(peer_server_name))

    def _register(
        self, method: str, addresses: Sequence[int], lengths: Sequence[int], location: str
    ) -> int:
        return self._get(
            method, lambda e: e.register(addresses, lengths, location), -1, keeps_code=True
        )

    def _transfer(
        self,
        method: str,
        wait: bool,
        peer: str,
        pieces: tuple[Sequence[int], Sequence[int], Sequence[int]],
        opcode: int,
        hint: str,
        timeout: float | None,
        notify: TransferNotify | None = None,
    ) -> int:
        # This is the hot path, so it does without the closures of `_get`.
        cause = _NOT_INITIALIZED
        if self._engine is not None:
            local, remote, lengths = pieces
            try:
                note = None if notify is None else (_bytes_of(notify.name), _bytes_of(notify.msg))
                error, batch = self._engine.transfer(
                    wait, peer, local, remote, lengths, opcode, note, hint, timeout
                )
                if not error:
                    return batch
                cause = error.decode(errors="replace")
            except (TypeError, AttributeError, UnicodeError):
                cause = _WRONG_TYPE
        self._fail(method, cause)
        return -1 if wait else 0

    def _call(self, method: str, act: Callable[[_native.Engine], bytes]) -> int:
        return self._get(method, lambda e: (act(e), 0), -1)

    def _get(
        self,
        method: str,
        act: Callable[[_native.Engine], tuple[bytes, _Value]],
        failure: _Value,
        keeps_code: bool = False,
    ) -> _Value:
        if self._engine is None:
            self._fail(method, _NOT_INITIALIZED)
            return failure
        return self._run(method, functools.partial(act, self._engine), failure, keeps_code)

    def _run(
        self,
        method: str,
        act: Callable[[], tuple[bytes, _Value]],
        failure: _Value,
        keeps_code: bool = False,
    ) -> _Value:
        """With `keeps_code`, a value other than 0 beside an error is returned for `failure`."""
        try:
            error, value = act()
        except (TypeError, UnicodeError):
            error, value = _WRONG_TYPE.encode(), failure
        if not error:
            return value
        self._fail(method, error.decode(errors="replace"))
        return value if keeps_code and value else failure

    def _fail(self, method: str, cause: str) -> int:
        self._thread.error = cause
        _log.warning("%s failed: %r", method, cause)
        return -1

"""Registrations, managed buffers, and the NICs that are near them."""

import ctypes
import json
import mmap
import os
import random
import tempfile
import unittest
from unittest import mock

from moonquake import TransferEngine
from moonquake.testing import Faults
from support import End, Peer


def two_sockets():
    """As lstopo describes a machine whose NUMA node N has the NIC softN."""

    def sets(mask):
        names = ["cpuset", "complete_cpuset", "nodeset", "complete_nodeset"]
        return " ".join(f'{name}="{mask:#x}"' for name in names)

    sockets = "".join(
        f"""<object type="Package" os_index="{n}" {sets(1 << n)}>
<object type="NUMANode" os_index="{n}" {sets(1 << n)}/>
<object type="PU" os_index="{n}" {sets(1 << n)}/>
<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[{n}1-{n}1]">
<object type="PCIDev" pci_busid="0000:{n}1:00.0" pci_type="0207 [15b3:1021] [15b3:0041] 00">
<object type="OSDev" name="soft{n}" osdev_type="3"/></object></object></object>"""
        for n in range(2)
    )
    machine = f'<object type="Machine" os_index="0" {sets(3)}>{sockets}</object>'
    return f'<topology version="2.0">{machine}</topology>'


class Registering(unittest.TestCase):
    def test_an_overlap_gives_minus_7_and_nothing_else_does(self):
        end, spare = End(), ctypes.create_string_buffer(64)
        engine, free = end.engine, ctypes.addressof(spare)
        self.assertEqual(engine.register_memory(end.address + 1, 1), -7)
        self.assertIn("overlaps", engine.last_error())
        self.assertEqual(engine.batch_register_memory([free, end.address], [8, 8]), -7)
        self.assertEqual(engine.batch_register_memory([free, free + 7], [8, 8]), -7)
        self.assertEqual(engine.batch_register_memory([free, free + 8], [8, 0]), -1)
        self.assertEqual(engine.register_memory(end.address + 1, 0), -1)
        self.assertEqual(engine.batch_register_memory([free, free + 8], [8, 8]), 0)
        engine.close()
        self.assertEqual(engine.register_memory(free, 8), -1)

    def test_the_engine_is_told_the_location(self):
        end, spare = End(), ctypes.create_string_buffer(64)
        engine, free = end.engine, ctypes.addressof(spare)
        self.assertEqual(engine.register_memory(free, 8, location="cuda:0"), -1)
        self.assertIn("names a GPU", engine.last_error())
        self.assertEqual(engine.batch_register_memory([free], [8], "cuda:0"), -1)
        self.assertEqual(engine.register_memory(free, 8, "cpu:0"), 0)
        engine.close()


class ManagedBuffers(unittest.TestCase):
    def test_carry_messages_as_vllms_pipe_does(self):
        sender, receiver = End(), End()
        for length in [0, 1, 4097, 1 << 20, 4097]:
            data = random.randbytes(length)
            source = sender.engine.allocate_managed_buffer(length)
            target = receiver.engine.allocate_managed_buffer(length)
            self.assertTrue(source > 0 and target > 0)
            self.assertEqual(sender.engine.write_bytes_to_buffer(source, data, length), 0)
            read = (sender.name, target, source)
            self.assertEqual(receiver.engine.transfer_sync_read(*read, length), 0)
            self.assertTrue(receiver.engine.read_bytes_from_buffer(target, length) == data)
            self.assertEqual(sender.engine.free_managed_buffer(source, length), 0)
            self.assertEqual(receiver.engine.transfer_sync_read(*read, 1), -1)
            self.assertEqual(receiver.engine.free_managed_buffer(target, length), 0)

    def test_only_a_managed_buffer_is_freed_and_only_once(self):
        end, peer = End(), Peer(self)
        engine = end.engine
        self.assertEqual(engine.free_managed_buffer(end.address, 8), -1)
        self.assertEqual(engine.transfer_sync_read(peer.name, end.address, peer.address, 8), 0)
        first, second, third = (engine.allocate_managed_buffer(8) for _ in range(3))
        self.assertEqual([engine.free_managed_buffer(first, 8) for _ in range(2)], [0, -1])
        self.assertEqual(engine.unregister_memory(second), 0)
        self.assertEqual(engine.free_managed_buffer(second, 8), 0)
        for length in [-1, 1 << 62, (1 << 64) - 1]:
            self.assertEqual(engine.allocate_managed_buffer(length), 0)
        engine.close()
        self.assertEqual(engine.free_managed_buffer(third, 8), 0)

    def test_a_wrong_address_or_length_is_an_error(self):
        engine, pages = TransferEngine(), mmap.mmap(-1, 2 * mmap.PAGESIZE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        guard = start + mmap.PAGESIZE
        self.assertEqual(ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard), 1, 0), 0)
        for data in [b"a\0b!", "a\0b!", bytearray(b"a\0b!"), memoryview(b"a\0b!")]:
            pages[:4] = b"...."
            self.assertEqual(engine.write_bytes_to_buffer(start, data, 3), 0)
            self.assertEqual(engine.read_bytes_from_buffer(start, 4), b"a\0b.")
        for address in [0, 8, guard - 1, guard, (1 << 64) - 1, -1]:
            self.assertEqual(engine.write_bytes_to_buffer(address, b"ab", 2), -1)
            self.assertEqual(engine.read_bytes_from_buffer(address, 2), b"")
        self.assertEqual(engine.write_bytes_to_buffer(start, b"ab", 3), -1)
        self.assertIn("the data has 2 bytes", engine.last_error())
        self.assertEqual(engine.write_bytes_to_buffer(start, 3, 3), -1)
        for length in [1 << 62, (1 << 64) - 1]:
            self.assertEqual(engine.read_bytes_from_buffer(start, length), b"")


class Topology(unittest.TestCase):
    def host_memory(self, *devices, **variables):
        with mock.patch.dict(os.environ, variables):
            topology = json.loads(TransferEngine().get_local_topology(*devices))
        return {where: nics for where, nics in topology.items() if not where.startswith("cuda")}

    def test_ranks_the_nics_for_each_location(self):
        with tempfile.NamedTemporaryFile("w") as file, Faults(2, f"topology-{os.getpid()}"):
            print(two_sockets(), file=file, flush=True)
            self.assertEqual(
                self.host_memory(MOONQUAKE_SET_TOPOLOGY=file.name),
                {"cpu:0": [["soft0"], ["soft1"]], "cpu:1": [["soft1"], ["soft0"]]},
            )
            self.assertEqual(self.host_memory("soft1, absent")["cpu:0"], [["soft1"], []])
            self.assertEqual(self.host_memory(None, MC_FORCE_TCP="1")["cpu:0"], [[], []])
            self.assertEqual(
                self.host_memory(MOONQUAKE_SET_TOPOLOGY="none"), {"*": [["soft0", "soft1"], []]}
            )

    def test_a_wrong_setting_is_an_error(self):
        engine = TransferEngine()
        with mock.patch.dict(os.environ, MOONQUAKE_SET_TOPOLOGY="/no/such.xml"):
            self.assertEqual(engine.get_local_topology(), "")
        self.assertIn("/no/such.xml", engine.last_error())


if __name__ == "__main__":
    unittest.main()

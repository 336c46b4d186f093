#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""load_file(keep=): a checkpoint that the keeper holds for every process."""
import os
import subprocess
import sys
import zlib
from unittest import mock

import numpy
import tap
from binding import MIB, TestCase, pattern, pinbuf, python
from checkpoints import write_shards
from keeping import start_keeper
from pinbuf.safetensors import SafetensorError
from pinbuf.safetensors.numpy import load_file, save_file

SERVER = """
import sys, zlib
from pinbuf.safetensors.numpy import load_file
def bytes_read():
    return int(open("/proc/self/io").readline().split()[1])
print(flush=True)
sys.stdin.read()
before = bytes_read()
tensors = load_file(sys.argv[1], keep="model", mode="read")
print(zlib.crc32(b"".join(tensors.values())), (bytes_read() - before) >> 20)
"""


class Keep(TestCase):
    def setUp(self):
        super().setUp()
        self.path = self.dir / "model.safetensors"
        self.keeper = start_keeper(self, "--permissions", "666")

    def reads(self, **options):
        """The tensors, and whether this call read them."""
        calls = []
        tensors = load_file(self.path, keep="model", progress=lambda *_: calls.append(1), **options)
        return {name: array.tolist() for name, array in tensors.items()}, bool(calls)

    def test_four_processes_read_the_checkpoint_once(self):
        data = pattern(6 * MIB + 3)
        write_shards(self.dir, [{"a": data[:3], "b": data[3:MIB]}, {"c": data[MIB:], "none": b""}])
        servers = [self.enterContext(subprocess.Popen(
            [sys.executable, "-c", SERVER, self.dir], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": str(tap.BUILD / "python")})) for _ in range(4)]
        for server in servers:
            server.stdout.readline()
        for server in servers:
            server.stdin.close()
        reports = sorted(tuple(map(int, server.stdout.read().split())) for server in servers)
        self.assertEqual(reports, [(zlib.crc32(data), mib) for mib in (0, 0, 0, 6)])

    def test_tensors_are_aligned_and_no_write_reaches_the_keeper(self):
        save_file({"a": numpy.ones(3, "int16"), "b": numpy.ones(5, "uint8")}, self.path)
        for array in load_file(self.path, keep="model").values():
            self.assertEqual((array.ctypes.data % 64, array.flags.writeable), (0, False))
        load_file(self.path, keep="model", writable=True)["a"][:] = 0
        self.assertEqual(self.reads()[0]["a"], [1, 1, 1])
        self.assertRaises(ValueError, load_file, self.path, keep="model", private=True)
        self.assertEqual(load_file(self.path, keep="nothing", names=[]), {})

    def test_a_changed_file_or_slice_is_read_again_and_old_tensors_stay(self):
        save_file({"a": numpy.array([1, 2])}, self.path)
        old = load_file(self.path, keep="model")
        self.assertEqual(self.reads(), ({"a": [1, 2]}, False))
        save_file({"a": numpy.array([3, 4])}, self.path)
        self.assertEqual(self.reads(), ({"a": [3, 4]}, True))
        self.assertEqual(self.reads(slices={"a": 0}), ({"a": 3}, True))
        self.assertEqual(self.reads(slices={"a": 1}), ({"a": 4}, True))

        # As "cp -p" does: the same inode, size and time.
        status, data = self.path.stat(), self.path.read_bytes()
        while self.path.stat().st_ctime_ns == status.st_ctime_ns:
            self.path.write_bytes(data[:-8] + bytes(8))
        os.utime(self.path, ns=(status.st_atime_ns, status.st_mtime_ns))
        self.assertEqual(self.reads(slices={"a": 1}), ({"a": 0}, True))
        self.assertEqual(old["a"].tolist(), [1, 2])

    def test_a_file_that_changes_while_it_is_read_is_not_kept(self):
        save_file({"a": numpy.ones(2)}, self.path)
        with self.assertRaisesRegex(SafetensorError, "has changed"):
            load_file(self.path, keep="model", progress=lambda *_: os.utime(self.path, (1, 1)))
        self.assertEqual([kept for kept in pinbuf.kept() if not kept.filling], [])

    @tap.need_locked
    def test_the_keepers_lock_serves_a_process_with_a_low_limit(self):
        save_file({"a": numpy.ones(16 * MIB, "uint8")}, self.path)
        for _ in "fills", "attaches":
            done = python("from pinbuf.safetensors.numpy import *\n"
                          f"print(load_file({str(self.path)!r}, keep='model')['a'].sum())",
                          *tap.with_memlock(8 * MIB))
            self.assertEqual((int(done.stdout), done.stderr), (16 * MIB, ""))

    @tap.need_root
    def test_another_user_cannot_attach_the_name(self):
        save_file({"a": numpy.ones(2)}, self.path)
        self.reads()
        pinbuf.publish("public", b"1")
        self.dir.chmod(0o755)
        done = python("""import os, pinbuf
os.setuid(65534); print(len(pinbuf.attach('public'))); pinbuf.attach('model')""", status=1)
        self.assertEqual(done.stdout, "1\n")
        self.assertIn("FileNotFoundError", done.stderr)

    def test_a_requirement_is_not_met_by_a_pageable_view(self):
        with mock.patch("pinbuf._memory._required", "locked"):
            self.assertRaisesRegex(ValueError, "pageable", self.reads, writable=True)

    def test_with_no_keeper_the_error_says_how_to_start_one(self):
        save_file({}, self.path)
        self.keeper.terminate()
        self.keeper.wait()
        self.assertRaisesRegex(ConnectionRefusedError, "pinbuf keep", self.reads)


if __name__ == "__main__":
    tap.main()

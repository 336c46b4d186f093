#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""Files on FUSE, which renumbers those that the kernel forgets, and changes them unannounced."""
import errno
import multiprocessing
import os
import struct
import sys
import unittest

import numpy
import tap
from binding import TestCase, pinbuf
from pinbuf.safetensors import safe_open
from pinbuf.safetensors.numpy import save_file

LOOKUP, FORGET, GETATTR, OPEN, READ, STATFS, INIT, BATCH_FORGET = 1, 2, 3, 14, 15, 17, 26, 42
CACHE_SECONDS = 3600
CAN_MOUNT = os.access("/dev/fuse", os.W_OK) and not tap.run(
    "unshare", "-m", "true", status=None).returncode


def serve(device, store):
    """The kernel's protocol, as in linux/fuse.h. Each lookup gives a new number."""
    paths = [None, store]

    def attributes(node):
        status = paths[node].stat()
        seconds, nanoseconds = divmod(status.st_mtime_ns, 10**9)
        return struct.pack("6Q10I", node, status.st_size, status.st_blocks, *[seconds] * 3,
                           *[nanoseconds] * 3, status.st_mode, 1, *[0] * 5)

    while request := os.read(device, 1 << 20):
        _, code, unique, node = struct.unpack_from("IIQQ", request)
        answer = {INIT: struct.pack("II56x", 7, 31), OPEN: bytes(16), STATFS: bytes(80)}.get(code)
        if code == LOOKUP:
            paths.append(store / request[40:-1].decode())
            node = len(paths) - 1
            answer = struct.pack("4Q8x", node, 0, CACHE_SECONDS, CACHE_SECONDS) + attributes(node)
        elif code == GETATTR:
            answer = struct.pack("Q8x", CACHE_SECONDS) + attributes(node)
        elif code == READ:
            offset, size = struct.unpack_from("QI", request, 48)
            answer = paths[node].read_bytes()[offset:offset + size]
        if code not in (FORGET, BATCH_FORGET):
            error, answer = 0 if answer is not None else -errno.ENOSYS, answer or b""
            os.write(device, struct.pack("IiQ", 16 + len(answer), error, unique) + answer)


@unittest.skipUnless(CAN_MOUNT, "needs the right to mount FUSE")
class Fuse(TestCase):
    def setUp(self):
        super().setUp()
        self.store, self.mount = self.dir / "store", self.dir / "mount"
        self.store.mkdir()
        self.mount.mkdir()
        save_file({"a": numpy.arange(1000)}, self.store / "model")
        device = os.open("/dev/fuse", os.O_RDWR)
        tap.run("mount", "-it", "fuse", "-o", f"ro,fd={device},rootmode=40000,user_id=0,group_id=0",
                "test", self.mount, pass_fds=[device])
        server = multiprocessing.get_context("fork").Process(target=serve,
                                                             args=(device, self.store))
        server.start()
        os.close(device)
        self.addCleanup(tap.run, "umount", "-il", self.mount)
        self.addCleanup(server.join)
        self.addCleanup(server.kill)

    def forget(self, *progress):
        """As under a shortage of memory, the kernel drops the files that are not open."""
        tap.run("mount", "-io", "remount,ro", "test", self.mount)

    def test_a_new_number_is_no_change(self):
        paths = [self.mount / str(number) for number in range(20)]  # more than stay open
        for path in paths:
            (self.store / path.name).write_text(path.name)
        last_number = paths[-1].stat().st_ino
        with safe_open(self.mount / "model", "np") as file:
            buffers = pinbuf.load_pieces(list(map(pinbuf.Piece, paths)), progress=self.forget)
            self.assertEqual(file.get_tensor("a").tolist(), list(range(1000)))
        self.assertEqual([bytes(buffer).decode() for buffer in buffers], [p.name for p in paths])
        self.assertNotEqual(paths[-1].stat().st_ino, last_number)

    def test_a_change_that_only_the_server_knows_of_is_an_error(self):
        with safe_open(self.mount / "model", "np") as file:
            os.utime(self.store / "model", (1, 1))
            with self.refused(errno.EIO):
                file.get_tensor("a")


if __name__ == "__main__":
    if CAN_MOUNT and not os.environ.get("HAS_OWN_MOUNTS"):
        os.execvpe("unshare", ["unshare", "-m", *sys.orig_argv],
                   os.environ | {"HAS_OWN_MOUNTS": "1"})
    tap.main()

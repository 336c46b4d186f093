#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Python: NumPy on our bytes, by the buffer protocol, DLPack and the allocator."""
import ctypes
import errno
import gc
import multiprocessing
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy

import tap
from binding import MIB, TestCase, pinbuf


class Views(TestCase):
    def check_shares_and_outlives(self, make_array):
        buffer = pinbuf.Buffer(4096)[64:]
        address, array = buffer.address, make_array(buffer)
        self.assertEqual((array.ctypes.data, array.shape, array.dtype), (address, (4032,), "u1"))
        pinbuf.fill(buffer, b"\7")
        del buffer
        gc.collect()
        others = [pinbuf.Buffer(4096) for _ in range(50)]
        self.assertEqual(array.tolist(), [7] * 4032)
        del array, others
        self.assertIsNone(pinbuf.lookup(address))

    def test_frombuffer_shares_the_bytes_and_outlives_the_buffer(self):
        self.check_shares_and_outlives(lambda buffer: numpy.frombuffer(buffer, "u1"))

    def test_from_dlpack_shares_the_bytes_and_outlives_the_buffer(self):
        self.check_shares_and_outlives(numpy.from_dlpack)

    def test_writes_through_an_array_reach_the_buffer(self):
        buffer = pinbuf.Buffer(4)
        numpy.frombuffer(buffer, ">u2")[:] = [0x6162, 0x6364]
        self.assertEqual(buffer, b"abcd")

    def test_capsule_that_nobody_takes_lets_the_bytes_go(self):
        for version in (None, (1, 0)):
            buffer = pinbuf.Buffer(100)
            address, capsule = buffer.address, buffer.__dlpack__(max_version=version)
            del buffer
            self.assertIsNotNone(pinbuf.lookup(address))
            del capsule
            self.assertIsNone(pinbuf.lookup(address))

    def test_versioned_tensor_has_the_layout_and_flags_of_dlpack_1(self):
        """Debian 12's NumPy asks for the older kind, so this reads the struct itself."""
        get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
        get_pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
        get_pointer.restype = ctypes.c_void_p
        layout = struct.Struct("IIPPQPiii")
        mapped = pinbuf.load(self.file(100)[0], mode="map")
        for buffer, copy, wanted in [(pinbuf.Buffer(1), False, 0), (mapped, None, 1),
                                     (mapped, True, 2)]:
            capsule = buffer.__dlpack__(max_version=(1, 3), dl_device=(1, 0), copy=copy)
            major, minor, _, _, flags, data, device, _, dimensions = layout.unpack(
                ctypes.string_at(get_pointer(capsule, b"dltensor_versioned"), layout.size))
            self.assertEqual((major, minor, flags, device, dimensions), (1, 0, wanted, 1, 1))
            self.assertEqual(data == buffer.address, not copy)

    def test_empty_buffer_is_an_empty_tensor(self):
        self.assertEqual(numpy.from_dlpack(pinbuf.Buffer(0)).shape, (0,))

    def test_read_only_map_is_never_exported_writable(self):
        path, data = self.file(100)
        mapped = pinbuf.load(path, mode="map")
        self.assertFalse(numpy.frombuffer(mapped, "u1").flags.writeable)
        self.assertRaisesRegex(BufferError, "read-only", mapped.__dlpack__)

        class Copying:
            def __dlpack__(self, **_):
                return mapped.__dlpack__(copy=True)

        twin = numpy.from_dlpack(Copying())
        self.assertEqual((twin.tobytes(), pinbuf.lookup(twin).kind), (data, "heap"))

    def test_other_devices_are_refused(self):
        buffer = pinbuf.Buffer(1)
        self.assertEqual(buffer.__dlpack_device__(), (1, 0))
        self.assertRaises(BufferError, buffer.__dlpack__, dl_device=(2, 0))
        self.assertRaises(BufferError, buffer.__dlpack__, stream=1)


def double(array):
    array *= 2
    sys.exit(0 if array.sum() == 2 * len(array) and pinbuf.lookup(array + 1) else 1)


class Allocator(TestCase):
    @tap.need_locked
    def test_arrays_made_inside_have_the_guarantee(self):
        with pinbuf.numpy_allocator():
            array = numpy.arange(1000.0) + 1
        self.assertEqual(pinbuf.lookup(array), (array.ctypes.data, 8000, tap.GUARANTEE, "heap"))

    def test_array_outlives_the_block_and_goes_back_to_us(self):
        with pinbuf.numpy_allocator():
            numpy.ones(5000, "i4")
            array = numpy.zeros(5000, "i4")
        self.assertEqual(array.sum(), 0)
        array[:] = 3
        array.resize(MIB, refcheck=False)
        self.assertEqual((array.sum(), pinbuf.lookup(array).size), (15000, 4 * MIB))
        address = array.ctypes.data
        del array
        self.assertIsNone(pinbuf.lookup(address))

    def test_blocks_nest_unwind_and_spare_other_threads(self):
        with self.assertRaises(KeyError), ThreadPoolExecutor(1) as other, pinbuf.numpy_allocator():
            with pinbuf.numpy_allocator():
                self.assertIsNone(pinbuf.lookup(other.submit(numpy.ones, 10).result()))
            self.assertIsNotNone(pinbuf.lookup(numpy.ones(10)))
            raise KeyError
        self.assertIsNone(pinbuf.lookup(numpy.ones(10)))

    def test_memory_error_has_our_reason_as_its_cause(self):
        self.addCleanup(pinbuf.set_limit, None)
        pinbuf.set_limit(4 * MIB)
        with self.assertRaises(MemoryError) as caught, pinbuf.numpy_allocator():
            numpy.empty(64 * MIB)
        self.assertEqual(caught.exception.__cause__.errno, errno.ENOMEM)
        self.assertIn("PINBUF_LIMIT", str(caught.exception.__cause__))
        with self.assertRaises(MemoryError) as caught, pinbuf.numpy_allocator():
            raise MemoryError
        self.assertIsNone(caught.exception.__cause__)

    def test_forked_worker_leaves_the_parents_array_alone(self):
        with pinbuf.numpy_allocator():
            for count in (10, MIB):
                array = numpy.ones(count, "i2")
                self.assertIsNotNone(pinbuf.lookup(array))
                worker = multiprocessing.get_context("fork").Process(target=double, args=(array,))
                worker.start()
                worker.join()
                self.assertEqual((worker.exitcode, array.sum()), (0, count))


if __name__ == "__main__":
    tap.main()

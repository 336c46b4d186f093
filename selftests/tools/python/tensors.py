#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""Python: torch's tensors and other DLPack producers as arguments, and typed views."""
import with_torch  # noqa: F401

import weakref

import numpy
import tap
import torch
from binding import TestCase, pattern, pinbuf


class Producer:
    """Has DLPack alone."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


class OldProducer:
    def __init__(self, array):
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


class Tensors(TestCase):
    def test_every_call_takes_a_tensor(self):
        path, data = self.file(24)
        tensor, other = (torch.zeros(3, 4, dtype=torch.bfloat16) for _ in range(2))
        pinbuf.read_into(path, tensor)
        self.assertEqual(pinbuf.Buffer.copy_of(tensor), data)
        pinbuf.copyv([other[2], other[:2]], tensor)
        pinbuf.save(path, other[2], other[:2])
        self.assertEqual(path.read_bytes(), data)
        pinbuf.fill(other, torch.tensor(1.5, dtype=torch.bfloat16))
        self.assertTrue(other.eq(1.5).all())
        self.assertIsNone(pinbuf.lookup(tensor))
        with pinbuf.pin(tensor):
            self.assertEqual(pinbuf.lookup(tensor).kind, "pin")

    def test_a_tensor_of_bytes_is_assigned_to_a_slice(self):
        buffer = pinbuf.Buffer(4)
        buffer[1:] = torch.arange(1, 7, dtype=torch.uint8)[::2]
        self.assertEqual(buffer, bytes([0, 1, 3, 5]))
        self.assertRaises(ValueError, buffer.__setitem__, slice(None), torch.ones(4))
        self.assertRaises(TypeError, buffer.__setitem__, slice(None), [1, 2, 3, 4])

    def test_strides_offsets_and_odd_shapes(self):
        whole = torch.arange(120.0).reshape(4, 5, 6)
        for src in (whole.permute(2, 0, 1)[1:, ::2], whole[1, 2, 3], whole[:0],
                    whole[0, 0].expand(3, 6), torch.nn.Parameter(whole), whole > 7, whole * 1j):
            for copy in pinbuf.copy, lambda *arrays: pinbuf.Queue().copy(*arrays).wait():
                dst = torch.zeros(src.shape, dtype=src.dtype)
                copy(dst, src)
                self.assertTrue(dst.equal(src))

    def test_rows_by_a_tensor_of_indices(self):
        cache = torch.arange(48.0).to(torch.bfloat16).reshape(6, 2, 4)
        for dtype in torch.int64, torch.int32, torch.uint8:
            index = torch.tensor([5, 9, 0, 9, 5], dtype=dtype)[::2]
            dst = torch.zeros_like(cache[:3])
            pinbuf.copy_rows(dst, cache, src_index=index)
            self.assertTrue(dst.equal(cache[[5, 0, 5]]))
        for dtype in torch.bool, torch.float32:
            self.assertRaises(TypeError, pinbuf.copy_rows, dst, cache, src_index=index.to(dtype))

    def test_any_producer_serves_and_is_let_go(self):
        for kind in Producer, OldProducer:
            src, dst = numpy.arange(6.0).reshape(2, 3), numpy.zeros((3, 2))
            pinbuf.copy(kind(dst), kind(src.T))
            self.assertEqual(dst.tolist(), src.T.tolist())
            alive = weakref.ref(dst)
            del dst
            self.assertIsNone(alive())

    def test_what_would_be_misread_or_crash_is_refused(self):
        path, _ = self.file(16)
        frozen, complex_one = numpy.zeros(4, "float32"), torch.ones(4, dtype=torch.complex64)
        frozen.flags.writeable = False
        mapped = torch.from_dlpack(pinbuf.load(path, mode="map").view("float32"))
        for dst in Producer(frozen), mapped, complex_one.conj().imag, torch.ones(4, device="meta"):
            self.assertRaises(BufferError, pinbuf.copy, dst, bytes(16))
        self.assertRaises(BufferError, pinbuf.save, path, complex_one.conj())
        self.assertRaises(BufferError, pinbuf.save, path, torch.ones(2, 2).T)
        self.assertRaisesRegex(TypeError, "not list", pinbuf.copy, [0], b"a")


class Views(TestCase):
    def test_every_type_reaches_torch_without_a_copy(self):
        buffer = pinbuf.Buffer.copy_of(pattern(96))
        for name in pinbuf._dlpack._TYPES:
            dtype = getattr(torch, name)
            tensor = torch.from_dlpack(buffer.view(dtype, (2, -1)))
            self.assertEqual((tensor.dtype, tensor.shape, tensor.data_ptr()),
                             (dtype, (2, 48 // dtype.itemsize), buffer.address))

    def test_numpy_writes_through_a_view(self):
        buffer = pinbuf.Buffer(24)
        for dtype in "int16", numpy.float32, numpy.dtype("uint8"), bool, numpy.complex64:
            array = numpy.asarray(buffer.view(dtype, (3, -1)))
            array[:] = 1
            self.assertEqual(buffer, numpy.ones(array.shape, dtype).tobytes())
        self.assertRaisesRegex(TypeError, "uint16", numpy.asarray, buffer.view("bfloat16"))

    def test_a_view_gives_a_copy_its_shape(self):
        buffer = pinbuf.Buffer(6)
        pinbuf.copy(buffer.view("uint8", (3, 2)), numpy.arange(6, dtype="uint8").reshape(2, 3).T)
        self.assertEqual(list(buffer), [0, 3, 1, 4, 2, 5])

    def test_the_shape_must_fill_the_buffer(self):
        buffer = pinbuf.Buffer(12)
        self.assertEqual(buffer[:4].view("int32", ()).shape, ())
        self.assertEqual(buffer[:0].view("int32", (0, 5)).shape, (0, 5))
        for shape in 2, (2, -1), (-1, -3), (-1, -1), (0, -1), (1 << 64, 3):
            self.assertRaisesRegex(ValueError, "12 bytes", buffer.view, "int32", shape)
        self.assertRaisesRegex(ValueError, "choose", buffer.view, numpy.dtype(">i4"))


if __name__ == "__main__":
    tap.main()

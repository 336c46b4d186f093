#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""Python: torch's tensors and other DLPack producers as arguments, and typed views."""
import with_torch  # noqa: F401

import warnings
import weakref
from pathlib import Path

import numpy
import tap
import torch
from binding import TestCase, pattern, pinbuf
from torch._subclasses import FakeTensorMode

SAME_AS_THE_HEADER = r"""
#include <stddef.h>
#include <ATen/dlpack.h>
#include "tools/python/native/dlpack.h"
#define SAME(a, b) _Static_assert((long)(a) == (long)(b), #a);
#define FIELD(ours, theirs, name) SAME(offsetof(struct ours, name), offsetof(theirs, name)) \
        SAME(sizeof(((struct ours *)0)->name), sizeof(((theirs *)0)->name)) \
        SAME(sizeof(struct ours), sizeof(theirs))
"""
FIELDS = {
    "dl_tensor, DLTensor": "data device.device_type device.device_id ndim dtype.code dtype.bits "
                           "dtype.lanes shape strides byte_offset",
    "dl_exchange, DLPackExchangeAPI": "header.version.major dltensor_from_py_object_no_sync",
    "dl_plain, DLManagedTensor": "dl_tensor manager_ctx deleter",
    "dl_versioned, struct DLManagedTensorVersioned": "version.major version.minor manager_ctx "
                                                     "deleter flags dl_tensor"}
CONSTANTS = dict(
    CPU="kDLCPU", CUDA_HOST="kDLCUDAHost", ROCM_HOST="kDLROCMHost", INT="kDLInt", UINT="kDLUInt",
    FLOAT="kDLFloat", OPAQUE="kDLOpaqueHandle", BFLOAT="kDLBfloat", COMPLEX="kDLComplex",
    READ_ONLY="DLPACK_FLAG_BITMASK_READ_ONLY", IS_COPIED="DLPACK_FLAG_BITMASK_IS_COPIED")


class Wrapper(torch.Tensor):
    """As a DTensor is, or the result of a functional collective."""

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return args[0]


def without_their_bytes():
    """Tensors of 16 bytes, in some sense."""
    def shrunk(size):
        tensor = torch.ones(8)[4:]
        tensor.untyped_storage().resize_(size)
        return tensor

    ones, pair = torch.ones(4), torch.ones(4, dtype=torch.complex64)
    with warnings.catch_warnings(action="ignore"):
        return dict(
            wrapper=Wrapper._make_wrapper_subclass(Wrapper, (4,)), freed=shrunk(0),
            overriding=Wrapper._make_subclass(Wrapper, ones), meta=ones.to("meta"),
            fake=FakeTensorMode().from_tensor(ones), functional=torch._to_functional_tensor(ones),
            sparse=ones.to_sparse(), csr=ones.view(2, 2).to_sparse_csr(), mkldnn=ones.to_mkldnn(),
            nested=torch.nested.nested_tensor([ones[:1], ones[1:]]), cut=shrunk(28),
            jagged=torch.nested.nested_tensor([ones[:1], ones[1:]], layout=torch.jagged),
            quantized=torch.quantize_per_tensor(ones, 1, 0, torch.qint32), conj=pair[:2].conj(),
            zero=torch._efficientzerotensor(4),
            neg=ones._neg_view(), batched=torch._C._functorch._add_batch_dim(ones[None], 0, 1))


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

    def test_a_type_that_dlpack_lacks_has_its_strides_and_offset_too(self):
        src, dst = torch.arange(24, dtype=torch.int16).view(4, 6)[1:, ::2].T, bytearray(18)
        pinbuf.copy(dst, src.view(torch.bits16))
        self.assertEqual(dst, src.numpy().tobytes())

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

    def test_no_call_takes_a_tensor_that_lacks_its_bytes(self):
        path, data = self.file(16)
        other, queue = bytearray(16), pinbuf.Queue()
        calls = [
            pinbuf.Buffer.copy_of, pinbuf.SharedBuffer.copy_of, pinbuf.pin, pinbuf.lookup,
            lambda x: pinbuf.save(path, x), lambda x: pinbuf.save_async(path, x),
            lambda x: pinbuf.read_into(path, x), lambda x: pinbuf.publish("never", x),
            lambda x: pinbuf.load_pieces([pinbuf.Piece(path, dst=x)]),
            lambda x: pinbuf.Buffer(16).__setitem__(slice(None), x),
            lambda x: pinbuf.copy_rows(other, bytes(16), src_index=x)]
        for copy in (pinbuf.copy, pinbuf.copyv, pinbuf.copy_rows, pinbuf.fill,
                     queue.copy, queue.copyv, queue.copy_rows):
            calls += lambda x, copy=copy: copy(x, other), lambda x, copy=copy: copy(other, x)
        for name, tensor in without_their_bytes().items():
            for number, call in enumerate(calls):
                with self.subTest(name, call=number):
                    self.assertRaises(BufferError, call, tensor)
        self.assertEqual((path.read_bytes(), other), (data, bytes(16)))

    def test_our_dlpack_structs_are_those_of_its_header(self):
        lines = [f"FIELD({kinds}, {name})" for kinds in FIELDS for name in FIELDS[kinds].split()]
        lines += [f"SAME(DL_{ours}, {theirs})" for ours, theirs in CONSTANTS.items()]
        tap.run("cc", "-fsyntax-only", "-I", tap.TOP, "-I", Path(torch.__file__).parent / "include",
                "-xc", "-", input=SAME_AS_THE_HEADER + "\n".join(lines))

    def test_what_would_be_misread_or_crash_is_refused(self):
        path, _ = self.file(16)
        frozen = numpy.zeros(4, "float32")
        frozen.flags.writeable = False
        mapped = torch.from_dlpack(pinbuf.load(path, mode="map").view("float32"))
        for dst in Producer(frozen), mapped:
            self.assertRaises(BufferError, pinbuf.copy, dst, bytes(16))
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

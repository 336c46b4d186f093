#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Python: copy_rows(), against NumPy's indexing."""
import ctypes
import errno
import tracemalloc

import numpy
import tap
from binding import TestCase, pinbuf, seeded


def queued(*arrays, **indices):
    pinbuf.Queue().copy_rows(*arrays, **indices).wait()


class Rows(TestCase):
    def test_random_gathers_and_scatters(self):
        random = seeded()

        def side(count, row, dtype, pick):
            indexed, step = random.random() < 0.7, random.choice([1, 1, 2, -1])
            rows = count + random.randrange(1, 200) if indexed else count
            whole = numpy.zeros((rows * abs(step), *row), dtype)
            pinbuf.copy(whole, random.randbytes(whole.nbytes))
            picked = pick(range(rows), k=count) if indexed else list(range(rows))
            form = random.choice([list, iter, lambda index: numpy.array(index, "i8"),
                                  lambda index: numpy.array(index, "u1").repeat(2)[::2],
                                  lambda index: (ctypes.c_int16 * count)(*index)])
            return whole, step, picked, form(picked) if indexed else None

        for _ in range(400):
            count, dtype = random.randrange(20), random.choice(["u1", "i2", "u8"])
            row = random.choice([(), (1,), (7,), (3, 40), (0,), (2, 1, 5)])
            dst, dst_step, to, dst_index = side(count, row, dtype, random.sample)
            src, src_step, of, src_index = side(count, row, dtype, random.choices)
            wanted = dst.copy()
            wanted[::dst_step][to] = src[::src_step][of]
            random.choice([pinbuf.copy_rows, queued])(dst[::dst_step], src[::src_step],
                                                      dst_index=dst_index, src_index=src_index)
            numpy.testing.assert_array_equal(dst, wanted)

    def test_plain_bytes_take_the_other_sides_rows(self):
        table, staging = numpy.arange(12, dtype="int16").reshape(4, 3), pinbuf.Buffer(12)
        pinbuf.copy_rows(staging, table, src_index=[3, 0])
        pinbuf.copy_rows(table, staging, dst_index=[0, 3])
        self.assertEqual(table[:, 0].tolist(), [9, 3, 6, 0])

    def test_a_refused_copy_writes_nothing(self):
        dst, src = numpy.zeros((2, 4)), numpy.ones((3, 4))
        for copy in pinbuf.copy_rows, queued:
            for error, other, index in (
                    (IndexError, src, [0, 3]), (IndexError, src, [0, -1]),
                    (IndexError, src, [0, 1 << 70]), (IndexError, src, numpy.array([0, -1], "i1")),
                    (IndexError, src, numpy.array([0, 2**64 - 1], "u8")),
                    (TypeError, src, [0, 1.0]), (TypeError, src, [True, False]),
                    (TypeError, src, numpy.array([0, 1], ">i8")),
                    (TypeError, src, numpy.zeros((2, 1), int)),
                    (ValueError, src, [0]), (ValueError, src, None),
                    (ValueError, numpy.ones((3, 5)), [0, 1]), (ValueError, bytes(65), [0, 1]),
                    (ValueError, numpy.ones((4, 3)).T, [0, 1]), (ValueError, numpy.ones(()), None)):
                self.assertRaises(error, copy, dst, other, src_index=index)
            with self.refused(errno.EINVAL):
                copy(dst, src[:2], dst_index=[1, 1])
        self.assertFalse(dst.any())

    def test_a_queue_copies_the_index(self):
        gate, dst, index = pinbuf.Fence(), bytearray(2), numpy.array([2, 0])
        copy = pinbuf.Queue().copy_rows(dst, b"abc", src_index=index, after=gate)
        index[:] = 1 << 40
        gate.signal()
        copy.wait()
        self.assertEqual(dst, b"ca")

    def test_no_object_is_made_for_a_row(self):
        index = numpy.arange(100_000, dtype="int32")
        dst = numpy.empty_like(index)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        pinbuf.copy_rows(dst, index, src_index=index[::-1])
        self.assertLess(tracemalloc.get_traced_memory()[1], 9 * len(index))
        self.assertEqual(dst[0], 99_999)


if __name__ == "__main__":
    tap.main()

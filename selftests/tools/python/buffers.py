#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Python: buffers, copies and settings."""
import ctypes
import errno
import math
import pickle
import random

import numpy

import tap
from binding import MIB, TestCase, pattern, pinbuf


class Buffers(TestCase):
    @tap.need_locked
    def test_new_buffer_is_zeroed_aligned_and_guaranteed(self):
        pinbuf.fill(pinbuf.Buffer("8k", alignment=8192), b"x")
        buffer = pinbuf.Buffer("8 KiB", alignment=8192)
        self.assertEqual(bytes(buffer), bytes(8192))
        self.assertEqual(buffer.address % 8192, 0)
        self.assertEqual(pinbuf.lookup(buffer[100:]), (buffer.address, 8192, tap.GUARANTEE, "heap"))
        self.assertEqual(repr(buffer), f"<pinbuf.Buffer of 8192 bytes, heap, {tap.GUARANTEE}>")
        self.assertEqual(pinbuf.Buffer(10, pageable=True).guarantee, "pageable")

    def test_slices_and_items_follow_bytearray(self):
        rng = random.Random(1)
        model = bytearray(pattern(200))
        buffer = pinbuf.Buffer.copy_of(model)
        for _ in range(1000):
            outer, inner = (slice(*(rng.choice([None, rng.randint(-220, 220)]) for _ in "ab"))
                            for _ in "ab")
            part, view = buffer[outer][inner], memoryview(model)[outer][inner]
            self.assertEqual(list(part), list(view))
            for value in rng.randrange(256), float(rng.randrange(256)), -1, 256, 1 << 70, b"a":
                self.assertEqual(value in part, value in view)
            part[:] = view[:] = rng.randbytes(len(view))
            index = rng.randrange(-200, 200)
            self.assertEqual(buffer[index], model[index])
            buffer[index] = model[index] = rng.randrange(256)
            self.assertTrue(buffer == model and not buffer != model and buffer != model[1:])

    def test_slice_and_view_keep_the_bytes_until_they_go(self):
        buffer = pinbuf.Buffer.copy_of(b"0123456789")
        address, tail, view = buffer.address, buffer[4:], memoryview(buffer)
        del buffer
        self.assertEqual((tail.address, tail.kind, tail), (address + 4, "slice", b"456789"))
        del tail
        self.assertEqual((view[9], pinbuf.lookup(address).size), (ord("9"), 10))
        del view
        self.assertIsNone(pinbuf.lookup(address))

    def test_pickle_copies_the_bytes(self):
        buffer = pinbuf.Buffer.copy_of(b"abcdef")[2:]
        twin = pickle.loads(pickle.dumps(buffer))
        buffer[0] = 0
        self.assertEqual((type(twin), twin), (pinbuf.Buffer, b"cdef"))

    def test_bad_arguments_are_refused(self):
        buffer = pinbuf.Buffer(4)
        for error, words, action in [
                (ValueError, "negative", lambda: pinbuf.Buffer(-1)),
                (TypeError, "float", lambda: pinbuf.Buffer(1.5)),
                (OverflowError, "", lambda: pinbuf.Buffer(1 << 64)),
                (OSError, "4x", lambda: pinbuf.Buffer("4x")),
                (OSError, "power of two", lambda: pinbuf.Buffer(1, alignment=3)),
                (IndexError, "4 bytes", lambda: buffer[4]),
                (IndexError, "4 bytes", lambda: buffer[-5]),
                (ValueError, "step of 2", lambda: buffer[::2]),
                (ValueError, "", lambda: buffer.__setitem__(slice(None), b"12345")),
                (TypeError, "delete", lambda: buffer.__delitem__(0)),
                (TypeError, "unhashable", lambda: hash(buffer)),
                (ValueError, "'auto', 'device', 'fallback'", lambda: pinbuf.set_backend("gpu")),
                (ValueError, "'none', 'locked', 'pinned'", lambda: pinbuf.set_require(2)),
                (OSError, "-2", lambda: pinbuf.set_threads(-2))]:
            self.assertRaisesRegex(error, words, action)


class Copies(TestCase):
    def test_strided_copies_follow_numpy(self):
        rng = random.Random(2)

        def view_of(whole, shape):
            steps = [rng.choice([1, 2, -1, -2]) for _ in shape]
            return whole[(*(slice(None, None, step) for step in steps), ...)][
                (*map(slice, shape), ...)]

        for _ in range(300):
            shape = [rng.randrange(5) for _ in range(rng.randrange(4))]
            dtype, full = numpy.dtype(rng.choice(["u1", "i2", "f4", "c16"])), [8] * len(shape)
            source = numpy.arange(math.prod(full)).astype(dtype).reshape(full)
            source = view_of(source.transpose(rng.sample(range(len(full)), len(full))), shape)
            whole = numpy.zeros(full, dtype)
            target = view_of(whole, shape)
            packed = pinbuf.Buffer(source.nbytes)
            pinbuf.copy(packed, source)
            self.assertEqual(packed, source.tobytes())
            pinbuf.copy(target, rng.choice([source, packed]))
            self.assertEqual(target.tobytes(), source.tobytes())
            self.assertEqual(numpy.count_nonzero(whole), numpy.count_nonzero(source))

    def test_copyv_scatters_and_gathers(self):
        parts = [bytearray(2), pinbuf.Buffer(0), pinbuf.Buffer(3), numpy.zeros(2, "u1")]
        self.assertEqual(pinbuf.copyv(parts, iter([b"abcd", b"ef"])), 6)
        whole = pinbuf.Buffer(7)
        self.assertEqual(pinbuf.copyv(whole, parts, 5), 5)
        self.assertEqual((whole, bytes(parts[3])), (b"abcde\0\0", b"f\0"))

    def test_fill_repeats_a_pattern(self):
        array = numpy.zeros(1001, "f4")
        pinbuf.fill(array, numpy.float32(1.5))
        self.assertEqual(array.tolist(), [1.5] * 1001)

    def test_refused_copy_writes_nothing_and_keeps_no_view(self):
        target, objects = bytearray(8), numpy.array([None])
        for error, words, action in [
                (ValueError, "8 bytes and src has 3", lambda: pinbuf.copy(target, b"abc")),
                (ValueError, "shape", lambda: pinbuf.copy(numpy.ones(2), numpy.ones(4, "f4"))),
                (BufferError, "writable", lambda: pinbuf.copy(b"12345678", target)),
                (TypeError, "Python objects", lambda: pinbuf.copy(objects, target)),
                (TypeError, "Python objects", lambda: pinbuf.fill(objects, b"x")),
                (TypeError, "bytes-like", lambda: pinbuf.copyv([target], [b"a", None])),
                (OSError, "9", lambda: pinbuf.copyv([target], [b"123456789"])),
                (OSError, "overlap", lambda: pinbuf.copyv([target, target], b"x" * 16)),
                (OSError, "pattern", lambda: pinbuf.fill(target, b""))]:
            self.assertRaisesRegex(error, words, action)
        target.append(0)
        self.assertEqual(target, bytes(9))

    def test_field_names_are_not_taken_for_objects(self):
        records = numpy.zeros(2, [("Offset", "u1")])
        pinbuf.copy(records, b"ab")
        self.assertEqual(records.tobytes(), b"ab")

    def test_copies_release_the_gil(self):
        one, other = pinbuf.Buffer(MIB), pinbuf.Buffer(MIB)
        self.assert_releases_gil(lambda: pinbuf.copy(one, other))
        self.assert_releases_gil(lambda: pinbuf.copyv([one], [other]))
        self.assert_releases_gil(lambda: pinbuf.fill(one, b"ab"))


class Process(TestCase):
    def test_limit_gives_the_library_message(self):
        self.addCleanup(pinbuf.set_limit, None)
        pinbuf.set_limit("4m")
        library = ctypes.CDLL(pinbuf.library_path())
        library.pinbuf_last_error.restype = ctypes.c_char_p
        with self.assertRaisesRegex(OSError, "PINBUF_LIMIT") as caught:
            pinbuf.Buffer("64m")
        self.assertEqual(caught.exception.args,
                         (errno.ENOMEM, library.pinbuf_last_error().decode()))

    def test_stats_and_trim_see_a_buffer(self):
        pinbuf.trim()
        before = pinbuf.stats()
        buffer = pinbuf.Buffer(5 * MIB)
        self.assertEqual(pinbuf.stats()["live_bytes"], before["live_bytes"] + 5 * MIB)
        del buffer
        self.assertGreaterEqual(pinbuf.trim(), 5 * MIB)
        self.assertEqual(pinbuf.stats()["held_bytes"], before["held_bytes"])

    def test_settings_reach_the_library(self):
        done = tap.run("/usr/bin/python3", "-c", "import pinbuf; pinbuf.set_backend('fallback');"
                       "pinbuf.set_require('pinned'); pinbuf.Buffer(1)", status=1,
                       env={"PYTHONPATH": str(tap.BUILD / "python")})
        self.assertIn(f"OSError: [Errno {errno.ENODEV}]", done.stderr)


if __name__ == "__main__":
    tap.main()

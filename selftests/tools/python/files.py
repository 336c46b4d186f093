#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Python: loading, streaming and saving."""
import errno
import os
import queue
import signal
import subprocess
import threading

import numpy

import tap
from binding import MIB, TestCase, pinbuf


class Loading(TestCase):
    def test_every_mode_gives_the_range(self):
        path, data = self.file(73)
        for mode in ("read", "direct", "map", "lazy"):
            self.assertEqual(pinbuf.load(path, 30, mode=mode), data[30:])
            self.assertEqual(pinbuf.load(path, 73, mode=mode), b"")
            self.assertEqual(pinbuf.load_ranges(path, [(70, None), [5, 10], (0, 8)], mode=mode),
                             [data[70:], data[5:15], data[:8]])
        self.assertEqual(pinbuf.load_ranges(path, []), [])

    @tap.need_locked
    def test_loaded_bytes_have_the_guarantee(self):
        path, data = self.file(3 * MIB)
        buffer = pinbuf.load(path)
        self.assertEqual((buffer.guarantee, buffer), (tap.GUARANTEE, data))
        self.assertEqual(pinbuf.load(path, pageable=True).guarantee, "pageable")

    def test_any_path_or_open_file_will_do(self):
        path, data = self.file(100)
        path = path.rename(self.dir / os.fsdecode(b"\xff\n"))
        with open(path, "rb") as file:
            for source in (path, str(path), bytes(path), file, file.fileno()):
                self.assertEqual(pinbuf.load(source, size=50), data[:50])
                self.assertEqual(pinbuf.load_ranges(source, [(1, 2)]), [data[1:3]])
                self.assertEqual(next(pinbuf.stream(source)).buffer, data)

    def test_errors_name_the_cause(self):
        path, _ = self.file(73)
        self.assertRaisesRegex(FileNotFoundError, "absent", pinbuf.load, self.dir / "absent")
        self.assertRaises(IsADirectoryError, pinbuf.load, self.dir)
        with self.refused(errno.ERANGE, "73"):
            pinbuf.load_ranges(path, [(0, 1), (70, 4)])
        self.assertRaisesRegex(ValueError, "'read', 'direct'", pinbuf.load, path, mode="fast")
        self.assertRaisesRegex(ValueError, "null", pinbuf.load, f"{path}\0")
        self.assertRaisesRegex(TypeError, "pair", pinbuf.load_ranges, path, [0, 10])
        self.assertRaisesRegex(ValueError, "negative", pinbuf.load_ranges, path, [(0, -1)])

    def test_maps_are_as_writable_as_asked(self):
        path, data = self.file(100)
        plain = pinbuf.load(path, mode="map")
        self.assertTrue(plain.readonly and memoryview(plain[1:]).readonly)
        self.assertRaises(TypeError, plain.__setitem__, 0, 1)
        self.assertRaises(BufferError, pinbuf.fill, plain, b"x")
        pinbuf.load(path, mode="map", map="private")[:2] = b"no"
        pinbuf.load(path, mode="map", map="shared")[2:5] = b"yes"
        self.assertEqual(path.read_bytes(), data[:2] + b"yes" + data[5:])

    @tap.need_locked
    def test_map_locks_and_unlocks(self):
        buffer = pinbuf.load(self.file(100)[0], mode="map")
        buffer.lock()
        self.assertEqual(buffer.guarantee, "locked")
        buffer.unlock()
        self.assertEqual(buffer.guarantee, "pageable")

    def test_lazy_buffer_loads_on_first_use_or_raises(self):
        path, data = self.file(10000)
        lazy = pinbuf.load(path, mode="lazy")
        part = lazy[100:][50:60]
        self.assertEqual((len(part), part.loaded), (10, False))
        self.assertEqual((bytes(part), part.loaded, lazy.loaded), (data[150:160], True, False))
        os.truncate(path, 10)
        for use in (memoryview, pinbuf.Buffer.fetch, numpy.from_dlpack, list):
            self.assertRaisesRegex(OSError, "data", use, lazy)

    def test_read_into_fills_an_array(self):
        path, data = self.file(100)
        array = numpy.zeros((2, 3), "i4")
        pinbuf.read_into(path, array, 7)
        self.assertEqual(array.tobytes(), data[7:31])
        with self.refused(errno.ERANGE), open(path) as file:
            pinbuf.read_into(file, array, 77)

    def test_progress_is_heard_and_its_exception_ends_the_load(self):
        path, _ = self.file(3 * MIB)
        heard = []
        pinbuf.load(path, progress=lambda done, total: heard.append((done, total)))
        self.assertEqual(heard[-1], (3 * MIB, 3 * MIB))
        before = pinbuf.stats()["live_bytes"]
        for stop in (lambda done, total: 1 / 0, lambda done, total: 1 / (total - done)):
            self.assertRaises(ZeroDivisionError, pinbuf.load, path, progress=stop)
            self.assertRaises(ZeroDivisionError, pinbuf.load_ranges, path, [(0, 9)], progress=stop)
        self.assertEqual(pinbuf.stats()["live_bytes"], before)

    def test_signal_ends_a_load_early(self):
        self.interrupt_on_alarm()
        with subprocess.Popen(["sh", "-c", "for i in $(seq 400); do head -c 1M /dev/zero || exit;"
                               "sleep 0.01; done"], stdout=subprocess.PIPE) as writer:
            with self.assertRaises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                pinbuf.load(writer.stdout, pageable=True)
        self.assertNotEqual(writer.returncode, 0)

    def test_files_release_the_gil(self):
        path, _ = self.file(MIB)
        self.assert_releases_gil(lambda: pinbuf.load(path))
        lazy = pinbuf.load(path, mode="lazy")
        self.assert_releases_gil(lambda: lazy[1:].address)


class Saving(TestCase):
    def test_parts_of_any_kind_replace_the_file(self):
        path, data = self.file(100)
        pinbuf.save(path, b"head", pinbuf.load(path, 90, mode="lazy"), numpy.ones(2, "u1"), b"")
        self.assertEqual(path.read_bytes(), b"head" + data[90:] + b"\1\1")

    def test_open_file_is_written_in_order(self):
        with open(self.dir / "out", "wb") as file:
            file.write(b"1")
            pinbuf.save(file, b"2")
            file.write(b"3")
        self.assertEqual((self.dir / "out").read_bytes(), b"123")

    def test_failure_leaves_the_old_file(self):
        path, data = self.file(100)
        self.assertRaises(TypeError, pinbuf.save, path, b"a", "text", b"b")
        self.assertRaises(ZeroDivisionError, pinbuf.save, path, b"a", progress=lambda *_: 1 / 0)
        self.assertRaises(TypeError, pinbuf.save)
        self.assertEqual(path.read_bytes(), data)


class Streaming(TestCase):
    def test_ranges_arrive_in_order_through_few_buffers(self):
        path, data = self.file(MIB)
        ranges = [(500_000, 300_000), (7, 0), (0, 100), (900_000, None)]
        got = [b""] * len(ranges)
        for chunk in pinbuf.stream(path, ranges, buffers=2, buffer_size="64k"):
            self.assertEqual(chunk.range_offset, len(got[chunk.range]))
            self.assertEqual(chunk.file_offset, ranges[chunk.range][0] + chunk.range_offset)
            got[chunk.range] += bytes(chunk.buffer)
        self.assertEqual(got, [data[offset:][:size] for offset, size in ranges])
        self.assertEqual(chunk.range_size, MIB - 900_000)

    def test_holding_every_buffer_is_an_error_that_loses_nothing(self):
        path, data = self.file(MIB)
        with pinbuf.stream(path, buffers=2, buffer_size="64k") as chunks:
            held = [next(chunks), next(chunks)]
            with self.refused(errno.ETIMEDOUT, "drop or copy earlier chunks"):
                next(chunks)
            del held[0]
            self.assertEqual(next(chunks).file_offset, 128 << 10)
        self.assertEqual(held[0].buffer, data[64 << 10:128 << 10])
        self.assertRaisesRegex(ValueError, "closed", next, chunks)

    def test_another_thread_may_release_the_chunks(self):
        path, data = self.file(MIB)
        work, got = queue.Queue(), []
        consumer = threading.Thread(target=lambda: got.extend(map(bytes, iter(work.get, None))))
        consumer.start()
        for chunk in pinbuf.stream(path, buffers=2, buffer_size="64k", timeout=None):
            work.put(chunk.buffer)
        work.put(None)
        consumer.join()
        self.assertEqual(b"".join(got), data)

    def test_signal_or_close_ends_an_endless_wait(self):
        chunks = pinbuf.stream(self.file(MIB)[0], buffers=1, buffer_size="64k", timeout=None)
        held = next(chunks)
        self.interrupt_on_alarm()
        with self.assertRaises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            next(chunks)
        threading.Timer(0.05, chunks.close).start()
        self.assertRaisesRegex(ValueError, "closed", next, chunks)
        self.assertEqual(len(held.buffer), 64 << 10)


class Pieces(TestCase):
    def test_pieces_of_several_files_load_and_stream(self):
        path, data = self.file(1000)
        (self.dir / "other").write_bytes(b"other")
        file, dst = self.enterContext(open(path, "rb")), bytearray(4)
        pieces = [pinbuf.Piece(path, 10, 2, rows=3, pitch=100), pinbuf.Piece(self.dir / "other"),
                  pinbuf.Piece(file.fileno(), 998), pinbuf.Piece(path, 0, 5, rows=0)]
        wanted = [data[10:12] + data[110:112] + data[210:212], b"other", data[998:], b""]
        loaded = pinbuf.load_pieces([*pieces, pinbuf.Piece(path, rows=2, pitch=7, dst=dst)],
                                    mode="auto")
        self.assertEqual((loaded, dst), ([*wanted, None], data[:2] + data[7:9]))
        self.assertEqual([bytes(chunk.buffer) for chunk in pinbuf.stream_pieces(pieces)], wanted)
        dst.clear()

    def test_bad_pieces_are_refused(self):
        path, _ = self.file(1000)
        for error, piece in ((ValueError, pinbuf.Piece(path, 0, 5, dst=bytearray(4))),
                             (ValueError, pinbuf.Piece(path, 0, 1 << 62, 4, dst=bytearray())),
                             (BufferError, pinbuf.Piece(path, dst=b"frozen")), (TypeError, path),
                             (OSError, pinbuf.Piece(path, 0, 10, rows=2, pitch=995))):
            self.assertRaises(error, pinbuf.load_pieces, [pinbuf.Piece(path), piece])

    def test_loads_take_a_heap(self):
        path, data = self.file(1000)
        heap = pinbuf.Heap()
        buffer = pinbuf.load(path, heap=heap)
        self.assertEqual((buffer, heap.stats()["live_bytes"]), (data, 1000))
        self.assertRaisesRegex(ValueError, "lazy", pinbuf.load, path, mode="lazy", heap=heap)
        chunks = pinbuf.stream(path, heap=heap)
        self.assertGreater(heap.stats()["live_bytes"], 1000)
        del heap
        self.assertEqual(next(chunks).buffer, data)


if __name__ == "__main__":
    tap.main()

#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""pinbuf.safetensors by itself, with NumPy: formats, damage, slices, memory and saving."""
import contextlib
import errno
import io
import json
import os
import pickle
import zipfile

import numpy
import tap
from binding import MIB, TestCase, pattern, pinbuf, python, seeded
from checkpoints import tensor, write, write_shards
from pinbuf.safetensors import SafetensorError, safe_open
from pinbuf.safetensors.numpy import load_file, save_file

IMPORT = "import numpy, pinbuf; from pinbuf.safetensors.numpy import *\n"


def as_bytes(tensors):
    return {name: array.tobytes() for name, array in tensors.items()}


class Case(TestCase):
    def setUp(self):
        super().setUp()
        self.path = self.dir / "model.safetensors"

    def assert_refused(self, path, *words, **options):
        with self.assertRaises(SafetensorError) as caught:
            load_file(path, **options)
        for word in path.name, *words:
            self.assertIn(word, str(caught.exception))


class Format(Case):
    def test_data_at_any_byte_comes_out_aligned_writable_and_ours(self):
        header = json.dumps({"b": tensor("F64", [2, 500], 3, 8003), "a": tensor("U8", [3], 0, 3)})
        data = pattern(8003)
        for spaces in range(9):
            write(self.path, f"{' ' * spaces}{header} ".encode(), data)
            for mode in "auto", "read", "direct":
                tensors = load_file(self.path, mode=mode)
                self.assertEqual(list(as_bytes(tensors).items()),
                                 [("a", data[:3]), ("b", data[3:])])
                for array in tensors.values():
                    self.assertEqual((array.ctypes.data % 64, array.flags.writeable), (0, True))
                    self.assertEqual(pinbuf.lookup(array).guarantee, tap.GUARANTEE)

    def test_scalars_empties_null_metadata_and_unknown_fields(self):
        write(self.path, {"__metadata__": None, "one": tensor("I16", [], 0, 2) | {"new": [1.5]},
                          "none": tensor("F32", [3, 0], 0, 0), "": tensor("U8", [0], 2, 2)},
              b"\7\0")
        with safe_open(self.path, "np") as file:
            self.assertEqual((file.keys(), file.metadata()), (["", "none", "one"], None))
            self.assertEqual((file.get_tensor("one").shape, file.get_tensor("one")), ((), 7))
            self.assertEqual(file.get_tensor("none").shape, (3, 0))
            self.assertRaisesRegex(SafetensorError, "'two'", file.get_tensor, "two")
        self.assertRaisesRegex(SafetensorError, "closed", file.keys)
        self.assertEqual(load_file(write(self.path, {})), {})

    def test_sizes_are_counted_in_bits(self):
        write(self.path, {"f4": tensor("F4", [2, 3], 0, 3), "f6": tensor("F6_E2M3", [4], 3, 6),
                          "u8": tensor("U8", [1], 6, 7)}, b"123456x")
        self.assertEqual(as_bytes(load_file(self.path, names=["u8"])), {"u8": b"x"})
        self.assert_refused(self.path, "'f4'", "NumPy lacks", "ml_dtypes")
        self.assert_refused(self.path, "'f4'", "splits a byte", slices={"f4": 1})

    def test_more_dimensions_than_numpy_has_are_named(self):
        most = 32 if numpy.__version__ < "2" else 64
        write(self.path, {"deep": tensor("U8", [1] * most, 0, 1)}, b"x")
        self.assertEqual(load_file(self.path)["deep"].ndim, most)
        self.assert_refused(self.path, "'deep'", f"allows {most}", slices={"deep": (None,)})

    def test_damage_is_named_before_any_allocation(self):
        allocations = pinbuf.stats()["allocations"]
        for bad, size, cause in (
                (tensor("U8", [4], 5, 9), 9, "hole of 1"), (tensor("U8", [4], 3, 7), 7, "'good'"),
                (tensor("U8", [4], 4, 8), 7, "cut short"), (tensor("U8", [4], 4, 8), 9, "follow"),
                (tensor("U8", [1 << 50], 4, 4 + (1 << 50)), 8, "cut short"),
                (tensor("F32", [2], 4, 8), 8, "takes 8"), (tensor("F4", [3], 4, 6), 6, "takes 1.5"),
                (tensor("F31", [1], 4, 8), 8, "F31"), (tensor(["U8"], [4], 4, 8), 8, "dtype"),
                (tensor("U8", [-2, -2], 4, 8), 8, "shape"), (tensor("U8", [4.0], 4, 8), 8, "shape"),
                (tensor("U8", [True], 4, 5), 5, "shape"), (tensor("U8", [1] * 65, 4, 5), 5, "64"),
                (tensor("U8", [1 << 62, 4, 0], 4, 4), 4, "no array"), ({"dtype": "U8"}, 4, "shape"),
                (tensor("U8", [4], 8, 4), 8, "data_offsets"), (None, 4, "object")):
            write(self.path, {"good": tensor("U8", [4], 0, 4), "bad": bad}, bytes(size))
            self.assert_refused(self.path, "'bad'", cause)
        for header, cause in ((b"{", "damaged"), (b" ", "damaged"), (b"[]", "object"),
                              (b'{"\xff": 1}', "utf-8"), (b'{"a": 1, "a": 1}', "twice"),
                              (b'{"a": NaN}', "NaN"), (b'{"\\ud800": 1}', "surrogate"),
                              (b"[" * 100_000, "deep"), (b'{"__metadata__": {"a": 1}}', "texts")):
            self.assert_refused(write(self.path, header), cause)
        self.assertEqual(pinbuf.stats()["allocations"], allocations)

    def test_other_files_are_called_what_they_seem(self):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as opened:
            opened.writestr("data.pkl", b"")
        for contents, cause in (
                (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "LFS pointer"),
                (b"\n<!DOCTYPE html><html>", "HTML"), (archive.getvalue(), "torch.save"),
                *((pickle.dumps({"a": 1}, protocol), "pickle") for protocol in (2, 3, 4, 5)),
                (pickle.dumps(1, 4), "pickle"), (b"GGUF\3\0\0\0\0", "GGUF"), (b"", "after 0 bytes"),
                (b"Entry not found\n", "plain text"), (bytes(4096), "zeroes"),
                (b"\x80\2\0\0\0\0\0\0{", "inside its header"),
                ((100_000_001).to_bytes(8, "little"), "limit is 100000000")):
            self.path.write_bytes(contents)
            self.assert_refused(self.path, cause)
        os.mkfifo(self.dir / "pipe")
        with self.refused(errno.ESPIPE, "regular"):
            load_file(self.dir / "pipe")

    def test_a_file_that_is_replaced_is_not_misread(self):
        save_file({"a": numpy.ones(4)}, self.path)
        with contextlib.chdir(self.dir):
            file = safe_open(self.path.name, "np")
        self.assertEqual(file.get_tensor("a").sum(), 4)
        for size in 40, 1:
            save_file({"b": numpy.zeros(size)}, self.path)
            self.assertRaisesRegex(SafetensorError, "has changed", file.get_tensor, "a")


class Shards(Case):
    WHOLE = {"a": b"1", "b": b"22", "c": b"333"}

    def setUp(self):
        super().setUp()
        self.index = write_shards(self.dir, [{"a": b"1", "b": b"22"}, {"c": b"333"}])

    def test_an_index_or_a_folder_loads_all(self):
        for path in self.index, self.dir, bytes(self.dir):
            self.assertEqual(as_bytes(load_file(path)), self.WHOLE)
        self.assertEqual(safe_open(self.dir, "np").get_slice("c")[1:].tobytes(), b"33")

    def test_shards_lie_beside_the_link_not_its_target(self):
        for folder in "blobs", "snapshot":
            (self.dir / folder).mkdir()
        for number, file in enumerate(list(self.dir.glob("*.*"))):
            file.rename(self.dir / f"blobs/{number}")
            (self.dir / "snapshot" / file.name).symlink_to(f"../blobs/{number}")
        self.assertEqual(as_bytes(load_file(self.dir / "snapshot")), self.WHOLE)

    def test_an_index_as_editors_save_it(self):
        text = self.index.read_text().replace("\n", "\r\n").replace('"part', '"./part')
        text = text.replace("{}", '{"loss": NaN}')
        for encoding in "utf-8-sig", "utf-16":
            self.index.write_text(text, encoding)
            self.assertEqual(as_bytes(load_file(self.index)), self.WHOLE)

    def test_the_index_decides_between_shards(self):
        write(self.dir / "patch", {"a": tensor("U8", [1], 0, 1)}, b"9")
        self.index.write_text('{"weight_map": {"a": "patch", "b": "part-0.safetensors"}}')
        self.assertEqual(as_bytes(load_file(self.index)), {"a": b"9", "b": b"22"})

    def test_a_bad_index_is_refused(self):
        shard = self.dir / "part-0.safetensors"
        for place in (str(shard), f"../{self.dir.name}/{shard.name}", "", "\0", 1,
                      "part-1.safetensors"):
            self.index.write_text(json.dumps({"weight_map": {"a": place}}))
            self.assert_refused(self.index, "'a'")
        for text, cause in (('{"weight_map": {\n"a": "b",}}', "line 2"), ("{}", "weight_map"),
                            ("// notes\n{}", "at '// notes"), ("", "at its end"),
                            ("version https://git-lfs.github.com/spec/v1", "LFS")):
            self.index.write_text(text)
            self.assert_refused(self.index, cause)

    def test_a_folder_must_say_which_files(self):
        self.index.unlink()
        self.assert_refused(self.dir, "2 candidates")
        (self.dir / "part-0.safetensors").rename(self.dir / "._part-1.safetensors")
        self.assertEqual(list(load_file(self.dir)), ["c"])
        (self.dir / "part-1.safetensors").unlink()
        self.assertRaises(FileNotFoundError, load_file, self.dir)

    def test_a_filter_needs_only_its_shards(self):
        (self.dir / "part-1.safetensors").unlink()
        for names in ["b"], "b", lambda name: name == "b":
            self.assertEqual(as_bytes(load_file(self.index, names=names)), {"b": b"22"})
        self.assertRaisesRegex(FileNotFoundError, "'c'.*part-1", load_file, self.index)
        self.assert_refused(self.index, "'typo'", names=["b", "typo"])
        self.assert_refused(self.index, "'typo'", names=["b"], slices={"typo": 0})

    def test_1000_shards_of_100000_tensors_need_few_descriptors(self):
        write_shards(self.dir, [{f"{shard}.{number}": bytes([shard % 256, number])
                                 for number in range(100)} for shard in range(1000)])
        done = python(IMPORT + f"""tensors = load_file({str(self.dir)!r})
print(sum(name == f'{{name.split(".")[0]}}.{{b}}' and int(name.split('.')[0]) % 256 == a
          for name, array in tensors.items() for a, b in [array.tobytes()]))""",
                      "prlimit", "--nofile=256", PINBUF_REQUIRE="none")
        self.assertEqual(done.stdout, "100000\n")


class Slices(Case):
    def test_random_indices_agree_with_numpy(self):
        random = seeded()

        def item(length):
            ends = [None, *range(-length - 1, length + 2)]
            return random.choice([random.randrange(-length, length), slice(None), slice(
                random.choice(ends), random.choice(ends), random.choice([None, None, 2, 3]))])

        shapes = [[random.randint(1, 7) for _ in range(number % 5)] for number in range(30)]
        arrays = {str(number): numpy.arange(numpy.prod(shape), dtype=random.choice(["u1", "i4"]))
                  .reshape(shape) for number, shape in enumerate(shapes)}
        save_file(arrays, self.path)
        file = safe_open(self.path, "np")
        for _ in range(30):
            indices = {}
            for name, array in arrays.items():
                index = list(map(item, array.shape))
                start = random.randint(0, len(index))
                index[start:random.randint(start, len(index))] = [...]
                index.insert(random.randint(0, len(index)), None)
                indices[name] = tuple(index)
            for name, part in load_file(self.path, slices=indices).items():
                for got in part, file.get_slice(name)[indices[name]]:
                    numpy.testing.assert_array_equal(got, arrays[name][indices[name]], strict=True)

    def test_a_rank_takes_its_columns(self):
        matrix = numpy.arange(1 << 18, dtype="int32").reshape(64, -1)
        save_file({"w": matrix, "b": matrix[0]}, self.path)
        totals = []
        tensors = load_file(self.path, progress=lambda done, total: totals.append(total),
                            slices=lambda name, shape: numpy.s_[:, shape[1] // 2:]
                            if len(shape) == 2 else None)
        self.assertEqual(as_bytes(tensors), as_bytes({"w": matrix[:, 2048:], "b": matrix[0]}))
        self.assertEqual(totals[-1], matrix.nbytes // 2 + matrix[0].nbytes)

    def test_other_indices(self):
        matrix = numpy.arange(12).reshape(3, 4)
        save_file({"w": matrix}, self.path)
        part = safe_open(self.path, "np").get_slice("w")
        self.assertEqual((part.get_shape(), part.get_dtype()), ([3, 4], "I64"))
        for index in [2, 0], numpy.s_[::-1], numpy.int8(-1), True, numpy.array([1]), matrix > 5:
            numpy.testing.assert_array_equal(part[index], matrix[index], strict=True)
        for index in 3, (0, -5), (0, 0, 0), (..., ...), [2, 0], numpy.s_[::0]:
            self.assertRaisesRegex(IndexError, "'w'", load_file, self.path, slices={"w": index})


class Memory(Case):
    def test_shared_by_default_and_private_on_request(self):
        save_file({"a": numpy.zeros(1)}, self.path)
        arrays = [load_file(self.path)["a"], load_file(self.path, private=True)["a"],
                  safe_open(self.path, "np", private=True).get_tensor("a")]
        if not (child := os.fork()):
            for array in arrays:
                array[0] = 1
            os._exit(0)
        os.waitpid(child, 0)
        self.assertEqual([array[0] for array in arrays], [1, 0, 0])

    def test_small_tensors_do_not_hold_the_model(self):
        save_file({f"{layer}.{name}": numpy.zeros(size, "uint8") for layer in range(16)
                   for name, size in (("norm", 8192), ("weight", 6 * MIB))}, self.path)
        done = python(IMPORT + f"""tensors = load_file({str(self.path)!r})
tensors = [array for name, array in tensors.items() if 'norm' in name]
pinbuf.trim(); print(pinbuf.stats()['held_bytes'])""", PINBUF_REQUIRE="none")
        self.assertLessEqual(int(done.stdout), 16 * MIB)

    def test_a_low_limit_gives_one_warning_unless_there_is_a_requirement(self):
        save_file({"a": numpy.ones(16 * MIB, "uint8")}, self.path)
        code = IMPORT + f"""path = {str(self.path)!r}
save_file(load_file(path), path, background=True).wait(); print(load_file(path)['a'].sum())"""
        done = python(code, *tap.with_memlock(8 * MIB), PINBUF_BACKEND="fallback")
        self.assertEqual((int(done.stdout), done.stderr.count("RuntimeWarning")), (16 * MIB, 1))
        done = python(code, *tap.with_memlock(8 * MIB), PINBUF_BACKEND="fallback",
                      PINBUF_REQUIRE="locked", status=1)
        self.assertIn("ulimit -l", done.stderr)

    def test_progress_is_shown_on_request_and_can_end_a_load(self):
        with contextlib.redirect_stderr(io.StringIO()) as shown:
            save_file({"a": numpy.ones(MIB, "uint8")}, self.path, progress=True)
            load_file(self.path)
            load_file(self.path, progress=True)
        self.assertRegex(shown.getvalue(), r"\Asaving .*\nloading \[#+\] 1.0 of 1.0 MiB\n\Z")
        live = pinbuf.stats()["live_bytes"]
        self.assertRaises(ZeroDivisionError, load_file, self.path,
                          progress=lambda done, total: 1 / (total - done))
        self.assertEqual(pinbuf.stats()["live_bytes"], live)


class Saving(Case):
    def test_any_layout_and_byte_order(self):
        matrix = numpy.arange(6, dtype=">i4").reshape(2, 3)
        arrays = {"big": matrix, "turned": matrix.T, "scalar": numpy.float16(2),
                  "é\n\"": matrix[:0]}
        save_file(arrays, self.path, {"note": "ü"})
        self.assertEqual({name: array.tolist() for name, array in load_file(self.path).items()},
                         {name: array.tolist() for name, array in arrays.items()})
        self.assertEqual(safe_open(self.path, "np").metadata(), {"note": "ü"})

    def test_what_cannot_be_saved_leaves_the_old_file(self):
        self.path.write_text("old")
        for name, array in (("a", [1]), ("a", numpy.array(["x"])), ("a", numpy.ones(1, complex)),
                            ("__metadata__", numpy.ones(1)), (1, numpy.ones(1))):
            self.assertRaisesRegex(SafetensorError, f"{name!r} in '/.*{self.path.name}'",
                                   save_file, {name: array}, self.path)
        self.assertRaises(TypeError, save_file, {}, self.path, {"step": 1})
        self.assertEqual(self.path.read_text(), "old")

    def test_the_background_saves_snapshots_in_order_and_before_the_exit(self):
        done = python(IMPORT + f"""import os; array = numpy.zeros(1 << 20, 'uint8')
os.chdir({str(self.dir)!r})
for _ in range(5):
    save_file(dict(a=array), 'model.safetensors', background=True)
    array += 1
os.chdir('..')""")
        self.assertEqual((done.stderr, set(load_file(self.path)["a"].tobytes())), ("", {4}))

    def test_a_last_save_wins_over_one_in_the_background(self):
        earlier = save_file({"old": numpy.zeros(4 * MIB, "uint8")}, self.path, background=True)
        save_file({"new": numpy.ones(1)}, self.path)
        earlier.wait()
        self.assertEqual(list(load_file(self.path)), ["new"])

    def test_a_failure_in_the_background_is_raised_or_else_printed(self):
        self.path.write_text("old")
        start = IMPORT + f"""import resource; pinbuf.Heap.default().reserve('2m')
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
save = save_file(dict(a=numpy.ones(9999)), {str(self.path)!r}, background=True)\n"""
        for rest, status, words in (("save.wait()", 1, "Errno 27"), ("", 0, "background failed"),
                                    ("del save", 0, "background failed")):
            done = python(start + rest, status=status)
            self.assertIn(words, done.stderr)
            self.assertEqual(done.stderr.count("background failed"), 1 - status)
        self.assertEqual((self.path.read_text(), os.listdir(self.dir)), ("old", [self.path.name]))


if __name__ == "__main__":
    tap.main()

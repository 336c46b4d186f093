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
import warnings
import zipfile
from unittest import mock

import numpy
import tap
from binding import MIB, TestCase, pattern, pinbuf, python, seeded
from checkpoints import tensor, write, write_shards
from pinbuf.safetensors import SafetensorError, Unsupported, _file, safe_open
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
                tensors = load_file(self.path, mode=mode, pin_memory=True)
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

    def test_what_we_cannot_do_is_told_apart_before_any_memory_is_taken(self):
        size = 1 << 40
        write(self.path, {"a": tensor("U8", [size], 0, size)})
        os.truncate(self.path, self.path.stat().st_size + size)
        held = pinbuf.stats()["peak_held_bytes"]
        for arguments in ("tf",), ("np", "cuda"):
            self.assertRaises(Unsupported, safe_open, self.path, *arguments)
        with self.assertRaises(Unsupported) as caught:
            load_file(self.path)
        error = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual((type(error), error.errno), (type(caught.exception), errno.ENOMEM))
        self.assertEqual(pinbuf.stats()["peak_held_bytes"], held)


class Versions(Case):
    """Past a share of the descriptors, a file is held by a mapping."""

    def handles(self):
        save_file({"a": numpy.ones((4, 2000)), "b": numpy.ones(3)}, self.path)
        files = []
        for share in 1, 1 << 40:
            with mock.patch.object(_file, "_SHARE_OF_DESCRIPTORS", share), \
                    contextlib.chdir(self.dir):
                files += [safe_open(self.path.name, "np", **options)
                          for options in ({}, {"mode": "map"}, {"pin_memory": True})]
        return files

    def test_a_handle_reads_what_it_opened(self):
        for change in (lambda: save_file({"b": numpy.zeros(9000)}, self.path), self.path.unlink,
                       lambda: self.path.rename(self.dir / "old"), lambda: self.path.chmod(0o600)):
            files = self.handles()
            change()
            for file in files:
                with file:
                    part = file.get_slice("a")
                    sums = [file.get_tensor("b").sum(), file.get_tensors()["a"].sum()]
                self.assertEqual(sums + [part[1:, 5::2].sum(), part[3].sum()],
                                 [3, 8000, 2994, 2000])

    def test_a_file_that_is_rewritten_in_place_is_an_error(self):
        for size in 0, None:
            files = self.handles()
            self.path.write_bytes(bytes(self.path.stat().st_size)[:size])
            os.utime(self.path, (1, 1))
            for file in files:
                for read in file.get_tensors, lambda: file.get_tensor("b"):
                    with self.refused(errno.EIO, "has changed"):
                        read()
                    self.assertRaises(SafetensorError, read)

    def test_a_file_that_is_cut_short_and_then_removed_is_an_error(self):
        files = self.handles()
        os.truncate(self.path, 0)
        self.path.unlink()
        for file in files:
            with self.refused(errno.EIO, "has changed"):
                file.get_tensor("a")

    def test_a_load_outlives_a_new_version_but_not_a_write(self):
        save_file({"a": numpy.ones(4)}, self.path)
        loaded = load_file(self.path, progress=lambda *_: save_file({"a": numpy.zeros(4)},
                                                                    self.path))
        self.assertEqual(loaded["a"].sum(), 4)
        with self.refused(errno.EIO, "has changed"):
            load_file(self.path, progress=lambda *_: os.utime(self.path, (1, 1)))

    def test_3000_handles_fit_in_1024_descriptors(self):
        for number in range(3000):
            write(self.dir / str(number), {"a": tensor("U16", [], 0, 2)},
                  number.to_bytes(2, "little"))
        done = python(IMPORT + f"""import os; os.chdir({str(self.dir)!r})
files = [safe_open(str(n), 'np', mode=('auto', 'map')[n % 2]) for n in range(3000)]
for name in os.listdir()[::2]: os.unlink(name)
tensors = [file.get_tensor('a') for file in files]
print(tensors == list(range(3000)), len([os.dup(0) for _ in range(700)]))""",
                      "prlimit", "--nofile=1024")
        self.assertEqual(done.stdout, "True 700\n")


class Maps(Case):
    def test_tensors_lie_in_the_file_unless_misaligned_or_with_gaps(self):
        header = {"a": tensor("U8", [2, 3], 0, 6), "b": tensor("I32", [1], 6, 10),
                  "c": tensor("I16", [2, 2], 10, 18), "none": tensor("U8", [0], 18, 18)}
        write(self.path, json.dumps(header).encode().ljust(512), pattern(18))
        slices = {"a": numpy.s_[:, 1], "c": 1}
        for writable in True, False:
            tensors = load_file(self.path, mode="map", writable=writable, slices=slices)
            self.assertEqual(as_bytes(tensors), as_bytes(load_file(self.path, slices=slices)))
            self.assertEqual([pinbuf.lookup(tensors[name]).kind for name in "abc"],
                             ["heap", "heap", "map"])
            for array in tensors.values():
                self.assertEqual((array.flags.aligned, array.flags.writeable), (True, writable))
            self.assertEqual(pinbuf.lookup(tensors["c"]).guarantee,
                             "locked" if writable else tap.GUARANTEE)

    def test_a_write_stays_in_its_tensor(self):
        save_file({"a": numpy.ones((2, MIB), "uint8")}, self.path)
        file = safe_open(self.path, "np", mode="map")
        for read in (lambda: file.get_tensor("a"), lambda: file.get_slice("a")[...],
                     lambda: file.get_slice("a")[1], lambda: file.get_tensors()["a"],
                     lambda: load_file(self.path, mode="map")["a"]) * 2:
            array = read()
            self.assertEqual((array.min(), pinbuf.lookup(array).kind), (1, "map"))
            array[...] = 0

    def test_past_the_limit_a_view_is_pageable_with_no_warning(self):
        save_file({"a": numpy.ones(16 * MIB, "uint8")}, self.path)
        done = python(IMPORT + f"""path = {str(self.path)!r}
for a in load_file(path, mode='map')['a'], safe_open(path, 'np', mode='map').get_tensor('a'):
    print(int(a.sum()) >> 20, pinbuf.lookup(a).guarantee)""", *tap.with_memlock(8 * MIB))
        self.assertEqual((done.stdout, done.stderr), ("16 pageable\n" * 2, ""))

    def test_options_that_contradict_each_other_are_refused(self):
        for options in (dict(writable=False), dict(mode="map", pin_memory=True),
                        dict(mode="map", private=True), dict(mode="map", keep="a")):
            self.assertRaises(ValueError, load_file, self.path, **options)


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
        self.enterContext(warnings.catch_warnings(action="error"))
        self.assertEqual(as_bytes(load_file(self.index)), {"a": b"9", "b": b"22"})

    def test_what_an_index_omits_is_warned_of(self):
        (self.dir / "part-1.safetensors").rename(self.dir / "m-2-of-2.safetensors")
        for name, shard, words in (("a", "part-0", "omits 1 .* 'b'"), ("c", "m-2-of-2", "1 of 2")):
            self.index.write_text(json.dumps({"weight_map": {name: f"{shard}.safetensors"}}))
            with self.assertWarnsRegex(RuntimeWarning, words):
                self.assertEqual(list(load_file(self.dir)), [name])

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

    def test_a_folder_gives_its_plain_model_or_else_its_only_variant(self):
        """Each file or index holds a tensor that is named after it."""
        for number, (files, variant, outcome) in enumerate((
                ("m.fp16.S m.S", None, "m.S"), ("m.fp16.S m.S", "fp16", "m.fp16.S"),
                ("v1.5.S v1.5.fp16.S", None, "v1.5.S"), ("m.fp16.S", None, "m.fp16.S"),
                ("m.S.fp16.index.json m.S.index.json", "fp16", "m.S.fp16.index.json"),
                ("m.S.index.fp16.json m-1-of-2.fp16.S", None, "m.S.index.fp16.json"),
                ("model.S model.S.index.json other.S", None, "model.S"),
                ("m-00001-of-00001.S", None, "m-00001-of-00001.S"),
                ("m.S.index.json model-1-of-2.S", None, "m.S.index.json"),
                ("m.fp16.S m.bf16.S", None, SafetensorError), ("m.S", "fp16", FileNotFoundError),
                ("model-1-of-2.S", None, SafetensorError), ("m.S-1-of-2.S", None, SafetensorError),
                ("m.S m.fp16-1-of-2.S", "fp16", SafetensorError),
                ("model-1-of-2.S model.fp16.S", None, SafetensorError))):
            (folder := self.dir / str(number)).mkdir()
            for name in files.split():
                path = folder / name.replace("S", "safetensors")
                if name.endswith(".json"):
                    path.write_text(json.dumps({"weight_map": {name: f".{name}"}}))
                    path = folder / f".{name}"
                write(path, {name: tensor("U8", [0], 0, 0)})
            if isinstance(outcome, str):
                self.assertEqual(safe_open(folder, "np", variant=variant).keys(), [outcome])
            else:
                self.assertRaises(outcome, load_file, folder, variant=variant)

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

    def test_crops_with_many_small_runs(self):
        images = numpy.frombuffer(pattern(6 * MIB), "uint16").reshape(4, 64, 64, 64, 3)
        save_file({"a": images}, self.path)
        for index in (numpy.s_[..., 5:60, 7:50, 1], numpy.s_[1:, ::9, ::30, 2:, 1:],
                      numpy.s_[:, 3:, 1:, :, ::2]):
            figures = []
            part = load_file(self.path, slices={"a": index},
                             progress=lambda *both: figures.append(both))["a"]
            numpy.testing.assert_array_equal(part, images[index], strict=True)
            self.assertEqual(figures[-1], (part.nbytes,) * 2)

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
        self.assertRaises(SafetensorError, part.__getitem__, 3)

    def test_too_many_pieces_are_refused_before_any_is_made(self):
        shape, size = [4000, 3000, 3, 3], 108_000_000
        write(self.path, {name: tensor("U8", shape, at * size, (at + 1) * size)
                          for at, name in enumerate("ab")})
        os.truncate(self.path, self.path.stat().st_size + 2 * size)
        done = python(IMPORT + f"load_file({str(self.path)!r}, "
                      "slices=lambda *_: numpy.s_[:, 1:, ::2, 1:])", "prlimit", f"--as={1 << 30}",
                      status=1, OPENBLAS_NUM_THREADS="1")
        self.assertIn("16777216 pieces", done.stderr)


class Memory(Case):
    def test_a_forked_child_shares_only_what_is_pinned(self):
        save_file({"a": numpy.zeros(1)}, self.path)
        for options, shared in (({}, 0), ({"mode": "map"}, 0), ({"pin_memory": True}, 1),
                                ({"private": True}, 0), ({"private": False}, 1)):
            arrays = [load_file(self.path, **options)["a"],
                      safe_open(self.path, "np", **options).get_tensor("a")]
            if not (child := os.fork()):
                for array in arrays:
                    array[0] = 1
                os._exit(0)
            os.waitpid(child, 0)
            self.assertEqual([array[0] for array in arrays], [shared] * 2, options)

    def test_small_tensors_do_not_hold_the_model(self):
        save_file({f"{layer}.{name}": numpy.zeros(size, "uint8") for layer in range(16)
                   for name, size in (("norm", 8192), ("weight", 6 * MIB))}, self.path)
        done = python(IMPORT + f"""tensors = load_file({str(self.path)!r})
tensors = [array for name, array in tensors.items() if 'norm' in name]
pinbuf.trim(); print(pinbuf.stats()['held_bytes'])""", PINBUF_REQUIRE="none")
        self.assertLessEqual(int(done.stdout), 16 * MIB)

    def test_a_low_limit_warns_once_those_who_pin_unless_there_is_a_requirement(self):
        save_file({"a": numpy.ones(16 * MIB, "uint8")}, self.path)
        start, limited = IMPORT + f"path = {str(self.path)!r}\n", tap.with_memlock(8 * MIB)
        for options, warned in ("", 0), ("pin_memory=True", 1):
            done = python(start + f"""for _ in 1, 2: tensors = load_file(path, {options})
print(tensors['a'].sum()); pinbuf.Buffer('16m')""", *limited, status=1, PINBUF_BACKEND="fallback")
            self.assertEqual((int(done.stdout), done.stderr.count("RuntimeWarning")),
                             (16 * MIB, warned))
            self.assertIn("ulimit -l", done.stderr)
        python(start + "save_file(load_file(path), path, background=True).wait()", *limited,
               PINBUF_BACKEND="fallback")
        done = python(start + "load_file(path)", *limited, PINBUF_BACKEND="fallback",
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

    def test_strided_arrays_are_packed_one_at_a_time(self):
        for background, most in (False, 16), (True, 64 + 16):
            done = python(IMPORT + f"""import resource
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
arrays = {{str(n): numpy.ones((1024, 1024), 'f4').T for n in range(16)}}
before = peak(); save_file(arrays, {str(self.path)!r}, background={background})
print(peak() - before)""")
            self.assertLessEqual(int(done.stdout), most)

    def test_a_link_is_replaced_and_its_target_left(self):
        (self.dir / "blob").write_text("shared")
        for background in False, True:
            self.path.symlink_to("blob")
            save_file({"a": numpy.ones(1)}, self.path, background=background)
            self.assertEqual(list(load_file(self.dir)), ["a"])
            self.assertEqual((self.dir / "blob").read_text(), "shared")
            self.path.unlink()

    def test_a_load_waits_for_a_save_in_the_background(self):
        for path in self.dir, self.path:
            save_file({path.name: numpy.zeros(4 * MIB, "uint8")}, self.path, background=True)
            self.assertEqual(safe_open(path, "np").keys(), [path.name])

    def test_a_failure_has_the_types_of_safetensors_and_of_python(self):
        for kind in SafetensorError, FileNotFoundError:
            self.assertRaises(kind, save_file, {}, self.dir / "no/folder")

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
        start = IMPORT + f"""import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
save = save_file(dict(a=numpy.ones(9999)), {str(self.path)!r}, background=True)\n"""
        for rest, complaints in ("save.wait()", 0), ("", 1), ("del save", 1):
            done = python(start + rest, status=1)
            self.assertIn("Errno 27", done.stderr)
            self.assertEqual(done.stderr.count("background failed"), complaints)
        self.assertEqual((self.path.read_text(), os.listdir(self.dir)), ("old", [self.path.name]))


if __name__ == "__main__":
    tap.main()

#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The example for ggml, against conda-forge's build."""
import os
import shutil
import zlib

import tap
from tap import TOP, run

LAYER, LIST = (tap.BUILD / f"examples/ggml-{name}" for name in ("layer", "list"))


class Example(tap.TestCase):
    def setUp(self):
        super().setUp()
        run(*tap.MAKE, "WERROR=1", *(os.path.relpath(each, TOP) for each in (LAYER, LIST)))
        self.computed = run(LAYER, self.dir / "model").stdout
        self.splits = sorted(self.dir.glob("model-*.gguf"))

    def assert_refused(self, split, cause):
        self.assertRegex(run(LIST, self.splits[0], status=1).stderr, f"{split.name}.*{cause}")

    def test_ggml_computes_on_our_memory_in_every_mode(self):
        self.assertEqual(self.computed.count("results are the same"), 4)

    def test_any_split_stands_for_the_model(self):
        expected = ""
        for number, (kind, size) in enumerate((("Q8_0\t1024,256", 278528), ("F32\t1024", 4096),
                                               ("F16\t256,1024", 524288))):
            crc = zlib.crc32(self.splits[number].read_bytes()[-size:])
            expected += f"tensor{number}\t{kind}\t{size}\t{crc:08x}\n"
        for split in self.splits:
            self.assertEqual(run(LIST, split).stdout, expected)

    def test_a_short_wrong_or_missing_split_is_named(self):
        split = self.splits[1]
        split.write_bytes(split.read_bytes()[:-1])
        self.assert_refused(split, "cut short.*tensor1")
        shutil.copy(self.splits[2], split)
        self.assert_refused(split, "holds split 3 of 3")
        split.unlink()
        self.assert_refused(split, "No such file")


if __name__ == "__main__":
    tap.main()

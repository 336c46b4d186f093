#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""The block cache gives the file's bytes, and evicts at the heap's limit."""
import random

import tap

BLOCK = 16 << 10


class CacheExample(tap.TestCase):
    def test_blocks_are_right_and_those_that_fit_are_read_once(self) -> None:
        rng = random.Random(1)
        text = rng.randbytes(300 * BLOCK - 50).hex()
        (self.dir / "file").write_text(text)
        for numbers, reads in (([*range(100)] * 2, 100), ([*range(600), 599, 0], 601)):
            done = tap.run(tap.BUILD / "examples/cache", self.dir / "file", *map(str, numbers),
                           status=None)
            if "O_DIRECT" in done.stderr or "io_uring" in done.stderr:
                self.skipTest("needs io_uring and O_DIRECT")
            self.assertEqual(done.stderr, f"{len(numbers)} blocks, {reads} reads\n")
            blocks = (text[number * BLOCK:(number + 1) * BLOCK] for number in numbers)
            self.assertTrue(done.stdout == "".join(blocks))


if __name__ == "__main__":
    tap.main()

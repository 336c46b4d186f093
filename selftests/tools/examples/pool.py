#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The pool example delivers every batch."""
import tap


class PoolExample(tap.TestCase):
    def test_every_batch_arrives(self) -> None:
        self.assertEqual(tap.run(tap.BUILD / "examples/pool").stdout,
                         f"60 batches came through 4 slots of {tap.GUARANTEE} memory\n")


if __name__ == "__main__":
    tap.main()

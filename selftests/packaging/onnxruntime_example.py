#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The allocator for ONNX Runtime, against conda-forge's build."""
import tap
from tap import run


class Example(tap.TestCase):
    def test_output_of_a_model_lies_in_our_memory(self):
        done = run(*tap.MAKE, "WERROR=1", "example-onnxruntime")
        self.assertRegex(done.stdout, r"its output in 4\d{5} bytes of (locked|pinned) memory")


if __name__ == "__main__":
    tap.main()

#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The demo, on files of any size and under any ulimit -l."""
import os

import tap
from tap import run

DEMO = tap.BUILD / "examples/demo"


class Demo(tap.TestCase):
    def file(self, size):
        (self.dir / "file").write_bytes(os.urandom(size))
        return self.dir / "file"

    def test_checks_the_bytes_and_names_the_guarantee(self):
        for size in 0, 1, 100, 1000001:
            output = run(DEMO, self.file(size)).stdout
            self.assertIn(f"all {size - size // 2} bytes", output)
            self.assertIn(f"guarantee  {tap.GUARANTEE}", output)

    def test_works_with_no_lockable_memory(self):
        for variables in {}, {"PINBUF_REQUIRE": ""}:
            done = run(*tap.with_memlock(0), DEMO, self.file(1 << 20),
                       env={"PINBUF_BACKEND": "fallback"} | variables)
            self.assertIn("guarantee  pageable", done.stdout)

    def test_missing_file_is_named(self):
        self.assertIn("absent", run(DEMO, self.dir / "absent", status=1).stderr)


if __name__ == "__main__":
    tap.main()

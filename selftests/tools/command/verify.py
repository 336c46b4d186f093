#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host,limited,guest
"""pinbuf verify: it tells the three guarantees apart, and claims nothing that it has not seen."""
import json
import os

import tap
from tap import PINBUF, run

FALLBACK = {"PINBUF_BACKEND": "fallback"}
# With this capability the command would compact the machine's memory.
VERIFY = [*([] if tap.MAY_CHANGE_SYSTEM else tap.without("sys_admin")), PINBUF, "verify"]


class Verify(tap.TestCase):
    def verify(self, *prefix, **options):
        done = run(*prefix, *VERIFY, "--json", "--dir", self.dir, **options)
        report = json.loads(done.stdout)
        self.assertEqual(os.listdir(self.dir), [])
        return report | {check["name"]: check["answer"] for check in report["checks"]}

    def add_swap(self):
        path = os.environ["PINBUF_TEST_DISK"]
        run("mkswap", path)
        run("swapon", path)
        self.addCleanup(run, "swapoff", path)

    def test_promises_hold_here(self):
        report = self.verify()
        self.assertEqual(report["guarantee"], tap.GUARANTEE)
        self.assertEqual([check for check in report["checks"]
                          if check["promised"] and check["answer"] == "no"], [])

    def test_pageable_memory_is_warned_of(self):
        done = run(*tap.with_memlock(0), *VERIFY, cwd=self.dir, env=FALLBACK)
        self.assertRegex(done.stdout, "^guarantee +pageable")
        self.assertIn("warning", done.stderr)

    def test_requirement_that_cannot_be_met_is_a_failure(self):
        done = run(*VERIFY, env=FALLBACK | {"PINBUF_REQUIRE": "pinned"}, status=1)
        self.assertIn("pinned", done.stderr)

    def test_missing_directory_is_a_failure(self):
        self.assertIn("absent", run(*VERIFY, "--dir", self.dir / "absent", status=1).stderr)

    @tap.need_system
    def test_pinned_memory_passes_where_ordinary_memory_does_not(self):
        self.add_swap()
        report = self.verify()
        for name in "stays-on-its-node", "stays-in-memory", "takes-direct-io":
            self.assertEqual(report[name], "yes", report)
        self.assertNotEqual(report["survives-compaction"], "no", report)

    @tap.need_system
    def test_locked_memory_moves_but_is_not_swapped(self):
        self.add_swap()
        report = self.verify(env=FALLBACK)
        self.assertEqual((report["stays-on-its-node"], report["stays-in-memory"]), ("no", "yes"))

    @tap.need_system
    def test_pageable_memory_is_swapped(self):
        self.add_swap()
        self.assertEqual(self.verify(*tap.with_memlock(0), env=FALLBACK)["stays-in-memory"], "no")

    @tap.need_system
    def test_nothing_is_claimed_without_swap_or_privilege(self):
        report = self.verify(*tap.without("sys_admin"))
        self.assertEqual(report["stays-in-memory"], "unknown")
        self.assertEqual(report["survives-compaction"], "unknown")


if __name__ == "__main__":
    tap.main()

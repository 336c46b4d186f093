#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host,guest
"""The demo, and a real program under pinbuf run, get the best memory that the machine has."""
import tap
from tap import PINBUF, run


class Guarantee(tap.TestCase):
    def test_demo_reports_it(self):
        done = run(tap.BUILD / "examples/demo", "/bin/sh")
        self.assertIn(f"guarantee  {tap.GUARANTEE}", done.stdout)

    @tap.need_locked
    def test_sort_gets_it_and_the_same_output(self):
        numbers = [str(number * 7919 % 10007) for number in range(10007)]
        for bounds in "2m:", "1:":
            done = run(PINBUF, "run", "--stats", "--range", bounds, "--", "sort", "-n", "-S", "8M",
                       input="\n".join(numbers))
            self.assertEqual(done.stdout.split(), sorted(numbers, key=int))
            self.assertRegex(done.stderr, f"guarantee={tap.GUARANTEE} .* missed_blocks=0")


if __name__ == "__main__":
    tap.main()

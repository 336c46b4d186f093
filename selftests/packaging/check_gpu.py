#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: timeout=1200
"""make check-gpu on the stand-in: with no network, and no packages but torch and safetensors."""
import with_torch  # noqa: F401

import os
import re
import runpy
import signal
import sys
import venv
from importlib import metadata

from packaging.requirements import Requirement

import tap
from tap import BUILD, TOP, run


def needed_by(requirement):
    """Its distribution, and all that pip would install with it."""
    distribution = metadata.distribution(requirement.name)
    yield distribution
    for other in map(Requirement, distribution.requires or []):
        if not other.marker or any(other.marker.evaluate({"extra": extra})
                                   for extra in requirement.extras or [""]):
            yield from needed_by(other)


class Check(tap.TestCase):
    def check_gpu(self, status, **variables):
        machine = self.dir / "machine"
        venv.create(machine, symlinks=True)
        site, = machine.glob("lib/*/site-packages")
        for path in {each.locate_file(file.parts[0]) for name in ("torch", "safetensors")
                     for each in needed_by(Requirement(name)) for file in each.files
                     if file.parts[0] != ".."}:
            (site / path.name).symlink_to(path)
        variables |= {"PATH": f"{machine}/bin:/usr/bin:/bin", "OMP_NUM_THREADS": 1,
                      "TORCH_EXTENSIONS_DIR": f"{sys.prefix}/extensions",
                      "LD_PRELOAD": BUILD.resolve() / "selftests/standin/libcuda.so.1"}
        run("unshare", "--map-root-user", "--net", "env", "-i",
            *(f"{name}={value}" for name, value in variables.items()),
            *tap.MAKE, "check-gpu", "POOL_MIB=64", status=status)
        return (BUILD / "gpu/report.txt").read_text()

    def test_every_step_passes_and_each_timing_has_its_peer(self):
        report = self.check_gpu(0)
        self.assertRegex(report, r"(?s)on 2 of stand-in.*\n0 of \d+ steps failed")
        self.assertEqual(report.count("times as fast"), 2 + 4 * 2 + 1)

    def test_without_a_gpu_each_step_fails_with_the_drivers_error(self):
        report = self.check_gpu(2, CUDA_VISIBLE_DEVICES="")
        failures = re.findall(r"(?m)^FAILED.*(?:\n .*)*", report)
        self.assertIn("install()", failures[-1])
        self.assertEqual(len(re.findall(r"(?m)^ok: ", report)), 4)
        for failure in failures:
            self.assertRegex(failure, "CUDA's error 100|No CUDA GPUs")

    def test_a_step_that_hangs_or_crashes_is_reported_with_what_it_has_printed(self):
        attempt = runpy.run_path(TOP / "selftests/gpu/report.py")["attempt"]
        self.assertEqual(attempt(signal.pause, 0.1), ("FAILED (out of time)", ""))
        self.assertEqual(attempt(lambda: (os.write(2, b"so far"), signal.raise_signal(9)), 60),
                         ("FAILED (signal 9)", "so far"))


if __name__ == "__main__":
    tap.main()

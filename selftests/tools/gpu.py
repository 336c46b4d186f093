#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""Whole programs on the stand-in for the GPU drivers."""
import json

import tap
from tap import BUILD, PINBUF, run

STANDIN = {"LD_LIBRARY_PATH": str(BUILD / "selftests/standin"),
           "CUDA_VISIBLE_DEVICES": "0", "HIP_VISIBLE_DEVICES": "0"}
ONLY_HIP = STANDIN | {"CUDA_VISIBLE_DEVICES": ""}
NO_GPU = ONLY_HIP | {"HIP_VISIBLE_DEVICES": ""}


class Programs(tap.TestCase):
    def test_example_registers_or_skips(self):
        example = BUILD / "examples/cuda"
        self.assertIn("are registered, and pinned", run(example, env=STANDIN).stdout)
        self.assertIn(f"are registered, and {tap.GUARANTEE}", run(example, env=ONLY_HIP).stdout)
        self.assertIn("skipped: CUDA has no GPU", run(example, env=NO_GPU).stdout)

    def test_doctor_tells_what_it_found(self):
        for variables, detail in ((STANDIN, "CUDA registers memory, which is then pinned"),
                                  (ONLY_HIP, f"HIP registers .* then {tap.GUARANTEE}"),
                                  (NO_GPU, "none: CUDA has no GPU .*error 100.*; HIP has no GPU")):
            findings = json.loads(run(PINBUF, "doctor", "--json", env=variables).stdout)["findings"]
            self.assertRegex({each["topic"]: each["detail"] for each in findings}["gpu"], detail)

    def test_check_for_real_gpus_passes_and_needs_one(self):
        check = BUILD / "selftests/gpu/check"
        self.assertRegex(run(check, "4m", env=STANDIN).stdout,
                         r"(?s)no block is reused.*cuMemHostAlloc( +[\d.]+){4}\npinbuf_malloc")
        self.assertIn("no GPU", run(check, env=NO_GPU, status=1).stderr)


if __name__ == "__main__":
    tap.main()

#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=packaging timeout=1500
"""Real libraries, on models from the Hugging Face hub, do the same with and without the switch."""
import functools
import json
import tempfile
from pathlib import Path

import tap


@functools.cache
def report(*switch):
    with tempfile.TemporaryDirectory() as folder:
        tap.run(tap.TOP / "tools/dev/torch-python", *switch,
                Path(__file__).parent / "programs/frameworks.py", cwd=folder,
                env={"OMP_NUM_THREADS": "1"})
        return json.loads(Path(folder, "report.json").read_text())


class Frameworks(tap.TestCase):
    def check(self, use, share):
        theirs, ours = report()[use], report("-m", "pinbuf")[use]
        self.assertEqual(ours[0], theirs[0])
        self.assertEqual((ours[1], theirs[1]), (share, 0))

    def test_transformers_generates_and_saves(self):
        self.check("generate", 0)  # the hub's file is misaligned, and so left to the original
        self.check("generate_again", 1)

    def test_weights_that_are_cast_are_the_frameworks_own(self):
        self.check("cast", 0)

    def test_trainer_trains_with_workers_saves_and_resumes(self):
        self.check("train", 1)

    def test_peft_merges_an_adapter(self):
        self.check("merge", 1)

    def test_diffusers_loads_a_model(self):
        self.check("diffuse", 1)


if __name__ == "__main__":
    tap.main()

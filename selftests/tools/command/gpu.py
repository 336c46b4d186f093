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

# The program uses the driver before it allocates, and frees a block in a stream's callback.
UNMODIFIED = """
from ctypes import *
c, cuda = CDLL(None), CDLL("libcuda.so.1")
c.malloc.restype = c_void_p
context, kind = c_void_p(), c_uint()
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(byref(context), 0))
assert not cuda.cuCtxSetCurrent(context)
block = c_void_p(c.malloc(3 << 20))
assert not cuda.cuPointerGetAttribute(byref(kind), 2, block)
assert not (cuda.cuLaunchHostFunc(None, c.free, block) or cuda.cuCtxSynchronize())
c.malloc_trim(0)
assert cuda.cuPointerGetAttribute(byref(kind), 2, block)
"""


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

    def test_unmodified_program_gets_registered_memory_and_its_driver_none(self):
        done = run(PINBUF, "run", "--stats", "/usr/bin/python3", "-c", UNMODIFIED,
                   env=STANDIN | {"PINBUF_REGISTER": "cuda", "PINBUF_IDLE_LIMIT": "0",
                                  "STANDIN_ALLOCATES": str(4 << 20)})
        self.assertRegex(done.stderr, r"^\S+ blocks=1 .*guarantee=pinned .*missed_blocks=0")

    def test_driver_that_a_program_hooks_itself_gets_no_intercepted_memory(self):
        done = run(PINBUF, "run", "--stats", "/usr/bin/python3", "-c",
                   "import pinbuf; pinbuf.Heap.default(private=True).register_gpu()" + UNMODIFIED,
                   env=STANDIN | {"PYTHONPATH": str(BUILD / "python"),
                                  "STANDIN_ALLOCATES": str(4 << 20)})
        self.assertRegex(done.stderr, r"^\S+ blocks=1 .*missed_blocks=0")

    def test_run_refuses_a_driver_that_is_not_there(self):
        done = run(PINBUF, "run", "echo", "ran", env=NO_GPU | {"PINBUF_REGISTER": "hip"}, status=1)
        self.assertRegex(done.stderr, "PINBUF_REGISTER.*HIP has no GPU")


if __name__ == "__main__":
    tap.main()

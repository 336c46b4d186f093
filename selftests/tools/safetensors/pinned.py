#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host,guest
"""Loaded tensors on each back end. By NumPy, as torch is slow to emulate."""
import json

import numpy
import tap
from binding import MIB, TestCase, pinbuf, python
from keeping import start_keeper
from pinbuf.safetensors.numpy import load_file, save_file

LAYER = {"input_layernorm": (256,), "post_attention_layernorm": (256,),
         **{f"self_attn.{name}_proj": (256, 256) for name in "qkvo"},
         "mlp.gate_proj": (704, 256), "mlp.up_proj": (704, 256), "mlp.down_proj": (256, 704)}


class Llama(TestCase):
    @tap.need_locked
    def test_tensors_are_pinned_on_request(self):
        random, weights, places = numpy.random.default_rng(1), {}, {}
        for layer in range(2):
            shard = {f"model.layers.{layer}.{name}.weight": random.random(shape, "float32")
                     for name, shape in LAYER.items()}
            save_file(shard, self.dir / f"{layer}.safetensors", background=True).wait()
            weights |= shard
            places |= dict.fromkeys(shard, f"{layer}.safetensors")
        (self.dir / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
        start_keeper(self)
        for options in ({"pin_memory": True}, {"private": True, "mode": "direct"},
                        {"keep": "llama"}, {"mode": "map", "writable": False}):
            loaded = load_file(self.dir, **options)
            for name, weight in weights.items():
                self.assertEqual(pinbuf.lookup(loaded[name]).guarantee, tap.GUARANTEE)
                self.assertEqual(loaded[name].tobytes(), weight.tobytes())


WORKERS = """
import os
from pinbuf.safetensors.numpy import load_file
def own_mib():
    with open("/proc/self/smaps_rollup") as lines:
        return sum(int(line.split()[1]) for line in lines if "Private_Dirty" in line) >> 10
for options in {}, dict(pin_memory=True), dict(mode="map"), dict(mode="map", writable=False):
    weights = load_file(os.environ["MODEL"], **options)["w"]
    for worker in range(4):
        if not os.fork():
            os._exit(own_mib() if weights[::4096].all() else 255)
    print(*(os.waitstatus_to_exitcode(os.wait()[1]) for worker in range(4)))
"""


class Workers(TestCase):
    @tap.need_locked
    def test_four_of_them_copy_none_of_a_model(self):
        save_file({"w": numpy.ones(32 * MIB, "uint8")}, self.dir / "model.safetensors")
        for backend in ["device"] * tap.HAS_DEVICE + ["uring", "fallback"]:
            done = python(WORKERS, MODEL=str(self.dir), PINBUF_BACKEND=backend)
            self.assertLess(max(map(int, done.stdout.split())), 8, (backend, done.stdout))


if __name__ == "__main__":
    tap.main()

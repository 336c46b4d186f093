#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=guest
"""With the module, a sharded Llama's tensors are pinned. By NumPy, as torch is slow to emulate."""
import json

import numpy
import tap
from binding import TestCase, pinbuf
from keeping import start_keeper
from pinbuf.safetensors.numpy import load_file, save_file

LAYER = {"input_layernorm": (256,), "post_attention_layernorm": (256,),
         **{f"self_attn.{name}_proj": (256, 256) for name in "qkvo"},
         "mlp.gate_proj": (704, 256), "mlp.up_proj": (704, 256), "mlp.down_proj": (256, 704)}


class Llama(TestCase):
    @tap.need_device
    def test_tensors_are_pinned(self):
        random, weights, places = numpy.random.default_rng(1), {}, {}
        for layer in range(2):
            shard = {f"model.layers.{layer}.{name}.weight": random.random(shape, "float32")
                     for name, shape in LAYER.items()}
            save_file(shard, self.dir / f"{layer}.safetensors", background=True).wait()
            weights |= shard
            places |= dict.fromkeys(shard, f"{layer}.safetensors")
        (self.dir / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
        start_keeper(self)
        for options in {}, {"private": True, "mode": "direct"}, {"keep": "llama"}:
            loaded = load_file(self.dir, **options)
            for name, weight in weights.items():
                self.assertEqual(pinbuf.lookup(loaded[name]).guarantee, "pinned")
                self.assertEqual(loaded[name].tobytes(), weight.tobytes())


if __name__ == "__main__":
    tap.main()

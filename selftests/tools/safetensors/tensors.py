#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""pinbuf.safetensors beside the real safetensors, torch and transformers."""
import with_torch  # noqa: F401

import copy
import itertools
from unittest import mock

import diffusers
import numpy
import peft
import safetensors.numpy
import safetensors.torch
import tap
import torch
import transformers
from binding import MIB, TestCase, pinbuf, seeded
from checkpoints import tensor, write
from keeping import start_keeper
from pinbuf.safetensors import SafetensorError, safe_open
from pinbuf.safetensors import numpy as our_numpy
from pinbuf.safetensors import torch as our_torch

NUMPY_TYPES = ("bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64 "
               "complex64").split()
TORCH_TYPES = NUMPY_TYPES + ("bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz "
                             "float8_e8m0fnu float4_e2m1fn_x2").split()


def random_tensors(random, types):
    tensors = {}
    for name in random.choices(types, k=random.randrange(12)):
        dims = random.randint("float4" in name, 4)
        one = torch.empty(random.choices([0, 1, 1, 2, 3, 5, 8, 17], k=dims),
                          dtype=getattr(torch, name))
        pinbuf.copy(one, bytes(byte & (1 if name == "bool" else 255)
                               for byte in random.randbytes(one.nbytes)))
        tensors["".join(random.choices('ab.0-é😀"\\\n\0\x7f', k=random.randrange(6)))] = one
    return tensors


def contents(tensors):
    return {name: (one.dtype, one.shape, bytes(pinbuf.Buffer.copy_of(one)))
            for name, one in tensors.items()}


class Case(TestCase):
    def setUp(self):
        super().setUp()
        self.ours, self.theirs = self.dir / "ours", self.dir / "theirs"


class RoundTrips(Case):
    def check(self, our_module, their_module, tensors, metadata, background):
        saved = our_module.save_file(tensors, self.ours, metadata, background=background)
        their_module.save_file(tensors, self.theirs, metadata)
        if background:
            saved.wait()
        self.assertEqual(self.ours.read_bytes(), self.theirs.read_bytes())
        self.assertEqual(our_module.save(tensors, metadata), self.theirs.read_bytes())
        for loaded in (our_module.load_file(self.theirs), our_module.load(self.theirs.read_bytes()),
                       our_module.load_file(self.theirs, mode="map")):
            self.assertEqual(contents(loaded), contents(tensors))
        self.assertEqual(contents(their_module.load_file(self.ours)), contents(tensors))

    def test_random_checkpoints_go_both_ways(self):
        random = seeded()
        for _ in range(40):
            options = random.choice([None, {"format": "pt\né"}]), random.random() < 0.3
            self.check(our_torch, safetensors.torch, random_tensors(random, TORCH_TYPES), *options)
            arrays = {name: one.numpy()
                      for name, one in random_tensors(random, NUMPY_TYPES).items()}
            self.check(our_numpy, safetensors.numpy, arrays, *options)

    def test_safe_open_answers_as_theirs(self):
        cube = torch.arange(120.0).reshape(4, 5, 6).to(torch.bfloat16)
        safetensors.torch.save_file({"z": cube, "a": torch.ones(3).byte(), "m": torch.tensor(3)},
                                    self.theirs, {"a": "1", "b": "2"})
        with safe_open(self.theirs, framework="pt", device="cpu") as ours, \
                safetensors.safe_open(self.theirs, framework="pt", device="cpu") as theirs:
            files = ours, theirs
            for ask in (lambda file: (file.keys(), file.offset_keys(), file.metadata()),
                        lambda file: (file.get_slice("z").get_shape(),
                                      file.get_slice("z").get_dtype()),
                        lambda file: contents(file.get_tensors())):
                self.assertEqual(*map(ask, files))
            parts = [file.get_slice("z") for file in files]
        for index in (..., 1, numpy.s_[:, 1:3], numpy.s_[..., ::2], numpy.s_[1:, -1, :4], [3, 0],
                      torch.tensor(2), torch.tensor([2]), numpy.s_[2:2], numpy.s_[None, :9]):
            self.assertTrue(torch.equal(*(part[index] for part in parts)), index)

    def test_addresses_are_serialized_as_by_theirs(self):
        data, results = numpy.arange(6, dtype="uint8"), []
        for module in pinbuf.safetensors, safetensors:
            specs = {dtype: module.TensorSpec(dtype=dtype, shape=shape, data_ptr=data.ctypes.data,
                                              data_len=6)
                     for dtype, shape in (("int16", [3]), ("float4_e2m1fn_x2", (2, 3)))}
            module.serialize_file(specs, self.ours, {"a": "b"})
            results.append((repr(specs), self.ours.read_bytes(), module.serialize(specs),
                            dict(module.deserialize(self.ours.read_bytes()))))
        self.assertEqual(*results)
        short = pinbuf.safetensors.TensorSpec(dtype="int64", shape=[3], data_ptr=1, data_len=6)
        self.assertRaises(SafetensorError, pinbuf.safetensors.serialize, {"a": short})

    def test_views_are_saved_by_their_values(self):
        weight = torch.nn.Parameter(torch.randn(3, 4, dtype=torch.complex64))
        for view in (weight, weight.T, weight.conj(), weight.conj().imag, weight[1:2, 2],
                     weight[0].expand(2, 4), (weight.real > 0).T, weight.T[(None,) * 7],
                     torch.arange(9).byte()[::2]):
            our_torch.save_file({"a": view}, self.ours)
            self.assertTrue(safetensors.torch.load_file(self.ours)["a"].equal(view))

    def test_what_has_no_bytes_to_save_is_refused_with_their_exception(self):
        with torch._subclasses.FakeTensorMode():
            fake = torch.ones(2)
        wrapper = torch.Tensor._make_wrapper_subclass(
            type("Wrapper", (torch.Tensor,), {"__torch_dispatch__": None}), [2])
        for bad, kind in ((torch.eye(2).to_sparse(), ValueError), (numpy.ones(2), ValueError),
                          (torch.ones(2, device="meta"), RuntimeError), (fake, RuntimeError),
                          (wrapper, RuntimeError)):
            for expected in kind, SafetensorError:
                self.assertRaisesRegex(expected, "'a'", our_torch.save_file, {"a": bad}, self.ours)
        self.assertFalse(self.ours.exists())

    def test_random_overlaps_are_refused_as_by_theirs(self):
        random, whole, verdicts = seeded(), torch.arange(40), set()
        for _ in range(200):
            starts = [random.randrange(40) for _ in range(3)]
            tensors = {str(at): whole[start:start + random.randint(1, 9)]
                       for at, start in enumerate(starts)}
            seen = []
            for module in our_torch, safetensors.torch:
                try:
                    seen.append(module.save(tensors))
                except RuntimeError:
                    seen.append(None)
            self.assertEqual(*seen)
            verdicts.add(not seen[0])
        self.assertEqual(verdicts, {True, False})

    def test_a_model_keeps_its_ties(self):
        def make(tied):
            model = torch.nn.Sequential(torch.nn.Embedding(4, 4), torch.nn.Linear(4, 4))
            if tied:
                model[1].weight = model[0].weight
            return model

        for tied_in_file in True, False:
            saved = make(tied_in_file)
            our_torch.save_model(saved, self.ours)
            safetensors.torch.save_model(saved, self.theirs)
            self.assertEqual(self.ours.read_bytes(), self.theirs.read_bytes())
            for tied in True, False:
                ours = make(tied)
                theirs = copy.deepcopy(ours)
                self.assertEqual(our_torch.load_model(ours, self.ours, strict=False),
                                 safetensors.torch.load_model(theirs, self.ours, strict=False))
                self.assertEqual(contents(ours.state_dict()), contents(theirs.state_dict()))
            self.assertRaisesRegex(RuntimeError, '"1.weight"', our_torch.load_model,
                                   make(not tied_in_file), self.ours)

    def test_each_tensor_has_a_storage_of_its_own(self):
        our_torch.save_file({"a": torch.ones(3), "b": torch.ones(2, 5)}, self.ours)
        tensors = our_torch.load_file(self.ours)
        self.assertEqual([one.untyped_storage().nbytes() for one in tensors.values()], [12, 40])
        safetensors.torch.save_file(tensors, self.theirs)

    def test_pairs_of_f4_are_sliced_as_the_header_counts(self):
        write(self.ours, {"a": tensor("F4", [2, 6], 0, 6)}, b"abcdef")
        part = safe_open(self.ours, "pt").get_slice("a")[:, 2:]
        self.assertEqual(contents({"a": part})["a"], (torch.float4_e2m1fn_x2, (2, 2), b"bcef"))
        write(self.ours, {"a": tensor("F4", [2, 3], 0, 3)}, b"abc")
        self.assertRaisesRegex(SafetensorError, "'a'.*odd", our_torch.load_file, self.ours)


class Damage(Case):
    def test_we_refuse_what_they_refuse_and_agree_on_the_rest(self):
        random, verdicts = seeded(), []
        words = [b"", b"0", b"1", b"-", b"-0", b".0", b"e0", b" ", b"\0", b",", b'"', b"[", b"]",
                 b"{", b"}", b"null", b"true", b"NaN", b"\xff", b"\\ud800", b"\\", b"%d" % 2**64,
                 b'"dtype":"U8",', b'"x":1,', b'"__metadata__":{},', b"\xef\xbb\xbf", b"\x0c"]
        for _ in range(60):
            good = safetensors.torch.save(random_tensors(random, TORCH_TYPES[:-1]), {"k": "v"})
            end = 8 + int.from_bytes(good[:8], "little")
            for _ in range(50):
                header, data = bytearray(good[8:end]), good[end:]
                at = random.randrange(len(header))
                header[at:at + random.choice([0, 0, 1, 1, 4])] = random.choice(words)
                data = random.choice([data] * 8 + [data[:-1], data + b"0"])
                write(self.ours, bytes(header), data)
                seen = []
                for opener, error in ((safetensors.safe_open, safetensors.SafetensorError),
                                      (safe_open, SafetensorError)):
                    try:
                        file = opener(self.ours, "pt")
                    except error as refusal:
                        seen.append(None)
                        why = str(refusal)
                    else:
                        seen.append((file.metadata(), contents(file.get_tensors())))
                # Of two fields with one name, they take the last and we take neither.
                if seen[1] or not seen[0] or "twice" not in why:
                    self.assertEqual(*seen, header)
                verdicts.append(bool(seen[0]))
        self.assertGreater(min(verdicts.count(True), verdicts.count(False)), 100)


class Devices(Case):
    def test_a_device_is_fed_through_a_few_buffers(self):
        """The CPU stands in for it."""
        tensors = random_tensors(seeded(), TORCH_TYPES) | {
            "big": torch.arange(12 * MIB, dtype=torch.int32), "cube": torch.rand(5, 7, 3000)}
        our_torch.save_file(tensors, self.ours)
        tensors["cube"] = tensors["cube"][::2, 1::3, 5:].contiguous()
        pinbuf.trim()
        self.addCleanup(pinbuf.set_limit, None)
        pinbuf.set_limit(pinbuf.stats()["held_bytes"] + 36 * MIB)
        totals = []
        with mock.patch.object(our_torch._OURS, "device", torch.device):
            loaded = our_torch.load_file(self.ours, slices={"cube": numpy.s_[::2, 1::3, 5:]},
                                         progress=lambda *figures: totals.append(figures))
        pinbuf.set_limit(None)
        self.assertIsNone(pinbuf.lookup(loaded["big"]))
        self.assertEqual(contents(loaded), contents(tensors))
        self.assertEqual(totals[-1], (sum(one.nbytes for one in tensors.values()),) * 2)
        self.assertTrue(safe_open(self.ours, "pt", "meta").get_tensor("cube").is_meta)

    def test_kept_tensors_serve_the_cpu_and_a_device(self):
        tensors = random_tensors(seeded(), TORCH_TYPES) | {"a": torch.ones(3)}
        our_torch.save_file(tensors, self.ours)
        start_keeper(self)
        our_torch.load_file(self.ours, keep="m")["a"].add_(1)
        for writable in None, False:
            self.assertEqual(contents(our_torch.load_file(self.ours, keep="m", writable=writable)),
                             contents(tensors))
        self.assertTrue(our_torch.load_file(self.ours, "meta", keep="m")["a"].is_meta)

    def test_the_default_device_plays_no_part(self):
        our_torch.save_file({"a": torch.ones(2), "none": torch.ones(0)}, self.ours)
        with torch.device("meta"):
            self.assertTrue(all(one.is_cpu for one in our_torch.load_file(self.ours).values()))


class Libraries(Case):
    def llama(self):
        transformers.logging.disable_progress_bar()
        return transformers.LlamaForCausalLM(transformers.LlamaConfig(
            vocab_size=300, hidden_size=64, intermediate_size=160, num_hidden_layers=3,
            num_attention_heads=4)).eval()

    def test_shards_give_the_logits_of_transformers(self):
        self.llama().save_pretrained(self.dir, max_shard_size="200KB")
        self.assertGreater(len(list(self.dir.glob("*.safetensors"))), 2)
        theirs = transformers.LlamaForCausalLM.from_pretrained(self.dir)
        tokens = torch.randint(300, (2, 9))
        for options, guarantee in (({}, "locked"), ({"pin_memory": True}, tap.GUARANTEE),
                                   ({"mode": "map"}, "locked"),
                                   ({"mode": "map", "writable": False}, tap.GUARANTEE)):
            ours = self.llama()
            self.assertFalse(ours(tokens).logits.equal(theirs(tokens).logits))
            ours.load_state_dict(our_torch.load_file(self.dir, **options), assign=True)
            self.assertTrue(ours(tokens).logits.equal(theirs(tokens).logits))
            self.assertEqual({pinbuf.lookup(weight).guarantee for weight in ours.parameters()},
                             {guarantee})

    def test_their_folders_give_the_whole_model_or_an_error(self):
        models = self.llama(), diffusers.PriorTransformer(2, 16, 2, 16, 7)
        for number, (model, shard_size) in enumerate(itertools.product(models, ["1GB", "50KB"])):
            folder, half = self.dir / str(number), copy.deepcopy(model).half()
            model.save_pretrained(folder, max_shard_size=shard_size)
            plain = list(folder.glob("*.safetensors*"))
            half.save_pretrained(folder, variant="fp16", max_shard_size=shard_size)
            for variant, saved in (None, model), ("fp16", half):
                self.assertEqual(contents(our_torch.load_file(folder, variant=variant)),
                                 contents(saved.state_dict()))
            if shard_size == "50KB":
                next(folder.glob("*.index.json")).unlink()
                self.assertRaisesRegex(SafetensorError, "no index", our_torch.load_file, folder)
            for path in plain:
                path.unlink(missing_ok=True)
            self.assertEqual(contents(our_torch.load_file(folder)), contents(half.state_dict()))
        adapted = peft.get_peft_model(self.llama(), peft.LoraConfig(target_modules=["q_proj"]))
        adapted.save_pretrained(self.ours, save_embedding_layers=False)
        self.assertEqual(contents(our_torch.load_file(self.ours)), contents(
            peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)))


if __name__ == "__main__":
    tap.main()

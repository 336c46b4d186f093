# SPDX-License-Identifier: GPL-2.0
"""Uses four libraries as their manuals say, and reports what it got and where that lies."""
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import diffusers
import peft
import torch
import transformers

import pinbuf

LANGUAGE_MODEL, ENCODER = "openai-community/gpt2", "sentence-transformers/all-MiniLM-L6-v2"


def digest(tensors: Iterable[torch.Tensor]) -> str:
    total = hashlib.sha1()
    for tensor in tensors:
        total.update(tensor.detach().contiguous().numpy().data)
    return total.hexdigest()


def share(tensors: Iterable[torch.Tensor]) -> float:
    """Of the bytes, in pinbuf's memory."""
    sizes = [(each.nbytes, bool(pinbuf.lookup(each.data_ptr()))) for each in tensors]
    return float(sum(size for size, ours in sizes if ours) / sum(size for size, _ in sizes))


def generate_from(source: str) -> tuple[Any, float]:
    model = transformers.AutoModelForCausalLM.from_pretrained(source)
    tokens = model.generate(torch.tensor([[464, 3139, 286]]), max_new_tokens=8, do_sample=False)
    model.save_pretrained("saved")
    saved = hashlib.sha1(Path("saved/model.safetensors").read_bytes()).hexdigest()
    return (tokens.tolist(), saved), share(model.parameters())


def generate() -> tuple[Any, float]:
    return generate_from(LANGUAGE_MODEL)


def generate_again() -> tuple[Any, float]:
    return generate_from("saved")


def cast() -> tuple[Any, float]:
    model = transformers.AutoModel.from_pretrained(ENCODER, dtype=torch.float16)
    return digest(model.parameters()), share(model.parameters())


def train() -> tuple[Any, float]:
    data = [{"input_ids": ids, "labels": int(ids[0] % 2)} for ids in torch.randint(999, (32, 8))]
    batches: list[torch.Tensor] = []
    for steps in 2, 4:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(ENCODER)
        model.register_forward_pre_hook(lambda _, args, named: batches.append(named["input_ids"]),
                                        with_kwargs=True)
        arguments = transformers.TrainingArguments(
            "trained", max_steps=steps, save_steps=2, dataloader_num_workers=2, report_to=[])
        trainer = transformers.Trainer(model, arguments, train_dataset=data)
        trainer.train(resume_from_checkpoint=steps > 2)
    return (len(batches), digest(batches), digest(model.parameters())), share(batches)


def merge() -> tuple[Any, float]:
    config = peft.LoraConfig(target_modules=["query"], init_lora_weights=False)
    adapted = peft.get_peft_model(transformers.AutoModel.from_pretrained(ENCODER), config)
    adapted.save_pretrained("adapter")
    model = transformers.AutoModel.from_pretrained(ENCODER)
    before = digest(model.parameters())
    merged = peft.PeftModel.from_pretrained(model, "adapter").merge_and_unload()
    assert digest(merged.parameters()) != before
    assert digest(transformers.AutoModel.from_pretrained(ENCODER).parameters()) == before
    return digest(merged.parameters()), share(merged.parameters())


def diffuse() -> tuple[Any, float]:
    diffusers.UNet2DModel(8, block_out_channels=[32], down_block_types=["DownBlock2D"],
                          up_block_types=["UpBlock2D"]).save_pretrained("unet")
    model = diffusers.UNet2DModel.from_pretrained("unet")
    return digest([model(torch.rand(1, 3, 8, 8), 1).sample]), share(model.parameters())


if __name__ == "__main__":
    report = {}
    for use in generate, generate_again, cast, train, merge, diffuse:
        torch.manual_seed(1)
        report[use.__name__] = use()
    Path("report.json").write_text(json.dumps(report))

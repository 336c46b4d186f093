# SPDX-License-Identifier: MIT
"""Which file in a folder is its model, by the names that transformers, diffusers and peft give."""
import errno
import os
import re
from collections import defaultdict

from ._errors import SafetensorError

SHARD = re.compile(r"-\d+-of-(?P<total>\d+)(?=(\.[^/]*)?\.safetensors\Z)")
_INDEX = re.compile(r"(.+)\.safetensors((?:\..+)?)\.index((?:\..+)?)\.json")
_DIFFUSERS = "diffusion_pytorch_model"


def _models(folder: str) -> dict[str, dict[str, str]]:
    """By a model's name, such as model or model.fp16: its "whole" file, "index" or a "shard"."""
    models: dict[str, dict[str, str]] = defaultdict(dict)
    for name in sorted(os.listdir(folder), reverse=True):
        if name.startswith("."):
            continue
        if index := _INDEX.fullmatch(name):
            models["".join(index.groups())]["index"] = name
        elif name.endswith(".safetensors"):
            shard = SHARD.search(name)
            kind = "shard" if shard and int(shard["total"]) > 1 else "whole"
            models[SHARD.sub("", name).removesuffix(".safetensors")][kind] = name
    return models


def file_in(folder: str, variant: str | None) -> str:
    models = _models(folder)
    if variant is None:
        names = [name for name in models
                 if not any(name[:dot.start()] in models for dot in re.finditer(r"\.", name))]
    else:
        names = [name for name in models if name.endswith(f".{variant}")]
    names = sorted([name for name in names if name.split(".")[0] in ("model", _DIFFUSERS)
                    and models[name].keys() != {"shard"}]
                   or [name for name in names if "index" in models[name]] or names)
    if not names:
        raise FileNotFoundError(errno.ENOENT, (
            f"no variant {variant!r} among {', '.join(map(repr, sorted(models)[:8]))}" if models
            else "no safetensors file or index; of a pipeline, name a component's folder"), folder)
    if len(names) > 1:
        raise SafetensorError(f"{folder!r} has {len(names)} candidates, such as {names[0]!r} and "
                              f"{names[1]!r}; give variant=, or name one file or index")

    # Where one save has left the files of another, take what the library that wrote them takes.
    files = models[names[0]]
    for kind in ("index", "whole") if names[0].startswith(_DIFFUSERS) else ("whole", "index"):
        if kind in files:
            return os.path.join(folder, files[kind])
    raise SafetensorError(f"{folder!r} has the shard {files['shard']!r}, but no index of the "
                          "shards; finish the download, or name the one file that you want")

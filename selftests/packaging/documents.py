# SPDX-License-Identifier: GPL-2.0
"""The examples in the README and the manual. Documentation/contributing.md has the conventions."""
import random
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from tap import TOP

DOCUMENTS = [TOP / "README.md", *sorted(TOP.glob("Documentation/*.md"))]
FENCE = re.compile(r"(?ms)((?:^<!-- example: [^\n]* -->\n+)*)^( *)```(\S*)\n(.*?)^\2```$")


@dataclass
class Example:
    document: Path
    line: int
    language: str
    code: str
    wishes: dict[str, list[str]]


def examples_in(document: Path) -> list[Example]:
    text = document.read_text()
    return [Example(document, text.count("\n", 0, found.start(3)) + 1, found[3],
                    re.sub(f"(?m)^{found[2]}", "", found[4]),
                    {word: shlex.split(rest) for word, rest
                     in re.findall(r"example: (\w+)(.*) -->", found[1])})
            for found in FENCE.finditer(text)]


def write_model(directory: Path) -> Path:
    """The file that examples may load."""
    path = directory / "model.bin"
    path.write_bytes(random.Random(1).randbytes(3 << 20))
    return path

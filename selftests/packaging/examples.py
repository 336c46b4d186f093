#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Every example in the README and the manual is compiled and run, and every link works."""
import functools
import re
import shlex
import sys
import tempfile
from pathlib import Path

import tap
from documents import DOCUMENTS, examples_in, write_model
from tap import BUILD, TOP, run

COMPILERS = {"c": ["cc", "-std=gnu11"], "cpp": ["c++", "-std=c++17"]}
NOT_CODE = {"text", "json"}
NEEDS_TORCH = re.compile(r"(?m)^(from|import) .*\b(torch|transformers)\b")
EXAMPLES = [example for document in DOCUMENTS for example in examples_in(document)]
WITH_KEEPER = """export PINBUF_KEEPER=keeper
    pinbuf keep &
    trap "kill $!" EXIT
    until pinbuf kept; do sleep 0.05; done
    "$@"
"""
SCRATCH = tempfile.TemporaryDirectory()


def prose_of(document):
    return re.sub(r"(?s)```.*?```", "", document.read_text())


def anchors_in(document):
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose_of(document))]


def prepare(example):
    """Build the example in a directory of its own, and return the shell command that runs it."""
    directory = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    source = directory / f"example.{example.language}"
    source.write_text(example.code)
    write_model(directory)
    (directory / "build").symlink_to(BUILD)
    if example.language in COMPILERS:
        run(*COMPILERS[example.language], "-Wall", "-Werror", "-O1", "-pthread", f"-I{TOP}/include",
            f"-I{TOP}/include/uapi", "-o", directory / "example", source, f"-L{BUILD}",
            *example.wishes.get("libs", []), "-lpinbuf")
    python = TOP / "tools/dev/torch-python" if NEEDS_TORCH.search(example.code) else sys.executable
    command = {"python": [python, source], "sh": ["sh", "-e", source]}
    words = ["env", "-C", directory, f"PATH={BUILD}:/usr/bin:/bin", f"LD_LIBRARY_PATH={BUILD}",
             f"PYTHONPATH={BUILD}/python", *([] if tap.CAN_PIN else ["PINBUF_REQUIRE=none"]),
             "timeout", "300", *(["sh", "-c", WITH_KEEPER, "sh"] * ("keeper" in example.wishes)),
             *command.get(example.language, ["./example"]), "model.bin"]
    return shlex.join(map(str, words))


@functools.cache
def guest_output():
    """One boot serves all the examples that need the module."""
    script = "".join(f'{prepare(example)} 2>&1; echo "example {number} exits with $?"\n'
                     for number, example in enumerate(EXAMPLES) if "guest" in example.wishes)
    return run(TOP / "tools/vm/run", "--", "sh", "-c", script, cwd=SCRATCH.name).stdout


class Examples(tap.TestCase):
    def check(self, number, example):
        self.assertLessEqual(set(example.wishes), {"guest", "keeper", "libs", "run"})
        if example.language == "sh" and not example.wishes:
            run("sh", "-n", input=example.code)
        elif example.language not in (*COMPILERS, "python", "sh"):
            self.fail(f"label the block as c, cpp, python, sh, or one of {NOT_CODE}")
        elif "guest" in example.wishes:
            self.assertIn(f"example {number} exits with 0\n", guest_output())
        else:
            run("sh", "-c", prepare(example))

    def test_readme_has_an_example_in_c(self):
        self.assertIn("c", [example.language for example in examples_in(TOP / "README.md")])

    def test_links_lead_to_files_and_headings(self):
        for document in DOCUMENTS:
            for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose_of(document)):
                target = document.parent / (name or document.name)
                self.assertTrue(target.exists(), f"{document}: {name}")
                if anchor:
                    self.assertIn(anchor, anchors_in(target), f"{document}: {name}")


for index, each in enumerate(EXAMPLES):
    # install.py builds the project that install.md shows.
    built_elsewhere = (each.language, each.document.name) == ("cmake", "install.md")
    if each.language not in NOT_CODE and not built_elsewhere:
        setattr(Examples, f"test_{each.document.stem}_line_{each.line}",
                functools.partialmethod(Examples.check, index, each))


if __name__ == "__main__":
    tap.main()

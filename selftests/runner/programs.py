# SPDX-License-Identifier: GPL-2.0
"""The test programs, what their sources ask of the runner, and how they get built."""
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
OUTPUT = Path(os.environ.get("O") or "build")
CORES = len(os.sched_getaffinity(0))
STRESS_SECONDS = int(os.environ.get("PINBUF_TEST_SECONDS") or 0)

DEFAULT_PLACES = {
    "lib": "host,limited,asan,tsan,arm64,guest",
    "kmod": "device,guest,arm64",
    "tools": "host,limited",
    "packaging": "packaging",
}


class RunnerError(Exception):
    """The run cannot start."""


@dataclass(frozen=True)
class Program:
    name: str  # such as lib/alloc/heap
    source: Path
    places: frozenset[str]
    guest_options: tuple[str, ...]
    timeout: int

    @property
    def is_script(self) -> bool:
        return os.access(self.source, os.X_OK)

    def path(self, build: Path) -> Path:
        return self.source.absolute() if self.is_script else build / "selftests" / self.name


def describe(name: str, source: Path) -> Program:
    """Read the line 'selftest: where=host,guest timeout=60 vm="--memory 6G"', if there is one."""
    wishes = {"where": DEFAULT_PLACES.get(name.split("/")[0], "host"), "vm": "", "timeout": "600"}
    line = re.search(r"^[ /*#]*selftest: (.*?)(\*/)?$", source.read_text(), re.MULTILINE)
    for word in shlex.split(line[1]) if line else []:
        key, _, value = word.partition("=")
        if key not in wishes or (key == "timeout" and not value.isdigit()):
            raise RunnerError(f"{source}: cannot understand 'selftest: {word}'")
        wishes[key] = value
    return Program(name, source, frozenset(wishes["where"].split(",")),
                   tuple(wishes["vm"].split()), int(wishes["timeout"]) + STRESS_SECONDS)


def output_of(*command: str) -> str:
    """Run a step of the build, not as part of the make that may have started the runner."""
    variables = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MAKELEVEL")}
    done = subprocess.run(command, env=variables, capture_output=True, text=True,
                          errors="replace", check=False)
    if done.returncode:
        raise RunnerError(f"the build failed\n{done.stderr.rstrip()}")
    sys.stderr.write(done.stderr)
    return done.stdout


def make(*arguments: str) -> str:
    return output_of("make", "-sk", f"-j{CORES}", *arguments)


def find_programs(prefixes: list[str]) -> list[Program]:
    """The programs with one of these names or in one of these folders; all, if none is given."""
    sources = {str(source.relative_to("selftests").with_suffix("")): source
               for source in map(Path, make("list-tests").split())}
    names = set() if prefixes else set(sources)
    for prefix in prefixes:
        stem = re.sub(r"^selftests/|\.\w+$|/$", "", prefix)
        found = {name for name in sources if f"{name}/".startswith(f"{stem}/")}
        if not found:
            raise RunnerError(f"no test program is called {prefix!r}; see 'make list-tests'")
        names |= found
    return [describe(name, sources[name]) for name in sorted(names)]

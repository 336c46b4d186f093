# SPDX-License-Identifier: GPL-2.0
"""Which runs are made, and which of them share a guest."""
from collections import defaultdict
from itertools import cycle

from .environments import Environment
from .execute import Run
from .programs import Program


def every_run(program: Program, environments: list[Environment]) -> list[Run]:
    return [Run(program, environment, backend)
            for environment in environments if environment.takes(program)
            for backend in environment.backends(program)]


def spread(program: Program, environments: list[Environment]) -> list[Run]:
    """A share of every_run(), since guests are slow. The x86 kernels take a back end each, and
    only the module's tests run on them all. Of the rest, only "host" tries every back end."""
    takers = [environment for environment in environments if environment.takes(program)]
    kernels = [environment for environment in takers if "x86-guest" in environment.facts]
    runs = [run for run in every_run(program, takers) if run.environment not in kernels
            and (run.environment.name == "host" or run.place == run.environment.name)]
    if program.name.startswith("kmod/") and not program.guest_options:
        return runs + every_run(program, kernels)
    backends = kernels[0].backends(program) if kernels else []
    return runs + [Run(program, *pair) for pair in zip(cycle(kernels), backends)]


def batches_of(runs: list[Run]) -> list[list[Run]]:
    """A batch is one run on the host, or the runs that share a guest: each back end has its own.
    The longest come first, so that the cores finish together."""
    guests = defaultdict(list)
    for run in runs:
        if run.environment.kernel:
            guests[run.place, run.program.guest_options].append(run)
    alone = [[run] for run in runs if not run.environment.kernel]
    return sorted([*guests.values(), *alone], reverse=True,
                  key=lambda batch: sum(run.program.timeout for run in batch))

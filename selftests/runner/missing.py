# SPDX-License-Identifier: GPL-2.0
"""For --available: telling what a machine lacks from what is broken."""
import os
import re
import shutil
import subprocess

GUEST_PROGRAMS = ("qemu-system-x86_64", "busybox", "depmod", "mkfs.ext4", "xz", "zstd")

# How compilers, linkers, make, shells, Python and our own scripts say that something is absent
ABSENCE = re.compile("|".join((
    r"error: '?([\w/.-]+\.h)(?:: No such file|' file not found)",
    r"ld: cannot find ([\w.+-]+)",
    r"^make: ([\w+.-]+): No such file",
    r": ([\w+.-]+): (?:command )?not found$",
    r"No module named '([\w.]+)'",
    r"No such file or directory: '([\w+-]+)'",
    r"(micromamba), which is missing",
    r"^tools/vm/apt: (.*)")), re.MULTILINE)


def absent_from(output: str) -> set[str]:
    return {"".join(groups) for groups in ABSENCE.findall(output)}


def absent_for_guest(kernel: str) -> set[str]:
    path = os.environ["PATH"] + ":/usr/sbin:/sbin"
    return {name for name in GUEST_PROGRAMS if not shutil.which(name, path=path)} or absent_from(
        subprocess.run(["tools/vm/fetch", "image", kernel], capture_output=True, text=True,
                       check=False).stderr)

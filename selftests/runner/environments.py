# SPDX-License-Identifier: GPL-2.0
"""The places where programs run: how each is built, and what is true there."""
import ctypes
import os
import re
import resource
from dataclasses import dataclass, field
from pathlib import Path

from .programs import OUTPUT, Program

CAP_IPC_LOCK = 14
LOW_MEMLOCK = 8 << 20
SYS_IO_URING_SETUP = 425

GUEST_FACTS = frozenset({"guest", "root", "device", "io_uring"})

# What runs with the other toolchains: something of each layer, and of the command.
TOOLCHAIN_SAMPLE = {
    "lib/base/workers", "lib/region/guarantees", "lib/registry/lookup", "lib/alloc/malloc",
    "lib/alloc/fork", "lib/buffer/buffer", "lib/file/modes", "lib/file/save", "lib/copy/strided",
    "lib/share/send", "tools/load"}

# Tests provoke faults and impossible allocations, and fork while threads run.
SANITIZER_OPTIONS = "halt_on_error=1:allocator_may_return_null=1:handle_segv=0:handle_sigbus=0"


@dataclass(frozen=True)
class Environment:
    name: str
    facts: frozenset[str]
    build: Path = OUTPUT
    make_arguments: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    wrapper: tuple[str, ...] = ()
    kernel: str | None = None  # of the guest
    subjects: str = "test-subjects"  # the goal that builds what tests outside lib/ start

    def takes(self, program: Program) -> bool:
        if "toolchain" in self.facts:
            return program.name in TOOLCHAIN_SAMPLE
        places = {self.name}
        if "x86-guest" in self.facts:
            places.add("guest")
        elif self.name == "host" and "device" in self.facts:
            places.add("device")
        return bool(places & program.places)

    def backends(self, program: Program) -> list[str]:
        """The library's suite runs on every back end, but the debug kernel is for the module."""
        there = ["device"] * ("device" in self.facts) + ["fallback"]
        there += ["uring"] * ("io_uring" in self.facts)
        return there if program.name.startswith("lib/") and self.name != "debug" else there[:1]


def has_capability(number: int) -> bool:
    effective = re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0]
    return bool(int(effective, 16) >> number & 1)


def has_io_uring() -> bool:
    ring = ctypes.CDLL(None).syscall(SYS_IO_URING_SETUP, 1, ctypes.create_string_buffer(120))
    if ring >= 0:
        os.close(ring)
    return bool(ring >= 0)


def host_facts() -> frozenset[str]:
    memlock = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    low_memlock = memlock != resource.RLIM_INFINITY and not has_capability(CAP_IPC_LOCK)
    facts = {
        "host": True,
        "root": os.geteuid() == 0,
        "device": os.access("/dev/pinbuf", os.R_OK | os.W_OK),
        "low-memlock": low_memlock,
        "io_uring": not low_memlock and has_io_uring(),
        "no-thp": not huge_pages.exists() or "[never]" in huge_pages.read_text(),
    }
    return frozenset(fact for fact, holds in facts.items() if holds)


def limited(host: frozenset[str]) -> Environment:
    """As in a container: 8 MiB of mlock(), even for root."""
    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    limit = LOW_MEMLOCK if hard == resource.RLIM_INFINITY else min(hard, LOW_MEMLOCK)
    wrapper = ["prlimit", f"--memlock={limit}"]
    if has_capability(CAP_IPC_LOCK):
        wrapper += ["setpriv", "--inh-caps=-ipc_lock", "--bounding-set=-ipc_lock"]
    return Environment("limited", host - {"io_uring"} | {"low-memlock"}, wrapper=tuple(wrapper))


def sanitized(name: str, sanitizers: str, host: frozenset[str]) -> Environment:
    return Environment(
        name, host | {name, "sanitizer"}, OUTPUT / name,
        (f"SANITIZE={sanitizers}", "CHECK_HEAP=1", "CFLAGS=-O1 -g"),
        {"ASAN_OPTIONS": SANITIZER_OPTIONS, "UBSAN_OPTIONS": "print_stacktrace=1",
         "TSAN_OPTIONS": f"{SANITIZER_OPTIONS}:die_after_fork=0:atexit_sleep_ms=0"})


def toolchain(name: str, host: frozenset[str]) -> Environment:
    """See tools/dev/toolchain."""
    return Environment(name, host | {"toolchain", name}, OUTPUT / name, ("WERROR=1", "CFLAGS=-O2"),
                       subjects="all")


def guest(kernel: str) -> Environment:
    return Environment(kernel, GUEST_FACTS | {"x86-guest", kernel}, kernel=kernel)


def arm64() -> Environment:
    return Environment("arm64", GUEST_FACTS | {"arm64"}, OUTPUT / "arm64",
                       ("CROSS_COMPILE=aarch64-linux-gnu-",), kernel="arm64", subjects="all")


def all_environments() -> dict[str, Environment]:
    host = host_facts()
    return {environment.name: environment for environment in (
        guest("newest"), guest("6.1"), guest("6.12"), guest("debug"),
        Environment("packaging", host),
        Environment("host", host), limited(host), sanitized("asan", "address,undefined", host),
        sanitized("tsan", "thread", host), arm64(),
        *(toolchain(name, host) for name in ("gcc", "clang", "musl")))}

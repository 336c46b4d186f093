# SPDX-License-Identifier: GPL-2.0
"""The places where programs run: how each is built, and what is true there."""
import os
import re
import resource
from dataclasses import dataclass, field
from pathlib import Path

from .programs import OUTPUT, Program

CAP_IPC_LOCK = 14
LOW_MEMLOCK = 8 << 20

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

    def takes(self, program: Program) -> bool:
        places = {self.name}
        if self.kernel:
            places.add("guest")
        elif self.name == "host" and "device" in self.facts:
            places.add("device")
        return bool(places & program.places)

    def backends(self, program: Program) -> list[str]:
        """The library's suite runs on every back end that there is."""
        if "device" in self.facts and program.name.startswith("lib/"):
            return ["device", "fallback"]
        return ["device" if "device" in self.facts else "fallback"]


def has_capability(number: int) -> bool:
    effective = re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0]
    return bool(int(effective, 16) >> number & 1)


def host_facts() -> frozenset[str]:
    memlock = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    facts = {
        "host": True,
        "root": os.geteuid() == 0,
        "device": os.access("/dev/pinbuf", os.R_OK | os.W_OK),
        "low-memlock": memlock != resource.RLIM_INFINITY and not has_capability(CAP_IPC_LOCK),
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
    return Environment("limited", host | {"low-memlock"}, wrapper=tuple(wrapper))


def sanitized(name: str, sanitizers: str, host: frozenset[str]) -> Environment:
    return Environment(
        name, host | {name, "sanitizer"}, OUTPUT / name,
        (f"SANITIZE={sanitizers}", "CHECK_HEAP=1", "CFLAGS=-O1 -g"),
        {"ASAN_OPTIONS": SANITIZER_OPTIONS, "UBSAN_OPTIONS": "print_stacktrace=1",
         "TSAN_OPTIONS": f"{SANITIZER_OPTIONS}:die_after_fork=0:atexit_sleep_ms=0"})


def arm64(host: frozenset[str]) -> Environment:
    """Without the device, whose requests qemu-user does not pass on."""
    return Environment(
        "arm64", host - {"device"} | {"arm64"}, OUTPUT / "arm64",
        ("CC=aarch64-linux-gnu-gcc", "AR=aarch64-linux-gnu-ar", "CFLAGS=-O2"),
        {"PINBUF_TEST_EMULATOR": "qemu-aarch64", "QEMU_LD_PREFIX": "/usr/aarch64-linux-gnu"},
        ("qemu-aarch64",))


def guest(kernel: str) -> Environment:
    return Environment(kernel, frozenset({"guest", "root", "device", kernel}), kernel=kernel)


def all_environments() -> dict[str, Environment]:
    host = host_facts()
    return {environment.name: environment for environment in (
        guest("6.1"), guest("6.12"), guest("newest"), guest("debug"),
        Environment("packaging", host),
        Environment("host", host), limited(host), sanitized("asan", "address,undefined", host),
        sanitized("tsan", "thread", host), arm64(host))}

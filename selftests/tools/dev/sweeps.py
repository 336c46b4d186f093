#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""The fault sweeps make every public call, and can fail every call that the library makes."""
import re
from fnmatch import fnmatch

import tap

SWEEPS = tap.TOP / "selftests/lib/faults"

# Shell patterns, under the reason why they are left out.
NOT_SWEPT = {
    "they compute, or read and write what is in memory": """
        pinbuf_*_name pinbuf_version pinbuf_last_error pinbuf_parse_size pinbuf_index
        pinbuf_place_accepts pinbuf_place_next pinbuf_default_heap pinbuf_in_heap pinbuf_lookup
        pinbuf_region_of pinbuf_kind_of pinbuf_parent pinbuf_offset pinbuf_file_offset
        pinbuf_is_mapped pinbuf_is_read_only pinbuf_plan_bytes pinbuf_plan_count pinbuf_plan_steps
        pinbuf_plan_ref pinbuf_fence_ref pinbuf_slots_buffer pinbuf_stream_report
        pinbuf_get_allocator pinbuf_get_map_info pinbuf_get_settings pinbuf_get_slots_info
        pinbuf_get_stats pinbuf_set_backend pinbuf_set_leak_report pinbuf_size
        pinbuf_set_thread_cpus""",
    "lib/gpu fails each call of the driver in turn": "pinbuf_hook_add_gpu pinbuf_gpu_refusal",
}

NOT_FAILED = {
    "they need no resource": """
        _GLOBAL_OFFSET_TABLE_ __*_chk_fail __cpu_* __errno_location __popcount* __sched_cpucount
        __isoc23_strto* *explicit_bzero* geteuid getrusage uname memrchr *sscanf stpcpy time
        __aarch64_* __cmsg_nxthdr clock_gettime feof getpagesize getpid gettid mem[cmps]* *s*printf
        sched_getcpu secure_getenv sig*set str[!dn]* strn*cmp sysconf pthread_cond* pthread_detach
        pthread_equal pthread_join pthread_getspecific pthread_mutex_* pthread_once pthread_self
        pthread_setcancelstate pthread_sigmask""",
    "they give something back, and nothing could be done if they did not":
        "close closedir fclose free munmap shutdown unlinkat SYS_close SYS_io_destroy SYS_munlock",
    "lib/gpu runs without a driver, and with one that lacks a call": "dlerror dlopen dlsym",
    "they place workers, which do their work wherever they are":
        "SYS_get_mempolicy SYS_set_mempolicy SYS_getcpu SYS_prctl",
    "they serve a constructor, where there is no call to refuse": "__ehdr_start dladdr getauxval",
    "they wait or wake": "nanosleep SYS_nanosleep SYS_futex SYS_write",
    "they do without what they cannot get": "qsort pthread_setname_np",
    "glibc reports no failure of it": "__cxa_thread_atexit_impl",
    "they serve fork() and exit(), where there is no call to refuse":
        "atexit dprintf dup3 pthread_atfork",
}


def symbols(*options: str) -> set[str]:
    listing = tap.run("nm", "--format=just-symbols", *options).stdout
    return {line.partition("@")[0] for line in listing.split()}


def found(pattern: str, files) -> set[str]:
    return {name for file in files for name in re.findall(pattern, file.read_text(), re.M)}


class Sweeps(tap.TestCase):
    def check(self, names, covered, exceptions):
        patterns = " ".join(exceptions.values()).split()
        self.assertGreater(len(names & covered), 40)
        self.assertEqual([], sorted(name for name in names - covered
                                    if not any(fnmatch(name, each) for each in patterns)))
        print(f"# {len(names & covered)} of {len(names)} are covered")

    def test_every_public_call_is_swept(self):
        exported = symbols("-D", "--defined-only", tap.BUILD / "libpinbuf.so")
        self.check({name for name in exported if name.startswith("pinbuf_")},
                   found(r"\b(pinbuf_\w+)\(", SWEEPS.glob("*.c")), NOT_SWEPT)

    def test_every_call_that_the_library_makes_can_fail(self):
        archive, inject = tap.BUILD / "libpinbuf.a", [SWEEPS / "support/inject.c"]
        made = symbols("--undefined-only", archive) - symbols("--defined-only", archive)
        sources = [path for path in tap.TOP.glob("lib/**/*.[ch]") if path.name != "libc.h"]
        made |= found(r"\bsyscall\((SYS_\w+)", sources)
        wrapped = found(r"(?:^WRAP\(|^WRAP_IF\(|__wrap_|case )(\w+)", inject)
        self.check(made, wrapped - {"munmap"}, NOT_FAILED)


if __name__ == "__main__":
    tap.main()

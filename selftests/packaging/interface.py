#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The binary interface is the recorded one, and is all that the libraries export."""
import re
import shutil

import tap
from tap import BUILD, TOP, run

ABI = TOP / "tools/dev/abi"
MALLOC_FAMILY = {"malloc", "calloc", "realloc", "reallocarray", "free", "memalign", "aligned_alloc",
                 "posix_memalign", "valloc", "pvalloc", "malloc_usable_size", "malloc_trim",
                 "free_sized", "free_aligned_sized", "dallocx", "rallocx", "sallocx", "sdallocx",
                 "xallocx"}
WATCHED = {"__register_atfork", "madvise", "mlock", "mmap", "mmap64", "mprotect", "mremap",
           "munlock", "munlockall", "munmap", "prctl", "syscall"}


def symbols(*arguments):
    listing = run("nm", "--defined-only", "--extern-only", *arguments).stdout
    return set(re.findall(r"(?m)^\w+ [^A] (\w+)", listing))


def declared(pattern):
    code = "".join(header.read_text() for header in TOP.glob(f"include/pinbuf/{pattern}"))
    return set(re.findall(r"(?m)^(?!static|typedef)\w[^(\n]*?\b(pinbuf_\w+)\(", code))


class Interface(tap.TestCase):
    def test_is_as_recorded(self):
        run(ABI, "check", BUILD)

    def test_changes_would_be_noticed(self):
        record = shutil.copytree(TOP / "selftests/packaging/abi", self.dir / "abi")
        for name, old, new in (("libpinbuf.abi", "offset-in-bits='64'", "offset-in-bits='72'"),
                               ("libpinbuf-preload.abi", "preload_set_range", "preload_set_gone"),
                               ("constants", "PINBUF_PINNED = 2", "PINBUF_PINNED = 3"),
                               ("uapi", "flags) = 4", "flags) = 8")):
            (record / name).write_text((record / name).read_text().replace(old, new))
        complaints = run(ABI, "check", BUILD, "--record", record, status=1).stderr
        for words in "offset changed", "set_gone", "-PINBUF_PINNED = 3", "flags) = 8":
            self.assertIn(words, complaints)

    def test_libraries_export_what_the_headers_declare(self):
        self.assertEqual(symbols("-D", BUILD / "libpinbuf.so"),
                         declared("*.h") - declared("preload.h"))
        self.assertEqual(symbols("-D", BUILD / "libpinbuf-preload.so"),
                         declared("*.h") | MALLOC_FAMILY | WATCHED)

    def test_static_library_keeps_to_its_prefixes(self):
        self.assertEqual({name for name in symbols(BUILD / "libpinbuf.a")
                          if not name.startswith(("pinbuf_", "pb_"))}, set())

    def test_library_needs_only_libc(self):
        dynamic = run("readelf", "-d", BUILD / "libpinbuf.so").stdout
        self.assertEqual(re.findall(r"Shared library: \[(lib.*)\]", dynamic), ["libc.so.6"])
        self.assertIn("soname: [libpinbuf.so.1]", dynamic)

    def test_each_header_stands_alone_in_c_and_cxx(self):
        headers = [*TOP.glob("include/pinbuf/*.h"), TOP / "include/uapi/linux/pinbuf.h"]
        for language, standard in ("c", "c99"), ("c++", "c++11"):
            run("cc", "-x", language, f"-std={standard}", "-Wall", "-Wextra", "-Wpedantic",
                "-Werror", "-fsyntax-only", f"-I{TOP}/include", *headers)


if __name__ == "__main__":
    tap.main()

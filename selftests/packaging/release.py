#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: timeout=1500
"""Programs of the last release, built from its commit, work with today's library and module."""
import functools
import os
import re
import shlex
import shutil
import socket
import subprocess
from unittest import mock

import tap
from keeping import start_keeper
from tap import BUILD, TOP, run

RELEASE, COMMIT = "1.1.0", "5a6fb10"
OLD = BUILD / f"release-{RELEASE}"
TODAY = re.findall(r'PINBUF_VERSION "(.*)"', (TOP / "include/pinbuf/base.h").read_text())[0]

# A sample of its tests, from those that use only the public calls.
LIBRARY_TESTS = """alloc/heap alloc/hook alloc/malloc alloc/plugin alloc/scratch alloc/stats
    base/settings buffer/buffer file/lazy file/map file/modes file/read file/save file/stream
    region/pin registry/lookup registry/walk share/read_only share/send share/slots""".split()
KEEPER_TESTS = ["share/keeper", "share/keeper_fill"]
# These ask for the release's version, expect an error for a value that has since got a meaning, or
# rely on a default for which the changelog has an upgrade step.
OUTDATED = """background_saves_end_in_order_and_fail_through_their_fences values_have_names
    options_of_older_and_newer_programs_work a_zeroed_result_needs_no_struct_size
    the_descriptor_cannot_be_made_to_write a_bad_variable_fails_every_allocation_by_name
    nothing_is_read_or_mapped_before_the_first_use load_of_a_file_that_shrank_can_be_retried
    file_that_shrinks_fails_in_its_turn_and_loses_nothing""".split()
MODULE_TESTS = "create export lifetime mapping pin quota read_only".split()


@functools.cache
def build():
    if not OLD.exists():
        archive = run("git", "archive", f"--prefix={OLD.name}/", COMMIT, cwd=TOP, text=False)
        run("tar", "-xC", BUILD, input=archive.stdout, text=False)
        shutil.copytree(BUILD / "selftests/harness", OLD / "build/selftests/harness")
    sources = [*LIBRARY_TESTS, *KEEPER_TESTS, "file/support/files", "share/support/peers"]
    run("make", "-s", f"-j{os.cpu_count()}", "CFLAGS=-O0", "WERROR=", "all",
        "build/selftests/libcommon.a", *(f"build/obj/selftests/lib/{name}.o" for name in sources),
        *(f"build/selftests/kmod/{name}" for name in MODULE_TESTS), cwd=OLD)


class Release(tap.TestCase):
    def setUp(self):
        super().setUp()
        build()

    def link(self, *parts):
        """Against the release's shared library, which has no say in the one that is loaded."""
        program = self.dir / "selftests/program"
        program.parent.mkdir(exist_ok=True)
        run("cc", "-pthread", "-Iinclude", "-o", program, *parts, "-Lbuild", "-lpinbuf", cwd=OLD)
        return program

    def check_library_test(self, name, library=BUILD, keeper=BUILD):
        objects = OLD / "build/obj/selftests/lib"
        program = self.link(objects / f"{name}.o", *(objects / name).parent.glob("support/*.o"),
                            "build/selftests/libcommon.a")
        shutil.copy(keeper / "pinbuf", self.dir)
        variables = {"LD_LIBRARY_PATH": str(library), "PINBUF_BACKEND": "fallback",
                     "PINBUF_REQUIRE": "locked" if tap.CAN_PIN else "none"}
        self.assertIn(f"{library}/libpinbuf.so.1", run("ldd", program, env=variables).stdout)
        output = run(program, *(f"-T{test}" for test in OUTDATED), env=variables).stdout
        self.assertRegex(output, r"Totals: pass:[1-9]\d* fail:0")

    def test_its_clients_work_with_todays_keeper(self):
        for name in KEEPER_TESTS:
            self.check_library_test(name, library=OLD / "build")

    def test_its_keeper_works_with_todays_clients(self):
        for name in KEEPER_TESTS:
            self.check_library_test(name, keeper=OLD / "build")

    def test_its_keeper_holds_private_names_only_if_nobody_else_can_reach_it(self):
        with mock.patch.object(tap, "PINBUF", OLD / "build/pinbuf"):
            start_keeper(self)
        put = [tap.PINBUF, "put", "--private", "name", "/dev/null"]
        run(*put)
        (self.dir / "keeper").chmod(0o660)
        self.assertIn("open to other users", run(*put, status=1).stderr)

    def test_messages_and_slot_pools_pass_both_ways(self):
        peer = self.link(TOP / "selftests/packaging/release/peer.c")
        libraries = {RELEASE: OLD / "build", TODAY: BUILD}
        self.assertEqual(len(libraries), 2)
        for versions in (RELEASE, TODAY), (TODAY, RELEASE):
            ends = socket.socketpair()
            peers = [subprocess.Popen([peer, role], stdin=end, stdout=subprocess.PIPE, text=True,
                                      env={"LD_LIBRARY_PATH": libraries[version]})
                     for role, end, version in zip(("send", "receive"), ends, versions)]
            for end in ends:
                end.close()
            self.assertEqual([each.communicate()[0].strip() for each in peers], list(versions))

    def test_either_library_works_with_the_other_module(self):
        run("make", "-s", "build/kmod/6.12/pinbuf.ko", cwd=OLD)
        todays = [BUILD / "selftests/lib" / name
                  for name in ("buffer/buffer", "region/pin", "share/send", "share/read_only",
                               "file/read")]
        run(*tap.MAKE, *(os.path.relpath(each, TOP) for each in todays))
        steps = [*([OLD / "build/selftests/kmod" / name, *(f"-T{test}" for test in OUTDATED)]
                   for name in MODULE_TESTS),
                 [OLD / "build/pinbuf", "load", TOP / "README.md", "--json"],
                 ["rmmod", "pinbuf"], ["insmod", OLD / "build/kmod/6.12/pinbuf.ko"],
                 *([each] for each in todays)]
        script = "\n".join(shlex.join(map(str, step)) for step in steps)
        output = run(TOP / "tools/vm/run", "--", "sh", "-ec", script, cwd=TOP,
                     env={"PINBUF_BACKEND": "device"}).stdout
        self.assertIn('"guarantee": "pinned"', output)
        self.assertEqual(len(re.findall(r"Totals: pass:[1-9]\d* fail:0", output)),
                         len(MODULE_TESTS) + len(todays))


for each in LIBRARY_TESTS:
    setattr(Release, f"test_its_{each.replace('/', '_')}_passes_on_todays_library",
            functools.partialmethod(Release.check_library_test, each))


if __name__ == "__main__":
    tap.main()

#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""The runner, on a small project of programs that misbehave."""
import re
import shutil
import time
from pathlib import Path

import tap

PASSES = "TEST(passes) { EXPECT_EQ(2, 1 + 1); }"
FAILS = "TEST(fails) { EXPECT_EQ(3, 1 + 1); }"
MAKEFILE = """
list-tests:
\t@echo $(wildcard selftests/lib/*/*.c)
all $(O)/kmod/6.12/pinbuf.ko:
$(O)/%: %.c
\tmkdir -p $(@D) && $(CC) -w $(SANITIZE:%=-fsanitize=%) -I{harness} -o $@ $<
"""


class Runner(tap.TestCase):
    def setUp(self):
        super().setUp()
        (self.dir / "selftests/lib/x").mkdir(parents=True)
        shutil.copytree(tap.TOP / "selftests/runner", self.dir / "selftests/runner")
        shutil.copy(tap.TOP / "selftests/run", self.dir / "selftests")
        (self.dir / "selftests/expected-skips").write_text(
            "host !guest  lib/x/*:may_skip  needs *\nguest  *  is elsewhere\n")
        (self.dir / "Makefile").write_text(MAKEFILE.format(harness=tap.BUILD / "selftests/harness"))

    def check(self, source, totals, *words, env="host", status=1, options=()):
        ending = "" if "main(" in source else "TEST_HARNESS_MAIN"
        (self.dir / "selftests/lib/x/program.c").write_text(
            f"#include <kselftest_harness.h>\n{source}\n{ending}\n")
        if env != "6.12":
            options = (*options, "--backend", "fallback")
        output = tap.run(self.dir / "selftests/run", "--env", env, *options, status=status,
                         env={"O": "build"}).stdout
        self.assertEqual(output.splitlines()[-1], totals, output)
        for word in words:
            self.assertIn(word, output)

    def fake_guest(self, script):
        guest = self.dir / "tools/vm/run"
        guest.parent.mkdir(parents=True)
        guest.write_text(f"#!/bin/sh\nshift 5; {script}\n")
        guest.chmod(0o755)

    def test_passing_program_is_green(self):
        self.check(PASSES, "1 passed, 0 failed, 0 skipped", "lib/x/program:passes", status=0)

    def test_failure_is_shown_with_its_output(self):
        self.check(PASSES + FAILS, "1 passed, 1 failed, 0 skipped", "Expected 3")

    def test_crashing_test_is_red(self):
        self.check("TEST(crashes) { raise(SIGSEGV); }", "0 passed, 1 failed, 0 skipped")

    def test_crashing_harness_is_red(self):
        self.check(PASSES + "TEST(kills) { kill(getppid(), SIGKILL); }",
                   "1 passed, 1 failed, 0 skipped", "ended by signal 9")

    def test_hang_is_red_and_leaves_no_process(self):
        self.check('/* selftest: timeout=2 */\n'
                   'TEST(hangs) { fprintf(stderr, "pid %d\\n", getpid()); pause(); }',
                   "0 passed, 1 failed, 0 skipped", "ran out of time")
        pid = next(self.dir.glob("build/logs/*/lib/x/*.log")).read_text().split("pid ")[1].strip()
        for _ in range(100):
            try:
                if " Z " in Path(f"/proc/{pid}/stat").read_text():
                    return
            except (FileNotFoundError, ProcessLookupError):
                return
            time.sleep(0.1)
        self.fail("the test is still running")

    def test_expected_skip_is_counted(self):
        self.check(PASSES + 'TEST(may_skip) { SKIP(return, "needs a GPU"); }',
                   "1 passed, 0 failed, 1 skipped", "# SKIP needs a GPU", status=0)

    def test_skip_must_match_place_test_and_reason(self):
        self.check('TEST(may_skip) { SKIP(return, "is lazy"); }'
                   'TEST(other) { SKIP(return, "needs a GPU"); }'
                   'TEST(third) { SKIP(return, "is elsewhere"); }',
                   "0 passed, 3 failed, 0 skipped", "unexpected skip: is lazy")

    def test_run_with_only_expected_skips_is_red(self):
        self.check('TEST(may_skip) { SKIP(return, "needs a GPU"); }',
                   "0 passed, 1 failed, 1 skipped", "no test passed")

    def test_silent_program_is_red(self):
        self.check("int main(void) { return 0; }", "0 passed, 1 failed, 0 skipped", "ran no test")

    def test_report_that_stops_early_is_red(self):
        self.check('int main(void) { puts("1..2\\nok 1 first"); }',
                   "1 passed, 1 failed, 0 skipped", "planned 2")

    def test_missing_totals_are_red(self):
        self.check('int main(void) { puts("1..1\\nok 1 first"); }',
                   "1 passed, 1 failed, 0 skipped", "totals")

    def test_bad_exit_after_good_report_is_red(self):
        self.check(PASSES + "__attribute__((destructor)) void end(void) { fflush(0); _exit(3); }",
                   "1 passed, 1 failed, 0 skipped", "exit status 3")

    def test_use_after_free_is_red_under_asan(self):
        self.check("TEST(reads) { volatile char *p = malloc(1); free((void *)p); p[0] = 1; }",
                   "0 passed, 1 failed, 0 skipped", "heap-use-after-free", env="asan")

    def test_race_is_red_under_tsan(self):
        self.check("#include <pthread.h>\nint count; void *add(void *p) { count++; return p; }"
                   "TEST(races) { pthread_t t; pthread_create(&t, 0, add, 0); usleep(100000);"
                   "count++; pthread_join(t, 0); }",
                   "0 passed, 1 failed, 0 skipped", "data race", env="tsan")

    def test_only_available_excuses_what_the_machine_lacks(self):
        (self.dir / "selftests/lib/x/unbuilt.c").write_text("#include <no-such-library.h>\n")
        self.assertIn("no-such-library.h", tap.run(self.dir / "selftests/run", "lib/x/unbuilt",
                                                   status=1, env={"O": "build"}).stderr)
        lacking = 'TEST(lacks) { ASSERT_EQ(0, system("no-such-tool")); }'
        self.check(PASSES + lacking, "1 passed, 0 failed, 0 skipped",
                   "MISSING no-such-library.h; so not run: host lib/x/unbuilt",
                   "MISSING no-such-tool; so not run: lib/x/program:lacks",
                   status=0, options=["--available"])

    def test_available_excuses_no_failure(self):
        self.check(PASSES + FAILS, "1 passed, 1 failed, 0 skipped", options=["--available"])

    def test_one_test_is_picked_by_its_name(self):
        (self.dir / "selftests/lib/x/other.c").write_text("#error it must not even be built\n")
        self.check(PASSES + FAILS, "1 passed, 0 failed, 0 skipped", status=0,
                   options=["-t", "passes"])
        self.check(PASSES, "0 passed, 1 failed, 0 skipped", "no test passed",
                   options=["-t", "pass"])

    def test_failures_run_again_until_they_pass(self):
        self.check(PASSES + FAILS, "1 passed, 1 failed, 0 skipped")
        self.check(PASSES + FAILS, "1 passed, 0 failed, 0 skipped", status=0,
                   options=["-t", "passes"])
        self.check(PASSES + FAILS, "0 passed, 1 failed, 0 skipped", options=["--failed"])
        self.check(PASSES + "TEST(fails) {}", "1 passed, 0 failed, 0 skipped", status=0,
                   options=["--failed"])
        self.check(PASSES, "# nothing to run", status=0, options=["--failed"])

    def test_first_failure_ends_a_guest_that_is_still_running(self):
        self.fake_guest('"$@"')
        (self.dir / "selftests/lib/x/waits.c").write_text("int main(void) { pause(); }\n")
        self.check(FAILS, "0 passed, 1 failed, 0 skipped", env="6.12",
                   options=["--fail-fast", "-b", "device"])

    def test_check_runs_every_program_and_the_library_on_the_module(self):
        def planned(group):
            lines = tap.run(tap.TOP / "selftests/run", "-n", "-e", group).stdout.splitlines()[1:]
            return {tuple(line.split()[1:]) for line in lines}

        def in_guests(runs):
            return {name for place, name in runs if re.match(r"6\.|newest", place)}

        share, whole = planned("check"), planned("matrix")
        self.assertLess(share, whole)
        self.assertEqual(in_guests(share), in_guests(whole))
        self.assertLess({run for run in whole if run[0] == "6.12" and "lib/" in run[1]}, share)
        for kernel in "6.1", "6.12", "newest":
            self.assertIn((kernel, "kmod/create"), share)

    def test_guest_that_fails_after_good_tests_is_red(self):
        self.fake_guest('"$@"; echo kernel warning; exit 125')
        self.check(PASSES, "3 passed, 3 failed, 0 skipped", "6.12 guest", "6.12+uring",
                   "kernel warning", env="6.12")


if __name__ == "__main__":
    tap.main()

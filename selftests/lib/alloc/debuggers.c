// SPDX-License-Identifier: GPL-2.0
/*
 * A user's mistakes with blocks are caught: by ASan in its build, and otherwise by Valgrind.
 *
 * selftest: where=host,asan
 */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>

#include "common/library.h"

static char report[KiB(16)];

/* Runs helpers/misuse, and returns its exit status. What it printed is in the report. */
static int run_misuse(const char *mistake)
{
	int log = open(test_path(mistake), O_RDWR | O_CREAT, 0600);
	char folder[PATH_MAX] = "";
	pid_t child = fork();
	int status;

	if (!child) {
		CHECK(readlink("/proc/self/exe", folder, sizeof(folder) - 1) > 0);
		CHECK(!chdir(dirname(folder)) && dup2(log, STDERR_FILENO) >= 0);
		if (TEST_SANITIZED)
			execl("helpers/misuse", "misuse", mistake, NULL);
		else
			execlp("valgrind", "valgrind", "-q", "--error-exitcode=1",
			       "helpers/misuse-valgrind", mistake, NULL);
		_exit(127);
	}
	status = test_wait(child);
	memset(report, 0, sizeof(report));
	CHECK(pread(log, report, sizeof(report) - 1, 0) >= 0);
	return status;
}

TEST(a_correct_program_draws_no_report)
{
	EXPECT_EQ(0, run_misuse("none"))
	TH_LOG("%s", report);
}

TEST(each_use_of_a_byte_outside_a_live_block_is_reported)
{
	static const char *const mistakes[] = { "small", "large",  "scratch",
						"kept",	 "buffer", "overrun" };

	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
		EXPECT_EQ(1, run_misuse(mistakes[i]));
		EXPECT_NE(NULL, strcasestr(report, "read of size 1"))
		TH_LOG("%s: %s", mistakes[i], report);
	}
}

TEST_HARNESS_MAIN

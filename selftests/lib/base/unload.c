// SPDX-License-Identifier: GPL-2.0
/*
 * dlclose() of the library, while threads still have its code to run.
 * selftest: where=host
 */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>

#include "common/library.h"

FIXTURE(library)
{
	char path[PATH_MAX];
};

FIXTURE_VARIANT(library)
{
	const char *file;
};

FIXTURE_VARIANT_ADD(library, in_a_plug_in){ "plugin.so" };
FIXTURE_VARIANT_ADD(library, shared){ "../../../libpinbuf.so" };

FIXTURE_SETUP(library)
{
	char program[PATH_MAX];

	ASSERT_NE(NULL, realpath("/proc/self/exe", program));
	snprintf(self->path, sizeof(self->path), "%s/%s", dirname(program), variant->file);
}

FIXTURE_TEARDOWN(library)
{
}

/* Leaves a worker, a thread's cache and an error text, each with code to run later. */
static void *use_and_unload(void *path)
{
	void *library = dlopen(path, RTLD_NOW);
	__typeof__(pinbuf_set_threads) *set_threads;
	__typeof__(pinbuf_malloc) *allocate;
	char *block;

	CHECK(library);
	set_threads = dlsym(library, "pinbuf_set_threads");
	allocate = dlsym(library, "pinbuf_malloc");
	CHECK(set_threads(-7) == -EINVAL && !set_threads(1) && allocate(100));
	block = filled(allocate(MiB(32)), MiB(32), 0);
	CHECK(!dlclose(library));
	return block;
}

TEST_F(library, threads_that_used_it_end_after_it_was_unloaded)
{
	pid_t child = fork();

	if (!child) {
		for (int round = 0; round < 2; round++)
			CHECK(is_intact(join_thread(start_thread(use_and_unload, self->path)),
					MiB(32), 0));
		/* The worker then ends last. */
		pthread_exit(NULL);
	}
	EXPECT_EQ(0, test_wait(child));
}

TEST_HARNESS_MAIN

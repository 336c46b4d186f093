// SPDX-License-Identifier: GPL-2.0
/*
 * A large region that the cgroup has no room for is an error, and not a case for the OOM killer.
 * selftest: where=guest
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "common/library.h"

#define OUTER "/sys/fs/cgroup/pinbuf-selftest"
#define INNER OUTER "/inner"

static const enum pinbuf_memory memories[] = { PINBUF_MEMORY_SHARED, PINBUF_MEMORY_PRIVATE };

static struct pinbuf *new_region(size_t size, enum pinbuf_memory memory)
{
	return pinbuf_new_region(size, OPTS(pinbuf_region_opts, .memory = memory));
}

static bool put(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);
	bool done = write(fd, text, strlen(text)) > 0;

	close(fd);
	return done;
}

FIXTURE(cgroup){};

/* The limit is not that of the process's own cgroup, but of the one above. */
FIXTURE_SETUP(cgroup)
{
	NEED_SYSTEM();
	ASSERT_EQ(0, mkdir(OUTER, 0755) || mkdir(INNER, 0755));
	ASSERT_TRUE(put(OUTER "/memory.max", "48M") && put(INNER "/cgroup.procs", "0"));
}

FIXTURE_TEARDOWN_PARENT(cgroup)
{
	rmdir(INNER);
	rmdir(OUTER);
}

TEST_F(cgroup, a_region_that_does_not_fit_beside_another_is_refused)
{
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		struct pinbuf *first = new_region(MiB(28), memories[i]);

		ASSERT_NE(NULL, first);
		EXPECT_EQ(NULL, new_region(MiB(28), memories[i]));
		EXPECT_EQ(ENOMEM, errno);
		EXPECT_NE(NULL, strstr(pinbuf_last_error(), "the cgroup's limit, 50331648 bytes"));
		pinbuf_unref(first);
		pinbuf_trim();
	}
}

TEST_F(cgroup, the_page_cache_makes_room)
{
	static char chunk[KiB(64)];
	const char *folder = getenv("PINBUF_TEST_DIR");
	int file;

	NEED_DISK_DIR();
	/* Reading a hole fills the cache with no I/O. */
	file = open(folder, O_TMPFILE | O_RDWR, 0600);
	ASSERT_EQ(0, ftruncate(file, MiB(40)));
	while (read(file, chunk, sizeof(chunk)) > 0)
		;
	EXPECT_NE(NULL, new_region(MiB(28), PINBUF_MEMORY_PRIVATE));
}

TEST_HARNESS_MAIN

/* SPDX-License-Identifier: GPL-2.0 */
/* Caps on a test's memory and time, and what a refusal at a limit must look like. */
#ifndef SELFTESTS_LIMITS_CAPS_H
#define SELFTESTS_LIMITS_CAPS_H

#include <sys/resource.h>

#include "common/library.h"

#define CPU_SECONDS (test_is_slow() ? 600 : 60)

/* For the library's metadata, a heap's alignment, and libc. */
#define SPARE_ADDRESSES MiB(32)
/* For code and messages that are touched for the first time. */
#define SPARE_RESIDENT MiB(4)

/* A sanitizer's memory cannot be told from the test's, so its runs cap only time. */
static inline bool caps_memory(void)
{
	return !TEST_SANITIZED;
}

static inline size_t number_in(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[128];

	CHECK(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtoull(line, NULL, 10);
}

static inline void set_soft_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	CHECK(!getrlimit(resource, &limit));
	limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
	CHECK(!setrlimit(resource, &limit));
}

/* From now on the test may map @bytes more than it has. No worker starts, as stacks count too. */
static inline void cap(size_t bytes)
{
	CHECK(!pinbuf_set_threads(0));
	set_soft_limit(RLIMIT_CPU, CPU_SECONDS);
	if (caps_memory())
		set_soft_limit(RLIMIT_AS,
			       number_in("/proc/self/statm") * PAGE + bytes + SPARE_ADDRESSES);
}

static inline size_t peak_resident(void)
{
	struct rusage usage;

	CHECK(!getrusage(RUSAGE_SELF, &usage));
	return caps_memory() ? KiB(usage.ru_maxrss) : 0;
}

/* Stands for a list or for bytes that a call must not look at. */
static inline void *untouchable(void)
{
	void *page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	return page;
}

/* @result, an errno, is @code. The message says @limit, and no memory was taken on the way. */
#define EXPECT_REFUSAL(code, limit, result)                            \
	do {                                                           \
		uint64_t peak_held = stats_of(NULL).peak_held_bytes;   \
		size_t resident = peak_resident();                     \
                                                                       \
		EXPECT_EQ(code, result);                               \
		EXPECT_TRUE(error_says(limit));                        \
		EXPECT_EQ(peak_held, stats_of(NULL).peak_held_bytes);  \
		EXPECT_LT(peak_resident(), resident + SPARE_RESIDENT); \
	} while (0)

#endif

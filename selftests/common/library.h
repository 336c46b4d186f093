/* SPDX-License-Identifier: GPL-2.0 */
/* Short ways to ask the library and the kernel about memory, for the tests of the library. */
#ifndef SELFTESTS_COMMON_LIBRARY_H
#define SELFTESTS_COMMON_LIBRARY_H

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include <pinbuf/pinbuf.h>

#include "common/test.h"

#define PAGE ((size_t)getpagesize())

/* A pointer to a temporary option struct, as in OPTS(pinbuf_heap_opts, .limit = 1). */
#define OPTS(type, ...) (&(struct type){ .struct_size = sizeof(struct type), __VA_ARGS__ })

/* An assertion for threads, callbacks and forked children, where the harness has none. */
#define CHECK(condition) check_at(condition, #condition, __FILE__, __LINE__)

static inline void check_at(bool holds, const char *text, const char *file, int line)
{
	if (holds)
		return;
	fprintf(stderr, "# %s:%d: not %s (last error: %s)\n", file, line, text,
		pinbuf_last_error());
	_exit(KSFT_FAIL);
}

static inline bool error_says(const char *text)
{
	if (strstr(pinbuf_last_error(), text))
		return true;
	fprintf(stderr, "# \"%s\" is not in \"%s\"\n", text, pinbuf_last_error());
	return false;
}

/* The errno of a call that returned @result; 0 if it did not fail. */
static inline int error_of(const void *result)
{
	return result ? 0 : errno;
}

static inline bool is_aligned(const void *ptr, size_t alignment)
{
	return ptr && !((uintptr_t)ptr % alignment);
}

static inline bool is_zero(const char *bytes, size_t size)
{
	return !size || (!bytes[0] && !memcmp(bytes, bytes + 1, size - 1));
}

/* Fills a new block with the pattern, and returns it. */
static inline char *filled(void *ptr, size_t size, uint64_t start)
{
	CHECK(ptr);
	test_fill(ptr, size, start);
	return ptr;
}

static inline bool is_intact(const void *ptr, size_t size, uint64_t start)
{
	return test_matching(ptr, size, start) == size;
}

/* These two give zeroes for a miss. */
static inline struct pinbuf_info block_at(const void *ptr)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };

	pinbuf_lookup(ptr, &info);
	return info;
}

static inline struct pinbuf_region_info region_at(const void *ptr)
{
	struct pinbuf_region_info info = { .struct_size = sizeof(info) };

	pinbuf_region_of(ptr, &info);
	return info;
}

static inline struct pinbuf_stats stats_of(struct pinbuf_heap *heap)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };

	CHECK(!pinbuf_get_stats(heap, &stats));
	return stats;
}

static inline uint64_t held_bytes(void)
{
	return stats_of(NULL).held_bytes;
}

static inline char *map_pages(size_t count)
{
	char *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);

	CHECK(pages != MAP_FAILED);
	return pages;
}

/* What the kernel counts for the back end in use: this user's charge, or the process's locks. */
static inline uint64_t kernel_bytes(void)
{
	struct pinbuf_device_info device = { .struct_size = sizeof(device) };
	char line[256];
	FILE *status;

	if (test_uses_device()) {
		CHECK(!pinbuf_get_device_info(&device));
		return device.user_bytes;
	}
	status = fopen("/proc/self/status", "re");
	CHECK(status);
	do
		CHECK(fgets(line, sizeof(line), status));
	while (strncmp(line, "VmLck:", strlen("VmLck:")));
	fclose(status);
	return KiB(strtoull(line + strlen("VmLck:"), NULL, 10));
}

/* Runs @body on @count threads, at most 16, and waits for them. Each is given its number. */
static inline void on_threads(size_t count, void *(*body)(void *number))
{
	pthread_t threads[16];

	for (size_t i = 0; i < count; i++)
		CHECK(!pthread_create(&threads[i], NULL, body, (void *)i));
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static inline pthread_t start_thread(void *(*body)(void *argument), void *argument)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, body, argument));
	return thread;
}

static inline void *join_thread(pthread_t thread)
{
	void *result;

	CHECK(!pthread_join(thread, &result));
	return result;
}

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The fixture of the module's tests. A test need not close or unmap anything: once its process
 * has gone, the teardown checks that the counters are back where they were.
 */
#ifndef SELFTESTS_KMOD_FIXTURE_H
#define SELFTESTS_KMOD_FIXTURE_H

#include <sched.h>

#include "common/test.h"
#include "system.h"

/* Some of these tests fill all memory, on an emulated CPU, under KASAN. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 600

/* Marks the first word of each page with the page's number, counted from @first. */
static inline void stamp(unsigned char *start, uint64_t size, uint32_t first)
{
	for (uint64_t page = PAGE, at = 0; at < size; at += page)
		*(uint32_t *)(start + at) = ~first++;
}

static inline bool stamped(const unsigned char *start, uint64_t size, uint32_t first)
{
	for (uint64_t page = PAGE, at = 0; at < size; at += page)
		if (*(const uint32_t *)(start + at) != ~first++)
			return false;
	return true;
}

static inline bool all_bytes_are(const void *start, size_t size, unsigned char value)
{
	const unsigned char *bytes = start;

	return bytes[0] == value && !memcmp(bytes, bytes + 1, size - 1);
}

/* Maps a file through a new descriptor that cannot write. */
static inline unsigned char *map_for_reading(int file, uint64_t size)
{
	int reader = open(proc_path("fd", file), O_RDONLY);
	unsigned char *start = map_as(reader, 0, size, PROT_READ, MAP_SHARED);

	close(reader);
	return start;
}

/* A file on the disk that is one hole, and so fills the cache with no I/O. */
static inline unsigned char *map_hole(uint64_t size)
{
	int file = open(getenv("PINBUF_TEST_DIR") ?: ".", O_TMPFILE | O_RDWR, 0600);
	unsigned char *start = ftruncate(file, (off_t)size) ? NULL : map_for_reading(file, size);

	close(file);
	return start;
}

static inline int keep_to_this_cpu(void)
{
	cpu_set_t one_cpu;

	CPU_ZERO(&one_cpu);
	CPU_SET(sched_getcpu(), &one_cpu);
	return sched_setaffinity(0, sizeof(one_cpu), &one_cpu);
}

static inline bool same_holdings(struct pinbuf_ioc_device_info a, struct pinbuf_ioc_device_info b)
{
	return a.total_bytes == b.total_bytes && a.user_bytes == b.user_bytes &&
	       a.huge_bytes == b.huge_bytes && a.lingering_bytes == b.lingering_bytes &&
	       a.regions == b.regions && a.pins == b.pins && a.exports == b.exports &&
	       a.cache_bytes == b.cache_bytes;
}

FIXTURE(pinbuf)
{
	int device;
	struct pinbuf_ioc_device_info before;
	uint64_t max_user_bytes;
};

/* How much a counter has risen since the test began. */
#define RISE(field) ((uint64_t)(counters(self->device).field - self->before.field))

FIXTURE_SETUP(pinbuf)
{
	NEED_DEVICE();
	self->device = open(PINBUF_DEVICE_PATH, O_RDWR);
	self->before = counters(self->device);
	self->max_user_bytes = read_number(MAX_USER);
}

FIXTURE_TEARDOWN_PARENT(pinbuf)
{
	int device = open(PINBUF_DEVICE_PATH, O_RDWR);

	if (test_may_change_system()) {
		EXPECT_EQ(0, write_number(MAX_TOTAL, self->before.max_total_bytes));
		EXPECT_EQ(0, write_number(MAX_USER, self->max_user_bytes));
		EXPECT_TRUE(EVENTUALLY(!rmdir(CGROUP) || errno == ENOENT));
	}
	EXPECT_TRUE(EVENTUALLY(same_holdings(self->before, counters(device))));
	close(device);
}

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/* Looking at the system, and changing it, through /proc and /sys. */
#ifndef SELFTESTS_KMOD_SYSTEM_H
#define SELFTESTS_KMOD_SYSTEM_H

#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/swap.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "requests.h"

#define MAX_TOTAL "/sys/module/pinbuf/parameters/max_total_bytes"
#define MAX_USER "/sys/module/pinbuf/parameters/max_user_bytes"
#define CGROUP "/sys/fs/cgroup/pinbuf-selftest"

/* Users that own nothing else. */
#define ALICE 61001
#define BOB 61002

/* Waits up to 20 s for what a kernel worker or another process does, and tells if it came. */
#define EVENTUALLY(condition)                   \
	({                                      \
		int tries = 2000;               \
                                                \
		while (!(condition) && --tries) \
			usleep(10000);          \
		tries > 0;                      \
	})

/* The text is valid until the next call; it is empty if the file cannot be read. */
static inline const char *read_text(const char *path)
{
	static char text[256 * KIB];
	int fd = open(path, O_RDONLY);
	size_t length = 0;
	ssize_t got;

	while ((got = read(fd, text + length, sizeof(text) - 1 - length)) > 0)
		length += got;
	close(fd);
	text[length] = '\0';
	return text;
}

/* The number that follows @key in @text, or -1. */
static inline long long number_after(const char *text, const char *key)
{
	const char *found = text ? strstr(text, key) : NULL;

	return found ? strtoll(found + strlen(key), NULL, 10) : -1;
}

static inline uint64_t read_number(const char *path)
{
	return strtoull(read_text(path), NULL, 10);
}

__attribute__((format(printf, 2, 3))) static inline int write_text(const char *path,
								   const char *format, ...)
{
	int fd = open(path, O_WRONLY), result;
	va_list args;

	if (fd < 0)
		return -errno;
	va_start(args, format);
	result = vdprintf(fd, format, args) < 0 ? -errno : 0;
	va_end(args);
	close(fd);
	return result;
}

static inline int write_number(const char *path, unsigned long long number)
{
	return write_text(path, "%llu", number);
}

/* "/proc/self/fd/3", valid until the next call. */
static inline const char *proc_path(const char *folder, int fd)
{
	static char path[64];

	snprintf(path, sizeof(path), "/proc/self/%s/%d", folder, fd);
	return path;
}

/* A field of the entry in smaps for the mapping that begins at @start, in bytes. */
static inline long long smaps_bytes(const void *start, const char *field)
{
	char head[32];

	snprintf(head, sizeof(head), "\n%08lx-", (unsigned long)start);
	return number_after(strstr(read_text("/proc/self/smaps"), head), field) * 1024;
}

/* The frame of each page, 0 for one that is absent or in swap. The caller frees the array. */
static inline uint64_t *frames_of(const void *start, uint64_t size)
{
	size_t count = size / PAGE, bytes = count * sizeof(uint64_t);
	int fd = open("/proc/self/pagemap", O_RDONLY);
	uint64_t *frames = malloc(bytes);

	if (!frames ||
	    pread(fd, frames, bytes, (off_t)((uintptr_t)start / PAGE * 8)) != (long)bytes)
		abort();
	close(fd);
	for (size_t i = 0; i < count; i++)
		frames[i] = frames[i] >> 63 ? frames[i] & ((1ULL << 55) - 1) : 0;
	return frames;
}

/* How many pages are absent, or no longer in the @frames that frames_of() gave. */
static inline size_t pages_moved(const void *start, uint64_t size, const uint64_t *frames)
{
	uint64_t *now = frames_of(start, size);
	size_t moved = 0;

	for (size_t i = 0; i < size / PAGE; i++)
		moved += !now[i] || now[i] != frames[i];
	free(now);
	return moved;
}

static inline int join_cgroup(uint64_t max)
{
	mkdir(CGROUP, 0755);
	return write_number(CGROUP "/memory.max", max) ?: write_number(CGROUP "/cgroup.procs", 0);
}

static inline const char *swap_path(void)
{
	static char path[4096];

	snprintf(path, sizeof(path), "%s/pinbuf-swap", getenv("PINBUF_TEST_DIR") ?: ".");
	return path;
}

/* Each CPU keeps up to tens of MiB of the pages that it frees, where compaction cannot use them. */
static inline int shrink_cpu_lists(bool shrunk)
{
	return write_number("/proc/sys/vm/percpu_pagelist_high_fraction", shrunk ? 1000000 : 0);
}

static inline int compact_memory(void)
{
	return write_number("/proc/sys/vm/compact_memory", 1);
}

/* Call it before making the holes that compaction is to fill, or other pages would take them. */
static inline int prepare_compaction(void)
{
	return shrink_cpu_lists(true) ?: compact_memory();
}

/* Ends what prepare_compaction() began. It gives up after 50 passes, which is no error. */
static inline int compact_until(bool (*is_enough)(const void *context), const void *context)
{
	int passes = 50, err;

	do
		err = compact_memory();
	while (!err && !is_enough(context) && --passes);
	return shrink_cpu_lists(false) ?: err;
}

/* Makes swap of the first @size bytes of a file or a disk, and turns it on. */
static inline int swap_to(const char *path, size_t size)
{
	/* The version and the last page's number follow the boot block. */
	const uint32_t header[] = { 1, (uint32_t)(size / PAGE - 1) };
	int fd = open(path, O_WRONLY);

	if (fd < 0 || pwrite(fd, header, 8, 1024) != 8 ||
	    pwrite(fd, "SWAPSPACE2", 10, (off_t)PAGE - 10) != 10 || fsync(fd) || close(fd))
		return -errno;
	return (int)checked(swapon(path, 0));
}

static inline int start_swap(void)
{
	const size_t size = 64 * MIB;
	int fd = open(swap_path(), O_RDWR | O_CREAT | O_TRUNC, 0600);

	if (fd < 0 || fallocate(fd, 0, 0, (off_t)size) || close(fd))
		return -errno;
	return swap_to(swap_path(), size);
}

static inline int stop_swap(void)
{
	return (int)checked(swapoff(swap_path()) ?: unlink(swap_path()));
}

/* Changes the real user ID, which is the one charged, and keeps the rights to change it again. */
static inline int charge_to(uid_t uid)
{
	return (int)checked(setresuid(uid, -1, -1));
}

/* Loads one of the modules that tools/vm/run brings. */
static inline int load_module(const char *name, const char *parameters)
{
	const char *folder = getenv("PINBUF_TEST_MODULES");
	char path[4096];
	int fd, result;

	snprintf(path, sizeof(path), "%s/%s.ko", folder ?: ".", name);
	fd = open(path, O_RDONLY);
	if (fd < 0)
		return -errno;
	result = (int)checked(syscall(SYS_finit_module, fd, parameters, 0));
	close(fd);
	return result;
}

static inline int unload_module(const char *name)
{
	return (int)checked(syscall(SYS_delete_module, name, O_NONBLOCK));
}

#endif

// SPDX-License-Identifier: MIT
/* Asking the kernel which reads of a file the page cache would serve. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "file/cache.h"
#include "region/fill/fill.h"

#define EXTENTS_AT_ONCE 32
#define SAMPLES 4
#define TRIAL_SPREAD (256 * PB_KIB)
#define BLOCK_BYTES 512
/* How far the disk works ahead of a reader, and how far beyond that a reader still waits its turn. */
#define LEAD (64 * PB_MIB)
#define REACH (256 * PB_MIB)

static bool is_in_core(char *page)
{
	unsigned char state;

	return mincore(page, 1, &state) || (state & 1);
}

void pb_cache_probe_open(struct pb_cache_probe *probe, int fd, uint64_t file_size)
{
	size_t end = pb_align_up(file_size, pb_page_size());
	char *view = mmap(NULL, end + 1, PROT_NONE, MAP_PRIVATE, fd, 0);

	*probe = (struct pb_cache_probe){ fd, view == MAP_FAILED ? NULL : view, end + 1 };
	/* To one who may not write the file, mincore() calls every page cached, even past the end. */
	if (probe->view && is_in_core(view + end))
		pb_cache_probe_close(probe);
}

void pb_cache_probe_close(struct pb_cache_probe *probe)
{
	if (probe->view)
		munmap(probe->view, probe->view_size);
	probe->view = NULL;
}

static uint64_t bytes_from_disk(void)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_THREAD, &usage);
	return (uint64_t)usage.ru_inblock * BLOCK_BYTES;
}

static bool read_would_wait(int fd, uint64_t offset)
{
	char byte;
	struct iovec iov = { &byte, 1 };

	return syscall(SYS_preadv2, fd, &iov, 1L, offset, 0L, RWF_NOWAIT) < 0 && errno == EAGAIN;
}

/*
 * A miss starts to read its page. That could fool the next load, so each trial takes another page
 * nearby. A fast disk may even answer within the trial, which then shows in the thread's counts.
 * Without CONFIG_TASK_IO_ACCOUNTING it does not, and those cold bytes are read through the cache.
 */
static bool reads_without_waiting(int fd, uint64_t offset)
{
	uint64_t before = bytes_from_disk();

	offset -= pb_hash((uint64_t)pb_now_ns(), 32) % pb_min(offset + 1, TRIAL_SPREAD);
	return !read_would_wait(fd, offset) && bytes_from_disk() == before;
}

bool pb_is_cached(const struct pb_cache_probe *probe, uint64_t offset)
{
	if (probe->view)
		return is_in_core(probe->view + pb_align_down(offset, pb_page_size()));
	return reads_without_waiting(probe->fd, offset);
}

bool pb_seems_cold(int fd, uint64_t start, uint64_t end, uint64_t file_size)
{
	struct pb_cache_probe probe;
	bool cold = false;

	pb_cache_probe_open(&probe, fd, file_size);
	for (uint64_t i = 0; !cold && i < SAMPLES; i++)
		cold = !pb_is_cached(&probe, end - 1 - (end - start) / SAMPLES * i);
	pb_cache_probe_close(&probe);
	return cold;
}

void pb_drop_header(int fd, uint64_t start, uint64_t end, uint64_t file_size)
{
	uint64_t from = pb_align_down(start, pb_huge_size()), size = pb_huge_size();
	struct pb_cache_probe probe;

	if (start > PB_LONG_LOAD || end - start < PB_LONG_LOAD)
		return;
	pb_cache_probe_open(&probe, fd, file_size);
	while (size < PB_LONG_LOAD && pb_is_cached(&probe, start + size))
		size *= 2;
	pb_cache_probe_close(&probe);
	if (size < PB_LONG_LOAD)
		posix_fadvise(fd, (off_t)from, (off_t)(start + size - from), POSIX_FADV_DONTNEED);
}

void pb_read_ahead_open(struct pb_read_ahead *ahead, int fd, uint64_t file_size)
{
	struct rlimit addresses;
	char *view;

	/* Under such a limit, the view could take what the load itself needs. */
	if (getrlimit(RLIMIT_AS, &addresses) || addresses.rlim_cur != RLIM_INFINITY)
		return;
	view = mmap(NULL, file_size, PROT_READ, MAP_SHARED, fd, 0);
	if (view == MAP_FAILED)
		return;
	*ahead = (struct pb_read_ahead){ .view = view, .size = file_size, .fd = fd };
	if (madvise(view, file_size, MADV_HUGEPAGE))
		pb_read_ahead_close(ahead);
}

void pb_read_ahead_close(struct pb_read_ahead *ahead)
{
	if (ahead->view)
		munmap(ahead->view, ahead->size);
	ahead->view = NULL;
}

/* Only a fault asks for huge pages. This kind raises no SIGBUS if the file has shrunk. */
static void fault_at(const struct pb_read_ahead *ahead, uint64_t at)
{
	madvise(ahead->view + at, pb_page_size(), MADV_POPULATE_READ);
	/* Or the process would seem to hold the file beside its copy. */
	madvise(ahead->view + at, pb_min(pb_huge_size(), ahead->size - at), MADV_DONTNEED);
}

void pb_read_ahead_lead(struct pb_read_ahead *ahead, uint64_t start, uint64_t end)
{
	ahead->next = ahead->front = pb_align_down(start, pb_huge_size());
	ahead->end = end;
}

/*
 * A fault leaves a mark in what it reads ahead. A read that meets the mark starts on as much again,
 * with a new mark, even if it does not wait. One that met no page at all would ask for small ones,
 * so this ends for good where the thread's counts show that the kernel has not gone on.
 */
static uint64_t lead(struct pb_read_ahead *ahead, uint64_t offset)
{
	uint64_t front;

	pb_lock(&ahead->lock);
	while (ahead->next < pb_min(offset + LEAD, ahead->end) && offset < ahead->front + REACH) {
		uint64_t before = bytes_from_disk();

		if (ahead->next == ahead->front)
			fault_at(ahead, ahead->next);
		else
			read_would_wait(ahead->fd, ahead->next);
		ahead->front += pb_align_down(bytes_from_disk() - before, pb_huge_size());
		ahead->next += pb_huge_size();
		if (ahead->next >= ahead->front)
			ahead->end = 0;
	}
	front = ahead->front;
	pb_unlock(&ahead->lock);
	return front;
}

void pb_read_ahead(struct pb_read_ahead *ahead, uint64_t offset, size_t size)
{
	uint64_t end = pb_min(offset + size, ahead->size), huge = pb_huge_size();

	if (!ahead->view || end <= lead(ahead, offset))
		return;
	for (uint64_t at = pb_align_up(offset, huge); at < end; at += huge)
		fault_at(ahead, at);
}

/* btrfs takes O_DIRECT, but reads what is compressed or kept in its tree through the cache. */
bool pb_has_cached_extents(int fd)
{
	union {
		struct fiemap map;
		char room[sizeof(struct fiemap) + EXTENTS_AT_ONCE * sizeof(struct fiemap_extent)];
	} query;
	struct statfs filesystem;
	uint64_t start = 0;

	if (fstatfs(fd, &filesystem) || (uint32_t)filesystem.f_type != BTRFS_SUPER_MAGIC)
		return false;
	do {
		memset(&query, 0, sizeof(query));
		query.map.fm_start = start;
		query.map.fm_length = FIEMAP_MAX_OFFSET - start;
		query.map.fm_flags = FIEMAP_FLAG_SYNC;
		query.map.fm_extent_count = EXTENTS_AT_ONCE;
		if (ioctl(fd, FS_IOC_FIEMAP, &query))
			return true;
		for (size_t i = 0; i < query.map.fm_mapped_extents; i++) {
			const struct fiemap_extent *extent = &query.map.fm_extents[i];

			if (extent->fe_flags & (FIEMAP_EXTENT_ENCODED | FIEMAP_EXTENT_DATA_INLINE))
				return true;
			start = extent->fe_logical + extent->fe_length;
		}
	} while (query.map.fm_mapped_extents == EXTENTS_AT_ONCE);
	return false;
}

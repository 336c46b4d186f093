// SPDX-License-Identifier: GPL-2.0
/* What the tests of files share. */
#include <dirent.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "lib/file/support/files.h"

static size_t page_size(void)
{
	return (size_t)getpagesize();
}

bool holds_pattern(struct pinbuf *buf, uint64_t start, size_t size)
{
	const void *data = buf ? pinbuf_data(buf) : NULL;
	size_t matching;

	if (!data) {
		fprintf(stderr, "# no bytes: %s\n", pinbuf_last_error());
		return false;
	}
	matching = test_matching(data, pinbuf_size(buf), start);
	if (matching == size && pinbuf_size(buf) == size)
		return true;
	fprintf(stderr, "# %zu of %zu bytes match, and %zu should\n", matching, pinbuf_size(buf),
		size);
	return false;
}

bool consume_pattern(struct pinbuf *buf, uint64_t start, size_t size)
{
	bool right = holds_pattern(buf, start, size);

	pinbuf_unref(buf);
	return right;
}

static int must_open(const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC, 0644);

	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

bool file_holds_pattern(const char *path, uint64_t start, size_t size)
{
	int fd = must_open(path, O_RDONLY);
	char *data = malloc(size + 1);
	bool right = read(fd, data, size + 1) == size && test_matching(data, size, start) == size;

	free(data);
	close(fd);
	return right;
}

bool write_pattern(const char *path, uint64_t offset, size_t size)
{
	int fd = must_open(path, O_WRONLY | O_CREAT);
	char *data = malloc(size);
	bool written;

	test_fill(data, size, offset);
	written = pwrite(fd, data, size, (off_t)offset) == size;
	free(data);
	close(fd);
	return written;
}

const char *file_too_large_to_cache(size_t size)
{
	const char *path = test_file(size, 0);
	struct sysinfo machine;

	if (sysinfo(&machine) ||
	    truncate(path,
		     (off_t)(size + (machine.totalram + machine.totalswap) * machine.mem_unit)))
		err(1, "%s", path);
	return path;
}

bool takes_direct_reads(void)
{
	int fd = open(test_file(page_size(), 0), O_RDONLY | O_DIRECT);

	return fd >= 0 && !close(fd);
}

bool drop_from_cache(const char *path, size_t from)
{
	int fd = must_open(path, O_RDONLY);
	bool dropped = false;

	fdatasync(fd);
	/* The kernel skips a page that is in use, and writeback lets go only after it wakes us. */
	for (int tries = 0; tries < 32 && !dropped; tries++) {
		usleep(tries * 1000);
		posix_fadvise(fd, (off_t)from, 0, POSIX_FADV_DONTNEED);
		dropped = cached_pages(path) <= from / page_size();
	}
	close(fd);
	return dropped;
}

size_t cached_pages(const char *path)
{
	int fd = must_open(path, O_RDONLY);
	size_t end = (size_t)lseek(fd, 0, SEEK_END), size = end < GiB(1) ? end : GiB(1),
	       pages = (size + page_size() - 1) / page_size(), cached = 0;
	void *map = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	unsigned char *states = malloc(pages);

	if (map == MAP_FAILED || mincore(map, size, states))
		err(1, "mincore");
	for (size_t i = 0; i < pages; i++)
		cached += states[i] & 1;
	free(states);
	munmap(map, size);
	close(fd);
	return cached;
}

size_t present_pages(const void *start, size_t size)
{
	int fd = must_open("/proc/self/pagemap", O_RDONLY);
	size_t present = 0;

	for (size_t at = 0; at < size; at += page_size()) {
		off_t index = (off_t)(((uintptr_t)start + at) / page_size());
		uint64_t entry;

		if (pread(fd, &entry, sizeof(entry), index * (off_t)sizeof(entry)) != sizeof(entry))
			err(1, "pagemap");
		present += entry >> 63;
	}
	close(fd);
	return present;
}

size_t directory_entries(const char *path)
{
	DIR *directory = opendir(path);
	size_t count = 0;

	if (!directory)
		err(1, "%s", path);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count - 2;
}

size_t open_descriptors(void)
{
	/* The library opens the device at its first allocation, and may keep it. */
	pinbuf_unref(pinbuf_new(1, NULL));
	return directory_entries("/proc/self/fd");
}

static int count_block(const struct pinbuf_info *info, void *count)
{
	++*(size_t *)count;
	return 0;
}

size_t live_blocks(void)
{
	size_t count = 0;

	pinbuf_walk(count_block, &count);
	return count;
}

size_t status_bytes(const char *field)
{
	FILE *status = fopen("/proc/self/status", "re");
	size_t bytes = 0;
	char line[256];

	if (!status)
		err(1, "/proc/self/status");
	while (fgets(line, sizeof(line), status)) {
		if (!strncmp(line, field, strlen(field)))
			bytes = KiB(strtoull(line + strlen(field), NULL, 10));
	}
	fclose(status);
	return bytes;
}

int record_progress(uint64_t done, uint64_t total, void *context)
{
	struct progress_log *log = context;

	if (!log->calls++)
		log->first = done;
	log->fell |= done < log->done;
	log->left_thread |= gettid() != getpid();
	log->done = done;
	log->total = total;
	return log->cancel_at && done >= log->cancel_at;
}

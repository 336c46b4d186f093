// SPDX-License-Identifier: GPL-2.0
/* Repeatable test data: random numbers, byte patterns and temporary files. */
#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/data.h"

#define WORD sizeof(uint64_t)

static char *directory;
static pid_t directory_owner;

uint64_t test_seed(void)
{
	const char *text = getenv("PINBUF_TEST_SEED");
	uint64_t seed = 1;

	if (text && !strcmp(text, "random")) {
		if (getrandom(&seed, sizeof(seed), 0) < 0)
			err(1, "getrandom");
	} else if (text) {
		char *end;

		seed = strtoull(text, &end, 0);
		if (end == text || *end)
			errx(1, "PINBUF_TEST_SEED must be a number or \"random\"");
	}
	fprintf(stderr, "# PINBUF_TEST_SEED=%" PRIu64 "\n", seed);
	return seed;
}

size_t test_random_size(uint64_t *state, size_t low, size_t high)
{
	unsigned int doublings = 63 - __builtin_clzll(high / low);
	size_t floor = low << test_random_below(state, doublings + 1);
	size_t span = high - floor < floor ? high - floor + 1 : floor;

	return floor + test_random_below(state, span);
}

static uint64_t pattern_word(uint64_t position)
{
	uint64_t bits = (position / WORD + 1) * 0x9e3779b97f4a7c15ULL;

	return bits ^ bits >> 29;
}

static unsigned char pattern_byte(uint64_t position)
{
	uint64_t word = pattern_word(position);

	return ((unsigned char *)&word)[position % WORD];
}

void test_fill(void *data, size_t size, uint64_t start)
{
	unsigned char *bytes = data;
	size_t done = 0;

	for (; done < size && (start + done) % WORD; done++)
		bytes[done] = pattern_byte(start + done);
	for (; size - done >= WORD; done += WORD) {
		uint64_t word = pattern_word(start + done);

		memcpy(bytes + done, &word, WORD);
	}
	for (; done < size; done++)
		bytes[done] = pattern_byte(start + done);
}

size_t test_matching(const void *data, size_t size, uint64_t start)
{
	const unsigned char *bytes = data;
	size_t done = 0;

	for (; done < size && (start + done) % WORD; done++)
		if (bytes[done] != pattern_byte(start + done))
			return done;
	for (; size - done >= WORD; done += WORD) {
		uint64_t word;

		memcpy(&word, bytes + done, WORD);
		if (word != pattern_word(start + done))
			break;
	}
	while (done < size && bytes[done] == pattern_byte(start + done))
		done++;
	return done;
}

/* Made before the harness forks, so that it is removed however a test ends. */
__attribute__((constructor)) static void make_directory(void)
{
	const char *parent = getenv("PINBUF_TEST_DIR") ?: getenv("TMPDIR") ?: "/tmp";

	if (asprintf(&directory, "%s/pinbuf-test-XXXXXX", parent) < 0)
		err(1, "asprintf");
	/* Tests that give up root still write here. */
	if (mkdtemp(directory) && !chmod(directory, 01777))
		directory_owner = getpid();
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

__attribute__((destructor)) static void remove_directory(void)
{
	if (directory_owner == getpid())
		nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Tests never free a path. They are chained, so that LeakSanitizer does not count them. */
static char *path_of(const char *name)
{
	static _Atomic(void *) newest;
	struct {
		void *older;
		char text[];
	} *path = malloc(sizeof(*path) + strlen(directory) + strlen(name) + sizeof("/"));

	if (!directory_owner || !path)
		errx(1, "cannot make a path in %s", directory);
	sprintf(path->text, "%s/%s", directory, name);
	path->older = atomic_exchange(&newest, path);
	return path->text;
}

const char *test_path(const char *name)
{
	return path_of(name);
}

const char *test_file(size_t size, uint64_t start)
{
	char *path = path_of("file-XXXXXX");
	int fd = mkostemp(path, O_CLOEXEC);
	char chunk[KiB(64)];

	if (fd < 0 || fchmod(fd, 0644))
		err(1, "cannot make %s", path);
	for (size_t done = 0; done < size;) {
		size_t length = size - done < sizeof(chunk) ? size - done : sizeof(chunk);
		ssize_t written;

		test_fill(chunk, length, start + done);
		written = write(fd, chunk, length);
		if (written < 0)
			err(1, "cannot write %s", path);
		done += written;
	}
	close(fd);
	return path;
}

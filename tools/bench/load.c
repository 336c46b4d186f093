// SPDX-License-Identifier: MIT
/* Loading 1 GiB: from the page cache beside malloc, fread and mlock, and from the disk beside fio. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "harness/bench.h"

#define FILE_SIZE ((size_t)1 << 30)
#define SAMPLE_STEP 4096

/* The file has no name, so nothing is left behind. */
static int file;
static char path[64];

static uint64_t word_at(size_t offset)
{
	uint64_t state = offset;

	return bench_random(&state);
}

static void make_file(void)
{
	static uint64_t words[1 << 17];
	const char *directory = getenv("TMPDIR") ?: "/var/tmp";

	file = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (file < 0)
		bench_fail("cannot make a file in %s: %s", directory, strerror(errno));
	for (size_t offset = 0; offset < FILE_SIZE; offset += sizeof(words)) {
		for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++)
			words[i] = word_at(offset + i * sizeof(words[0]));
		if (write(file, words, sizeof(words)) != sizeof(words))
			bench_fail("cannot write 1 GiB in %s; set TMPDIR", directory);
	}
	/* Otherwise it would be written back during the timings. */
	fsync(file);
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", (int)getpid(), file);
}

/* Checks a word of each page, and spoils it, so that the next load has to write it again. */
static void check(uint64_t *words)
{
	for (size_t offset = 0; offset < FILE_SIZE; offset += SAMPLE_STEP) {
		if (words[offset / sizeof(*words)] != word_at(offset))
			bench_fail("wrong bytes at offset %zu", offset);
		words[offset / sizeof(*words)] = 0;
	}
}

/* A virtual machine gives free memory back to its host, and the next to touch it pays for that. */
static void warm_free_memory(void)
{
	size_t size = 2 * FILE_SIZE;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		bench_fail("no memory: %s", strerror(errno));
	madvise(memory, size, MADV_HUGEPAGE);
	for (size_t offset = 0; offset < size; offset += SAMPLE_STEP)
		memory[offset] = 1;
	bench_keep(memory);
	munmap(memory, size);
}

static double run_baseline(void *unused)
{
	double start, seconds;
	FILE *stream;
	void *memory;

	warm_free_memory();
	start = bench_now();
	memory = malloc(FILE_SIZE);
	stream = fopen(path, "re");
	if (!memory || !stream || fread(memory, 1, FILE_SIZE, stream) != FILE_SIZE ||
	    mlock(memory, FILE_SIZE))
		bench_fail("the baseline failed: %s", strerror(errno));
	fclose(stream);
	seconds = bench_now() - start;
	check(memory);
	free(memory);
	return seconds * 1e3;
}

static double run_load(void *context)
{
	const struct pinbuf_load_opts *opts = context;
	double start, seconds;
	struct pinbuf *buf;

	warm_free_memory();
	start = bench_now();
	buf = pinbuf_load(path, 0, PINBUF_TO_END, opts);
	seconds = bench_now() - start;
	if (!buf)
		bench_fail("%s", pinbuf_last_error());
	if (pinbuf_guarantee_of(buf) == PINBUF_PAGEABLE)
		bench_fail("the memory is pageable; unset PINBUF_REQUIRE");
	check(pinbuf_data(buf));
	pinbuf_unref(buf);
	if (!opts->heap)
		pinbuf_trim();
	return seconds * 1e3;
}

static double run_cold_load(void *context)
{
	posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
	return (double)FILE_SIZE / run_load(context) / 1e6;
}

/* GB/s, or 0 if fio does not run. Its buffers get 2 MiB pages, which disks fill much faster. */
static double ask_fio(const char *options)
{
	/* The field of its terse output that holds the KiB/s of reading. */
	static const int rate_field = 7;
	char command[256], line[8192], *field = line;
	FILE *output;
	bool answered;

	snprintf(
		command, sizeof(command),
		"GLIBC_TUNABLES=glibc.malloc.hugetlb=1 fio --name=peer --filename=%s --readonly --rw=read --direct=1 --minimal %s 2>/dev/null",
		path, options);
	output = popen(command, "re");
	if (!output)
		return 0;
	answered = fgets(line, sizeof(line), output);
	if (pclose(output) || !answered)
		return 0;
	for (int i = 1; field && i < rate_field; i++)
		field = strchr(field + 1, ';');
	return field ? strtod(field + 1, NULL) * 1024 / 1e9 : 0;
}

static double run_fio(void *unused)
{
	double rate;

	posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
	warm_free_memory();
	rate = ask_fio("--ioengine=libaio --bs=2M --iodepth=16 --iomem_align=2M");
	if (rate <= 0)
		bench_fail("fio failed");
	return rate;
}

static void bench_cached(const char *name, const char *title, double speedup,
			 struct pinbuf_heap *heap)
{
	struct pinbuf_load_opts opts = { .struct_size = sizeof(opts), .heap = heap };

	bench_run(&(struct bench_row){
		.name = name,
		.title = title,
		.unit = "ms",
		.rounds = 5,
		.speedup = speedup,
		.entries = { { .name = "pinbuf", .run = run_load, .context = &opts },
			     { .name = "malloc, fread, mlock", .run = run_baseline } },
	});
}

static void bench_cold(struct pinbuf_heap *heap)
{
	struct pinbuf_load_opts fresh = {
		.struct_size = sizeof(fresh),
		.mode = PINBUF_FILE_DIRECT,
		.flags = PINBUF_FILE_MUST_BE_DIRECT,
	};
	struct pinbuf_load_opts held = fresh;

	if (ask_fio("--size=1M") <= 0) {
		bench_skip("load/direct", "needs fio, and a TMPDIR that takes O_DIRECT");
		return;
	}
	held.heap = heap;
	bench_run(&(struct bench_row){
		.name = "load/direct",
		.title = "1 GiB from a cold cache, direct, into memory that a heap holds",
		.unit = "GB/s",
		.rounds = 5,
		.speedup = 0.9,
		.entries = { { .name = "pinbuf", .run = run_cold_load, .context = &held },
			     { .name = "fio", .run = run_fio },
			     { .name = "pinbuf, fresh memory",
			       .run = run_cold_load,
			       .context = &fresh,
			       .aside = true } },
	});
}

static bool can_lock_the_file(void)
{
	void *probe = mmap(NULL, FILE_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	bool allowed = probe != MAP_FAILED && !mlock2(probe, FILE_SIZE, MLOCK_ONFAULT);

	munmap(probe, FILE_SIZE);
	return allowed;
}

int main(int argc, char **argv)
{
	struct pinbuf_heap_opts opts = {
		.struct_size = sizeof(opts),
		.memory = PINBUF_MEMORY_SHARED,
		.flags = PINBUF_REGION_NO_INHERIT,
	};
	struct pinbuf_heap *heap;

	bench_init(argc, argv);
	if (!can_lock_the_file()) {
		bench_skip("load/", "needs root, or ulimit -l unlimited");
		return 0;
	}
	make_file();
	bench_cached("load/fresh", "1 GiB from the page cache into fresh memory", 5, NULL);

	heap = pinbuf_heap_create(&opts);
	if (!heap || pinbuf_heap_reserve(heap, FILE_SIZE))
		bench_fail("%s", pinbuf_last_error());
	bench_cached("load/held", "1 GiB from the page cache into memory that a heap holds", 8,
		     heap);
	if (bench_wanted("load/direct"))
		bench_cold(heap);
	pinbuf_heap_destroy(heap, NULL, NULL);
	return 0;
}

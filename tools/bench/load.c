// SPDX-License-Identifier: MIT
/* Loading 1 GiB, in place and as a copy: beside mmap and mlock, threads that pread, and fio. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "harness/bench.h"

#define FILE_SIZE ((size_t)1 << 30)
#define SAMPLE_STEP 4096
#define PROCESSES 4
/* The peer reads this much at a time, into memory that is aligned to the largest huge pages. */
#define PEER_READ ((size_t)2 << 20)
#define PEER_ALIGNMENT ((size_t)32 << 20)

/* The file has no name, so nothing is left behind. */
static int file;
static char path[64];
/* The one heap that keeps its memory from one load to the next. */
static struct pinbuf_heap *holding_heap;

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

/* Checks a word of each page, and spoils a copy's, so that the next load has to write it again. */
static void check(uint64_t *words, bool is_copy)
{
	for (size_t offset = 0; offset < FILE_SIZE; offset += SAMPLE_STEP) {
		if (words[offset / sizeof(*words)] != word_at(offset))
			bench_fail("wrong bytes at offset %zu", offset);
		if (is_copy)
			words[offset / sizeof(*words)] = 0;
	}
}

/* A virtual machine gives free memory back to its host, and the next to touch it pays for that. */
static void warm_free_memory(void)
{
	size_t size = 3 * FILE_SIZE;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		bench_fail("no memory: %s", strerror(errno));
	madvise(memory, size, MADV_HUGEPAGE);
	for (size_t offset = 0; offset < size; offset += SAMPLE_STEP)
		memory[offset] = 1;
	bench_keep(memory);
	munmap(memory, size);
}

static double run_naive(void *unused)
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
		bench_fail("the naive way failed: %s", strerror(errno));
	fclose(stream);
	seconds = bench_now() - start;
	check(memory, true);
	free(memory);
	return seconds * 1e3;
}

struct peer {
	char *memory;
	atomic_size_t next;
};

static void *read_share(void *context)
{
	struct peer *peer = context;

	for (size_t at; (at = atomic_fetch_add(&peer->next, PEER_READ)) < FILE_SIZE;) {
		if (pread(file, peer->memory + at, PEER_READ, (off_t)at) != PEER_READ)
			bench_fail("the peer cannot read: %s", strerror(errno));
	}
	return NULL;
}

/* On as many threads as a load has, the caller's included. */
static void read_on_threads(char *memory)
{
	pthread_t threads[PINBUF_MAX_THREADS];
	struct peer peer = { .memory = memory };
	int count = 1;

	pinbuf_get_threads(&count);
	for (int i = 1; i < count; i++) {
		if (pthread_create(&threads[i], NULL, read_share, &peer))
			bench_fail("the peer cannot start a thread");
	}
	read_share(&peer);
	for (int i = 1; i < count; i++)
		pthread_join(threads[i], NULL);
}

static char *read_into_new_memory(void)
{
	char *memory = aligned_alloc(PEER_ALIGNMENT, FILE_SIZE);

	if (!memory)
		bench_fail("no memory for the peer");
	madvise(memory, FILE_SIZE, MADV_HUGEPAGE);
	read_on_threads(memory);
	if (mlock(memory, FILE_SIZE))
		bench_fail("the peer cannot lock: %s", strerror(errno));
	return memory;
}

/* @held is memory from an earlier read_into_new_memory(), or NULL. */
static double run_peer(void *held)
{
	double start, seconds;
	void *memory = held;

	warm_free_memory();
	start = bench_now();
	if (held)
		read_on_threads(held);
	else
		memory = read_into_new_memory();
	seconds = bench_now() - start;
	check(memory, true);
	if (!held)
		free(memory);
	return seconds * 1e3;
}

static struct pinbuf *load(const struct pinbuf_load_opts *opts)
{
	struct pinbuf *buf = pinbuf_load(path, 0, PINBUF_TO_END, opts);

	if (!buf)
		bench_fail("%s", pinbuf_last_error());
	if (pinbuf_guarantee_of(buf) == PINBUF_PAGEABLE)
		bench_fail("the memory is pageable; unset PINBUF_REQUIRE");
	return buf;
}

static double time_mlock(void)
{
	double start = bench_now(), seconds;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *memory = mmap(NULL, FILE_SIZE, PROT_READ, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED || mlock(memory, FILE_SIZE))
		bench_fail("the peer cannot map and lock: %s", strerror(errno));
	close(fd);
	seconds = bench_now() - start;
	check(memory, false);
	munmap(memory, FILE_SIZE);
	return seconds * 1e3;
}

/* Without options, by mmap() and mlock(). */
static double run_load(void *context)
{
	const struct pinbuf_load_opts *opts = context;
	double start, seconds;
	struct pinbuf *buf;

	warm_free_memory();
	if (!opts)
		return time_mlock();
	start = bench_now();
	buf = load(opts);
	seconds = bench_now() - start;
	check(pinbuf_data(buf), !pinbuf_is_mapped(buf));
	pinbuf_unref(buf);
	if (opts->heap != holding_heap)
		pinbuf_heap_trim(opts->heap);
	return seconds * 1e3;
}

static double run_cold_load(void *context)
{
	posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
	return (double)FILE_SIZE / run_load(context) / 1e6;
}

/* Each finds the file cached as its own first start left it. */
static double run_second_start(void *context)
{
	run_cold_load(context);
	return run_load(context);
}

/* This process's share of the memory in the mapping at @base, in KiB. */
static size_t share_at(const void *base)
{
	FILE *smaps = fopen("/proc/self/smaps", "re");
	bool found = false;
	char line[512];

	while (smaps && fgets(line, sizeof(line), smaps)) {
		found |= strtoull(line, NULL, 16) == (uintptr_t)base;
		if (found && !strncmp(line, "Pss:", strlen("Pss:")))
			return strtoull(line + strlen("Pss:"), NULL, 10);
	}
	bench_fail("cannot find the memory in /proc/self/smaps");
}

static double run_processes(void *context)
{
	struct {
		pthread_barrier_t all;
		atomic_size_t kib;
	} *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			 -1, 0);
	pthread_barrierattr_t attributes;
	int status;

	pthread_barrierattr_init(&attributes);
	pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->all, &attributes, PROCESSES);
	for (int i = 0; i < PROCESSES; i++) {
		struct pinbuf *buf;

		if (fork())
			continue;
		buf = pinbuf_load(path, 0, PINBUF_TO_END, context);
		pthread_barrier_wait(&shared->all);
		if (buf)
			check(pinbuf_data(buf), false);
		pthread_barrier_wait(&shared->all);
		shared->kib += buf ? share_at(pinbuf_data(buf)) : 0;
		pthread_barrier_wait(&shared->all);
		_exit(!buf);
	}
	while (wait(&status) > 0) {
		if (status)
			bench_fail("%d processes cannot hold 1 GiB each", PROCESSES);
	}
	return (double)shared->kib / 1024;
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
		"GLIBC_TUNABLES=glibc.malloc.hugetlb=1 fio --name=peer --filename=%s --readonly --rw=read --direct=1 --ioengine=libaio --iomem_align=2M --minimal %s 2>/dev/null",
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

static double run_fio(void *options)
{
	double rate;

	posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
	warm_free_memory();
	rate = ask_fio(options);
	if (rate <= 0)
		bench_fail("fio failed");
	return rate;
}

/* The options with which fio is fastest on this disk; NULL if it does not run. */
static char *tune_fio(void)
{
	static char *const choices[] = { "--bs=256k --iodepth=64", "--bs=1M --iodepth=4",
					 "--bs=1M --iodepth=32",   "--bs=2M --iodepth=16",
					 "--bs=4M --iodepth=2",	   "--bs=8M --iodepth=4" };
	double best_rate = 0;
	char *best = NULL;

	if (ask_fio("--size=1M") <= 0)
		return NULL;
	for (size_t i = 0; i < sizeof(choices) / sizeof(*choices); i++) {
		char options[64];
		double rate;

		snprintf(options, sizeof(options), "--size=512M %s", choices[i]);
		rate = ask_fio(options);
		if (rate > best_rate) {
			best_rate = rate;
			best = choices[i];
		}
	}
	return best;
}

static void bench_cached(const char *name, const char *title, double speedup,
			 struct pinbuf_heap *heap)
{
	struct pinbuf_load_opts opts = { .struct_size = sizeof(opts), .heap = heap };
	char *held = heap == holding_heap && bench_wanted(name) ? read_into_new_memory() : NULL;

	bench_run(&(struct bench_row){
		.name = name,
		.title = title,
		.unit = "ms",
		.rounds = 11,
		.speedup = speedup,
		.entries = { { .name = "pinbuf", .run = run_load, .context = &opts },
			     { .name = "threads, pread, huge pages",
			       .run = run_peer,
			       .context = held },
			     { .name = "naive: malloc, fread, mlock",
			       .run = run_naive,
			       .aside = true } },
	});
	free(held);
}

static void bench_beside_mlock(struct bench_row row, double (*run)(void *context),
			       struct pinbuf_load_opts *opts)
{
	row.entries[0] = (struct bench_entry){ .name = "pinbuf", .run = run, .context = opts };
	row.entries[1] = (struct bench_entry){ .name = "mmap, mlock", .run = run };
	bench_run(&row);
}

static void bench_from_disk(struct pinbuf_heap *heap)
{
	struct pinbuf_load_opts copy = { .struct_size = sizeof(copy), .heap = heap }, map = copy;

	map.mode = PINBUF_FILE_MAP;
	map.flags = PINBUF_FILE_PIN;
	bench_beside_mlock((struct bench_row){ .name = "load/in-place-cold",
					       .title = "1 GiB from a cold cache, held in place",
					       .unit = "GB/s",
					       .speedup = 1.2 },
			   run_cold_load, &map);
	bench_beside_mlock((struct bench_row){ .name = "load/in-place-again",
					       .title = "1 GiB held in place, at a second start",
					       .unit = "ms",
					       .speedup = 20 },
			   run_second_start, &map);
	bench_run(&(struct bench_row){
		.name = "load/in-place-memory",
		.title = "memory that 4 processes take for 1 GiB in place",
		.unit = "MiB",
		.rounds = 1,
		.speedup = 4,
		.entries = { { .name = "pinbuf", .run = run_processes, .context = &map },
			     { .name = "4 copying loads",
			       .run = run_processes,
			       .context = &copy } },
	});
	bench_beside_mlock((struct bench_row){ .name = "load/cold",
					       .title = "1 GiB from a cold cache into fresh memory",
					       .unit = "GB/s",
					       .speedup = 0.9 },
			   run_cold_load, &copy);
}

static void bench_direct(const char *name, const char *title)
{
	struct pinbuf_load_opts opts = { .struct_size = sizeof(opts),
					 .mode = PINBUF_FILE_DIRECT,
					 .heap = holding_heap };
	char peer[64], *fio_options;

	if (!bench_wanted(name))
		return;
	fio_options = tune_fio();
	if (!fio_options) {
		bench_skip(name, "needs fio, and a TMPDIR that takes O_DIRECT");
		return;
	}
	snprintf(peer, sizeof(peer), "fio %s", fio_options);
	bench_run(&(struct bench_row){
		.name = name,
		.title = title,
		.unit = "GB/s",
		.rounds = 11,
		.speedup = 0.9,
		.entries = { { .name = "pinbuf", .run = run_cold_load, .context = &opts },
			     { .name = peer, .run = run_fio, .context = fio_options } },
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
	struct pinbuf_heap *shared = pinbuf_default_heap(PINBUF_MEMORY_SHARED);

	bench_init(argc, argv);
	if (!can_lock_the_file()) {
		bench_skip("load/", "needs root, or ulimit -l unlimited");
		return 0;
	}
	make_file();
	bench_cached("load/fresh", "1 GiB from the page cache into fresh memory", 0.9, shared);
	bench_cached("load/private",
		     "1 GiB from the page cache into fresh memory of a private heap", 1,
		     pinbuf_default_heap(PINBUF_MEMORY_PRIVATE));

	holding_heap = pinbuf_heap_create(&opts);
	if (!holding_heap || pinbuf_heap_reserve(holding_heap, FILE_SIZE))
		bench_fail("%s", pinbuf_last_error());
	bench_cached("load/held", "1 GiB from the page cache into memory that a heap holds", 0.9,
		     holding_heap);
	bench_direct("load/direct",
		     "1 GiB from a cold cache, direct, into memory that a heap holds");
	pinbuf_heap_destroy(holding_heap, NULL, NULL);
	bench_from_disk(shared);
	return 0;
}

// SPDX-License-Identifier: MIT
/* Getting memory of the module: beside other pinned memory, and for a load. This runs in a guest. */
#include <errno.h>
#include <fcntl.h>
#include <linux/dma-heap.h>
#include <linux/pinbuf.h>
#include <linux/udmabuf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "harness/bench.h"

#define SIZE ((size_t)128 << 20)
#define HUGE_PAGE ((size_t)2 << 20)
#define UDMABUF_LIMIT ((size_t)64 << 20)

#define PIECES 32
#define PIECE_SIZE ((size_t)8 << 20)

#define DMA_HEAP "/dev/dma_heap/system"
#define UDMABUF "/dev/udmabuf"

/* Maps SIZE bytes over @room, which is aligned to a huge page. The mapping alone holds them. */
struct way {
	const char *name;
	const char *needs;
	void (*get)(char *room);
};

static long must(long result, const char *what)
{
	if (result < 0)
		bench_fail("%s: %s", what, strerror(errno));
	return result;
}

static int open_node(const char *path)
{
	return (int)must(open(path, O_RDWR | O_CLOEXEC), path);
}

/* Closes @fd; -1 gives anonymous memory. */
static void map_at(char *room, size_t size, int fd)
{
	int flags = MAP_FIXED | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);

	if (mmap(room, size, PROT_READ | PROT_WRITE, flags, fd, 0) != room)
		must(-1, "mmap");
	if (fd >= 0)
		close(fd);
}

static int new_memfd(size_t size)
{
	int fd = (int)must(memfd_create("bench", MFD_ALLOW_SEALING), "memfd_create");

	must(ftruncate(fd, (off_t)size), "ftruncate");
	return fd;
}

static void get_region(char *room)
{
	map_at(room, SIZE, open_node(PINBUF_DEVICE_PATH));
}

static void get_dma_heap(char *room)
{
	struct dma_heap_allocation_data data = { .len = SIZE, .fd_flags = O_RDWR };
	int heap = open_node(DMA_HEAP);

	must(ioctl(heap, DMA_HEAP_IOCTL_ALLOC, &data), "DMA_HEAP_IOCTL_ALLOC");
	close(heap);
	map_at(room, SIZE, (int)data.fd);
}

static void get_udmabuf(char *room)
{
	int device = open_node(UDMABUF);

	for (size_t at = 0; at < SIZE; at += UDMABUF_LIMIT) {
		int memfd = new_memfd(UDMABUF_LIMIT);
		struct udmabuf_create create = { .memfd = memfd, .size = UDMABUF_LIMIT };

		must(fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK), "F_ADD_SEALS");
		map_at(room + at, UDMABUF_LIMIT,
		       (int)must(ioctl(device, UDMABUF_CREATE, &create), "UDMABUF_CREATE"));
		close(memfd);
	}
	close(device);
}

static void get_anonymous(char *room, int advice)
{
	map_at(room, SIZE, -1);
	must(madvise(room, SIZE, advice), "madvise");
	must(mlock(room, SIZE), "mlock");
}

static void get_anonymous_huge(char *room)
{
	get_anonymous(room, MADV_HUGEPAGE);
}

static void get_anonymous_small(char *room)
{
	get_anonymous(room, MADV_NOHUGEPAGE);
}

static void get_memfd(char *room)
{
	map_at(room, SIZE, new_memfd(SIZE));
	must(mlock(room, SIZE), "mlock");
}

static struct way ways[] = {
	{ "pinbuf", PINBUF_DEVICE_PATH, get_region }, { "dma-heap", DMA_HEAP, get_dma_heap },
	{ "2 MiB mlock", "/", get_anonymous_huge },   { "4 KiB mlock", "/", get_anonymous_small },
	{ "udmabuf", UDMABUF, get_udmabuf },	      { "memfd mlock", "/", get_memfd },
};

static long count_faults(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

/* Returns the milliseconds. */
static double measure(const struct way *way, long *faults)
{
	char *reserved =
		mmap(NULL, SIZE + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *room = reserved + (-(uintptr_t)reserved & (HUGE_PAGE - 1));
	size_t page = (size_t)getpagesize();
	long faults_before = count_faults();
	double start = bench_now(), end;

	if (reserved == MAP_FAILED)
		must(-1, "mmap");
	way->get(room);
	for (size_t at = 0; at < SIZE; at += page)
		room[at] = 1;
	bench_keep(room);
	end = bench_now();
	*faults = count_faults() - faults_before;

	for (size_t at = 0; at < SIZE; at += page)
		if (room[at] != 1 || room[at + 1])
			bench_fail("%s: wrong bytes at %zu", way->name, at);
	munmap(reserved, SIZE + HUGE_PAGE);
	return (end - start) * 1e3;
}

static double run_time(void *way)
{
	long faults;

	return measure(way, &faults);
}

static double run_faults(void *way)
{
	long faults;

	measure(way, &faults);
	return (double)faults;
}

static struct pinbuf_piece pieces[PIECES];

/* Each piece ends in its number. */
static void make_pieces(void)
{
	int file = memfd_create("model", MFD_CLOEXEC);
	char *bytes = malloc(PIECE_SIZE);

	for (int i = 0; i < PIECES; i++) {
		if (!bytes ||
		    write(file, memset(bytes, i + 1, PIECE_SIZE), PIECE_SIZE) != PIECE_SIZE)
			bench_fail("cannot make the file: %s", strerror(errno));
		pieces[i] = (struct pinbuf_piece){ .fd = file,
						   .offset = i * PIECE_SIZE,
						   .size = PIECE_SIZE };
	}
	free(bytes);
}

static double run_load(void *threads)
{
	struct pinbuf *bufs[PIECES];
	double start, seconds;

	pinbuf_set_threads(*(int *)threads);
	start = bench_now();
	if (pinbuf_load_pieces(pieces, PIECES, bufs, NULL))
		bench_fail("%s", pinbuf_last_error());
	seconds = bench_now() - start;
	for (int i = 0; i < PIECES; i++) {
		if (pinbuf_guarantee_of(bufs[i]) != PINBUF_PINNED ||
		    ((char *)pinbuf_data(bufs[i]))[PIECE_SIZE - 1] != i + 1)
			bench_fail("piece %d is wrong, or not pinned", i);
		pinbuf_unref(bufs[i]);
	}
	pinbuf_trim();
	return seconds * 1e3;
}

static double run_region(void *threads)
{
	const size_t size = PIECES * PIECE_SIZE;
	double start, seconds;
	struct pinbuf *buf;
	const char *bytes;

	pinbuf_set_threads(*(int *)threads);
	start = bench_now();
	buf = pinbuf_new_region(size, NULL);
	seconds = bench_now() - start;
	if (!buf || pinbuf_guarantee_of(buf) != PINBUF_PINNED)
		bench_fail("no pinned region: %s", pinbuf_last_error());
	bytes = pinbuf_data(buf);
	for (size_t at = 0; at < size; at += HUGE_PAGE / 4)
		if (bytes[at])
			bench_fail("the region is not zeroed at %zu", at);
	memset(pinbuf_data(buf), 1, HUGE_PAGE);
	pinbuf_unref(buf);
	return seconds * 1e3;
}

static void bench_threads(const char *name, const char *title, double (*run)(void *threads))
{
	bench_run(&(struct bench_row){
		.name = name,
		.title = title,
		.unit = "ms",
		.speedup = 1.6,
		.entries = { { .name = "pinbuf",
			       .run = run,
			       .context = &(int){ PINBUF_THREADS_AUTO } },
			     { .name = "PINBUF_THREADS=0", .run = run, .context = &(int){ 0 } } },
	});
}

int main(int argc, char **argv)
{
	struct bench_row time = {
		.name = "pinned/get",
		.title = "128 MiB allocated, mapped and touched",
		.unit = "ms",
		.speedup = 1,
	};
	struct bench_row faults = {
		.name = "pinned/faults",
		.title = "page faults for those 128 MiB",
		.unit = "faults",
		.rounds = 3,
		.at_most = (double)SIZE / HUGE_PAGE,
		.entries = { { .name = "pinbuf", .run = run_faults, .context = &ways[0] } },
	};
	size_t count = 0;

	bench_init(argc, argv);
	if (access(PINBUF_DEVICE_PATH, R_OK | W_OK)) {
		bench_skip(time.name, "needs " PINBUF_DEVICE_PATH);
		return 0;
	}
	for (struct way *way = ways; way < ways + sizeof(ways) / sizeof(*ways); way++)
		if (!access(way->needs, F_OK))
			time.entries[count++] = (struct bench_entry){ .name = way->name,
								      .run = run_time,
								      .context = way };
	bench_run(&time);
	bench_run(&faults);
	bench_threads("pinned/region", "one region of 256 MiB from the module", run_region);
	if (bench_wanted("pinned/load"))
		make_pieces();
	bench_threads("pinned/load",
		      "256 MiB in 32 pieces, from the page cache into fresh memory of the module",
		      run_load);
	return 0;
}

// SPDX-License-Identifier: GPL-2.0
/* Fails the first, second, ... allocation or system call of each job, until there are no more. */
/* selftest: where=host,asan,debug */
#include <dirent.h>
#include <sys/socket.h>

#include <pinbuf/pinbuf.h>

#include "common/test.h"

#include "support/inject.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define lost_memory() __lsan_do_recoverable_leak_check()
#else
#define lost_memory() 0
#endif

#define SIZE KiB(20)

enum outcome {
	WORKED,
	REFUSED,
	WRONG
};

/* What a child exits with. */
enum verdict {
	SURVIVED,
	SWEPT,
	WRONG_RESULT,
	NO_MESSAGE,
	NEXT_FAILED,
	LEAKED
};

static const char *input, *output;
static char bytes[SIZE];

static enum outcome check(const void *data, size_t size, uint64_t start)
{
	if (!data)
		return REFUSED;
	return test_matching(data, size, start) == size ? WORKED : WRONG;
}

static enum outcome check_and_unref(struct pinbuf *buf, uint64_t start)
{
	enum outcome outcome = buf ? check(pinbuf_data(buf), pinbuf_size(buf), start) : REFUSED;

	pinbuf_unref(buf);
	return outcome;
}

static enum outcome reallocate(void)
{
	char *small = pinbuf_malloc(100), *large;
	enum outcome outcome;

	if (!small)
		return REFUSED;
	test_fill(small, 100, 0);
	large = pinbuf_realloc(small, MiB(2) + 1);
	outcome = check(large ? large : small, 100, 0);
	pinbuf_free(large ? large : small);
	return outcome == WORKED && !large ? REFUSED : outcome;
}

static enum outcome scratch(void)
{
	for (int round = 0; round < 4; round++) {
		void *block = pinbuf_scratch_alloc_keyed(round % 2 ? bytes : NULL, 0, SIZE);

		if (!block)
			return REFUSED;
		if (pinbuf_free(block))
			return WRONG;
	}
	return WORKED;
}

static int attach(void *count, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	++*(int *)count;
	return 0;
}

static void detach(void *count, const struct pinbuf_region_info *region, uint64_t cookie)
{
	--*(int *)count;
}

static enum outcome hooked_heap(void)
{
	struct pinbuf_heap_opts opts = { sizeof(opts), .max_region = KiB(64) };
	struct pinbuf_heap *heap = pinbuf_heap_create(&opts);
	int attached = 0;
	struct pinbuf_hook_ops ops = { sizeof(ops), attach, detach, .context = &attached };
	struct pinbuf_fence *fence = heap ? pinbuf_heap_reserve_async(heap, KiB(128)) : NULL;
	bool worked = fence && !pinbuf_fence_wait(fence, -1) && pinbuf_hook_add(heap, &ops) &&
		      !pinbuf_heap_reserve(heap, KiB(64));
	char *json = worked ? pinbuf_stats_json(heap) : NULL;
	enum outcome outcome = json ? WORKED : REFUSED;
	int code = errno;

	free(json);
	pinbuf_fence_unref(fence);
	pinbuf_heap_destroy(heap, NULL, NULL);
	errno = code;
	return attached ? WRONG : outcome;
}

static enum outcome plugged(void)
{
	struct pinbuf_allocator system = { sizeof(system), .malloc_fn = malloc, .free_fn = free };
	void *block;

	pinbuf_set_allocator(PINBUF_ROLE_DEFAULT, &system);
	block = pinbuf_malloc(SIZE);
	return block ? (pinbuf_free(block) ? WRONG : WORKED) : REFUSED;
}

static enum outcome pin(void)
{
	size_t huge;
	int err;

	if (pinbuf_pin(bytes, SIZE))
		return REFUSED;
	err = pinbuf_huge_bytes(bytes, SIZE, &huge);
	return pinbuf_unpin(bytes, SIZE) ? WRONG : (err ? REFUSED : WORKED);
}

static enum outcome slice(struct pinbuf *buf)
{
	struct pinbuf *part = buf ? pinbuf_slice(buf, 10, 5000) : NULL;

	pinbuf_unref(buf);
	return check_and_unref(part, 10);
}

static enum outcome buffers(void)
{
	struct pinbuf_opts pageable = { sizeof(pageable), .flags = PINBUF_NEW_PAGEABLE };
	enum outcome outcome = slice(pinbuf_new_copy(bytes, SIZE, NULL));

	if (!outcome)
		outcome = slice(pinbuf_new_copy(bytes, SIZE, &pageable));
	return outcome ? outcome : slice(pinbuf_wrap(bytes, SIZE, NULL, NULL));
}

static enum outcome load_in(enum pinbuf_file_mode mode)
{
	struct pinbuf_load_opts opts = { sizeof(opts), .mode = mode };
	struct pinbuf_file_range ranges[] = { { 0, 6000 }, { 7001, 9000 } };
	struct pinbuf *bufs[2];
	enum outcome first, second;

	if (pinbuf_load_ranges(input, ranges, 2, bufs, &opts))
		return REFUSED;
	first = slice(bufs[0]);
	second = check_and_unref(bufs[1], 7001);
	return first > second ? first : second;
}

static enum outcome load_read(void)
{
	return load_in(PINBUF_FILE_READ);
}

static enum outcome load_direct(void)
{
	return load_in(PINBUF_FILE_DIRECT);
}

static enum outcome load_map(void)
{
	return load_in(PINBUF_FILE_MAP);
}

static enum outcome load_lazy(void)
{
	return load_in(PINBUF_FILE_LAZY);
}

static enum outcome stream(void)
{
	struct pinbuf_stream_opts opts = { sizeof(opts), .buffers = 2, .buffer_size = KiB(64) };
	struct pinbuf_file_range range = { 0, SIZE };
	struct pinbuf_stream *reader = pinbuf_stream_open(input, &range, 1, &opts);
	struct pinbuf_chunk chunk = { .struct_size = sizeof(chunk) };
	enum outcome outcome = REFUSED;
	int code;

	if (reader && !pinbuf_stream_next(reader, &chunk, -1))
		outcome = check_and_unref(chunk.buf, 0);
	code = errno;
	pinbuf_stream_close(reader);
	errno = code;
	return outcome;
}

static enum outcome save(void)
{
	struct pinbuf *buf = pinbuf_wrap(bytes, SIZE, NULL, NULL);
	bool saved = buf && !pinbuf_save(output, &buf, 1, NULL);

	pinbuf_unref(buf);
	return saved ? check_and_unref(pinbuf_load(output, 0, SIZE, NULL), 0) : REFUSED;
}

static enum outcome queued_copy(void)
{
	struct pinbuf_queue *queue = pinbuf_queue_create(NULL);
	char *block = queue ? pinbuf_malloc(SIZE) : NULL;
	struct iovec dst[] = { { block, 100 }, { block ? block + 100 : NULL, SIZE - 100 } };
	struct iovec src = { bytes, SIZE };
	struct pinbuf_fence *fence =
		block ? pinbuf_queue_copyv(queue, dst, 2, &src, 1, SIZE) : NULL;
	int fd = fence ? pinbuf_fence_fd(fence) : -1;
	int code = errno;
	enum outcome outcome =
		fence && !pinbuf_fence_wait(fence, -1) ? check(block, SIZE, 0) : REFUSED;

	pinbuf_queue_destroy(queue);
	pinbuf_fence_unref(fence);
	pinbuf_free(block);
	errno = code;
	return outcome == WORKED && fd < 0 ? REFUSED : outcome;
}

static enum outcome share(void)
{
	struct pinbuf_region_opts opts = { sizeof(opts), .flags = PINBUF_REGION_SHAREABLE };
	struct pinbuf_send_opts read_only = { sizeof(read_only), .flags = PINBUF_SHARE_READ_ONLY };
	struct pinbuf *buf = pinbuf_new_region(SIZE, &opts);
	enum outcome outcome = REFUSED;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
		return WRONG;
	if (buf)
		test_fill(pinbuf_data(buf), SIZE, 0);
	if (buf && !pinbuf_send(ends[0], buf, &read_only))
		outcome = check_and_unref(pinbuf_receive(ends[1], NULL, NULL), 0);
	pinbuf_unref(buf);
	close(ends[0]);
	close(ends[1]);
	return outcome;
}

static enum outcome slots(void)
{
	struct pinbuf_slots *pool = pinbuf_slots_new(100, 4, NULL);
	int slot = pool ? pinbuf_slots_acquire(pool, 0) : -1;
	int err = slot < 0 ? slot : pinbuf_slots_release(pool, slot);
	int code = errno;

	pinbuf_slots_close(pool);
	errno = code;
	return err ? REFUSED : WORKED;
}

static int count_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	int count = 0;

	while (directory && readdir(directory))
		count++;
	if (directory)
		closedir(directory);
	return count;
}

static int stop(const struct pinbuf_info *info, void *context)
{
	return 1;
}

/* A worker may still be letting go of a job whose fence it has signalled. */
static bool comes_clean(int descriptors)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };

	for (int tries = 0; tries < 1000; tries++, usleep(5000)) {
		pinbuf_trim();
		pinbuf_get_stats(NULL, &stats);
		if (!stats.held_bytes && !pinbuf_walk(stop, NULL) &&
		    count_descriptors() == descriptors)
			return !lost_memory();
	}
	return false;
}

static enum verdict attempt(enum outcome (*job)(void), int nth)
{
	int descriptors = count_descriptors();
	enum verdict verdict = SURVIVED;
	enum outcome outcome;
	const char *victim;
	int code;

	inject_arm(nth);
	outcome = job();
	code = errno;
	victim = inject_disarm();

	if (outcome == WRONG || (outcome == REFUSED && !victim))
		verdict = WRONG_RESULT;
	else if (outcome == REFUSED && (!code || !strchr(pinbuf_last_error(), ';')))
		verdict = NO_MESSAGE;
	else if (job() != WORKED)
		verdict = NEXT_FAILED;
	else if (!comes_clean(descriptors))
		verdict = LEAKED;
	if (verdict != SURVIVED)
		dprintf(STDERR_FILENO, "# call %d, %s: %s\n", nth, victim ? victim : "none",
			pinbuf_last_error());
	return verdict == SURVIVED && !victim ? SWEPT : verdict;
}

/* Each attempt has a fresh process, so that what is set up on first use fails too. */
static void sweep(struct __test_metadata *_metadata, enum outcome (*job)(void))
{
	int verdict = SURVIVED, nth = 0;

	input = test_file(SIZE, 0);
	output = test_path("saved");
	test_fill(bytes, SIZE, 0);
	while (verdict == SURVIVED) {
		pid_t child = fork();

		nth++;
		if (!child)
			_exit(attempt(job, nth));
		verdict = test_wait(child);
	}
	EXPECT_EQ(SWEPT, verdict);
	EXPECT_GT(nth, 2);
}

#define SWEEP(job)                         \
	TEST(job##_survives_every_failure) \
	{                                  \
		sweep(_metadata, job);     \
	}

SWEEP(reallocate)
SWEEP(scratch)
SWEEP(hooked_heap)
SWEEP(plugged)
SWEEP(pin)
SWEEP(buffers)
SWEEP(load_read)
SWEEP(load_direct)
SWEEP(load_map)
SWEEP(load_lazy)
SWEEP(stream)
SWEEP(save)
SWEEP(queued_copy)
SWEEP(share)
SWEEP(slots)

TEST_HARNESS_MAIN

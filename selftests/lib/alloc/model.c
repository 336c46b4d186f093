// SPDX-License-Identifier: GPL-2.0
/* Random calls and forks from several threads, against a table of what should be live. */
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <pinbuf/pinbuf.h>

#include "common/test.h"

#include "alloc/heap/heap.h"

#define THREADS 3
#define ENTRIES 512
#define STAMP 48
#define FORKS 4
#define LENT 8

/* Any thread may pick any entry, so most frees are of another thread's block. */
struct entry {
	pthread_mutex_t lock;
	char *ptr;
	size_t size, alignment;
	uint64_t pattern;
};

struct model {
	struct entry entries[ENTRIES];
	struct pinbuf_heap *heap;
	_Atomic(uint64_t) seed;
	_Atomic(const char *) fault;
	_Atomic(char *) stale; /* a block that was freed lately */
	atomic_size_t live, peak_live;
	int steps;
	bool uses_scratch;
};

/* A sanitizer's own allocator may be locked in the child of a busy process. */
static pthread_rwlock_t between_steps = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void expect(struct model *model, bool condition, const char *what)
{
	const char *none = NULL;

	if (!condition)
		atomic_compare_exchange_strong(&model->fault, &none, what);
}

static const char *broken_invariant(void)
{
	const char *broken;

	pb_pause_threads();
	broken = pb_broken_invariant();
	pb_resume_threads();
	return broken;
}

static size_t edge(size_t size)
{
	return size < STAMP ? size : STAMP;
}

/* Both ends, which is where an overlap with a neighbour shows. */
static void stamp(struct entry *entry, uint64_t *random)
{
	size_t tail = entry->size - edge(entry->size);

	entry->pattern = test_random(random) >> 8;
	test_fill(entry->ptr, edge(entry->size), entry->pattern);
	test_fill(entry->ptr + tail, edge(entry->size), entry->pattern + tail);
}

static void verify(struct model *model, const struct entry *entry, uint64_t *random)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };
	size_t length = edge(entry->size), tail = entry->size - length;
	char *inner = entry->ptr + (entry->size ? test_random_below(random, entry->size) : 0);

	expect(model,
	       test_matching(entry->ptr, length, entry->pattern) == length &&
		       test_matching(entry->ptr + tail, length, entry->pattern + tail) == length,
	       "a block keeps its bytes");
	expect(model, !((uintptr_t)entry->ptr % entry->alignment), "a block is aligned");
	expect(model,
	       !pinbuf_lookup(inner, &info) && info.base == entry->ptr && info.size == entry->size,
	       "lookup finds a block from any byte");
	expect(model, pinbuf_usable_size(entry->ptr) == entry->size, "the usable size is exact");
	if (inner != entry->ptr && !test_random_below(random, 8))
		expect(model, pinbuf_free(inner) == -EINVAL, "an interior pointer is refused");
}

static size_t draw_size(uint64_t *random)
{
	return test_random_size(random, 1, test_random_below(random, 32) ? KiB(64) : MiB(3)) - 1;
}

static void allocate(struct model *model, struct entry *entry, uint64_t *random)
{
	size_t alignment = test_random_below(random, 4) ? 0 : 1UL << test_random_below(random, 17);
	uint64_t source = 7 - test_random_below(random, model->uses_scratch ? 8 : 6);

	entry->size = draw_size(random);
	entry->alignment = alignment > 64 ? alignment : 64;
	if (source == 0)
		entry->ptr = pinbuf_scratch_alloc(alignment, entry->size);
	else if (source == 1)
		entry->ptr = pinbuf_scratch_alloc_keyed(model, alignment, entry->size);
	else if (source < 4)
		entry->ptr = pinbuf_heap_alloc(model->heap, alignment, entry->size);
	else
		entry->ptr = pinbuf_aligned_alloc(alignment, entry->size);
	expect(model, entry->ptr, "an allocation succeeds");
}

static void reallocate(struct model *model, struct entry *entry, uint64_t *random)
{
	size_t more = entry->size + test_random_below(random, entry->size / 4 + 1);
	size_t size = test_random_below(random, 2) ? draw_size(random) : more;
	size_t kept = edge(size < entry->size ? size : entry->size);
	char *moved = pinbuf_realloc(entry->ptr, size);

	expect(model, moved && test_matching(moved, kept, entry->pattern) == kept,
	       "realloc keeps the bytes");
	entry->ptr = moved;
	entry->size = size;
}

static void count_live(struct model *model, size_t change)
{
	size_t now = atomic_fetch_add(&model->live, change) + change, peak = model->peak_live;

	while (now > peak && !atomic_compare_exchange_weak(&model->peak_live, &peak, now))
		;
}

static void step(struct model *model, uint64_t *random)
{
	struct entry *entry = &model->entries[test_random_below(random, ENTRIES)];
	size_t before;

	/* Whatever these say, they race with its reuse and must survive that. */
	pinbuf_lookup(model->stale, NULL);
	pinbuf_usable_size(model->stale);

	pthread_mutex_lock(&entry->lock);
	before = entry->size;
	if (entry->ptr)
		verify(model, entry, random);
	if (!entry->ptr) {
		allocate(model, entry, random);
	} else if (!test_random_below(random, 3)) {
		reallocate(model, entry, random);
	} else {
		expect(model, !pinbuf_free(entry->ptr), "a live block can be freed");
		model->stale = entry->ptr;
		entry->ptr = NULL;
		entry->size = 0;
	}
	if (entry->ptr)
		stamp(entry, random);
	count_live(model, entry->size - before);
	pthread_mutex_unlock(&entry->lock);
}

static void take_steps(struct model *model, uint64_t *random, int count)
{
	while (count-- && !model->fault) {
		pthread_rwlock_rdlock(&between_steps);
		step(model, random);
		if (!test_random_below(random, 500)) {
			const char *broken = broken_invariant();

			expect(model, !broken, broken);
		}
		if (!test_random_below(random, 8000))
			pinbuf_trim();
		pthread_rwlock_unlock(&between_steps);
	}
}

/* Through the kernel, since the block should not be mapped. Another may be, in its place. */
static bool can_read(const struct entry *entry)
{
	char bytes[STAMP];
	int ends[2];
	bool same = !pipe(ends) && syscall(SYS_write, ends[1], entry->ptr, STAMP) == STAMP &&
		    read(ends[0], bytes, STAMP) == STAMP &&
		    test_matching(bytes, STAMP, entry->pattern) == STAMP;

	close(ends[0]);
	close(ends[1]);
	return same;
}

static void allocate_shared(struct model *model, struct entry *entry, uint64_t *random)
{
	*entry =
		(struct entry){ .size = test_random_size(random, STAMP, KiB(64)), .alignment = 64 };
	entry->ptr = pinbuf_heap_alloc(model->heap, 0, entry->size);
	stamp(entry, random);
	expect(model, can_read(entry), "a block can be read");
}

/* Is told where later blocks are. A child of its own may take over, and outlive it. */
static void be_descendant(struct model *model, const struct entry *lent, int socket,
			  uint64_t *random)
{
	struct entry later;
	const char *fault;

	if (test_random_below(random, 2) && fork())
		_exit(0);
	for (int i = 0; i < LENT; i++)
		expect(model,
		       read(socket, &later, sizeof(later)) == sizeof(later) && !can_read(&later),
		       "a later block is out of reach");
	for (int i = 0; i < LENT; i++)
		verify(model, &lent[i], random);
	fault = model->fault ?: broken_invariant();
	if (fault)
		fprintf(stderr, "# in a descendant, not: %s\n", fault);
	_exit(write(socket, &(bool){ !fault }, 1) != 1);
}

/* Lends shared blocks to a child and frees them. It looks at them @count steps later. */
static void take_steps_beside_child(struct model *model, uint64_t *random, int count)
{
	struct entry lent[LENT], later[LENT];
	bool content = false;
	int ends[2];
	pid_t child;

	(TEST_SANITIZED ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&between_steps);
	for (int i = 0; i < LENT; i++)
		allocate_shared(model, &lent[i], random);
	expect(model, !socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "there is a socket");
	child = fork();
	if (!child)
		be_descendant(model, lent, ends[1], random);
	close(ends[1]);
	for (int i = 0; i < LENT; i++)
		pinbuf_free(lent[i].ptr);
	pthread_rwlock_unlock(&between_steps);

	for (int i = 0; i < LENT; i++) {
		take_steps(model, random, count / LENT);
		pthread_rwlock_rdlock(&between_steps);
		allocate_shared(model, &later[i], random);
		pthread_rwlock_unlock(&between_steps);
	}
	expect(model,
	       write(ends[0], later, sizeof(later)) == sizeof(later) &&
		       read(ends[0], &content, 1) == 1 && content && !test_wait(child),
	       "a descendant finds its blocks as they were, and reaches no later one");
	pthread_rwlock_rdlock(&between_steps);
	for (int i = 0; i < LENT; i++)
		pinbuf_free(later[i].ptr);
	pthread_rwlock_unlock(&between_steps);
	close(ends[0]);
}

static void *run(void *context)
{
	struct model *model = context;
	uint64_t random = model->seed++;

	for (int forks = 0; forks < FORKS; forks++)
		take_steps_beside_child(model, &random, model->steps / FORKS);
	return NULL;
}

static int count_bytes(const struct pinbuf_info *info, void *bytes)
{
	*(size_t *)bytes += info->size + 1;
	return 0;
}

FIXTURE(calls){};

FIXTURE_VARIANT(calls)
{
	bool uses_scratch;
	size_t most_held; /* for each byte that is live, at their peaks */
};

FIXTURE_VARIANT_ADD(calls, heaps){ false, 4 };
/* Blocks that live for random times are the worst that a pool can be given. */
FIXTURE_VARIANT_ADD(calls, heaps_and_scratch){ true, 6 };

FIXTURE_SETUP(calls)
{
}

FIXTURE_TEARDOWN(calls)
{
}

TEST_F(calls, agree_with_the_model)
{
	struct pinbuf_heap_opts opts = { .struct_size = sizeof(opts),
					 .memory = PINBUF_MEMORY_SHARED };
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };
	size_t expected = 0, walked = 0;
	pthread_t threads[THREADS];
	static struct model model;

	model.seed = test_seed();
	model.steps = test_is_slow() ? 4000 : 50000;
	model.uses_scratch = variant->uses_scratch;
	model.heap = pinbuf_heap_create(&opts);
	ASSERT_NE(NULL, model.heap);
	for (int i = 0; i < ENTRIES; i++)
		pthread_mutex_init(&model.entries[i].lock, NULL);

	for (int i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, run, &model));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	ASSERT_STREQ("", model.fault ? (const char *)model.fault : "");

	ASSERT_EQ(0, pinbuf_walk(count_bytes, &walked));
	for (struct entry *entry = model.entries; entry < model.entries + ENTRIES; entry++) {
		expected += entry->ptr ? entry->size + 1 : 0;
		ASSERT_EQ(0, pinbuf_free(entry->ptr));
	}
	EXPECT_EQ(expected, walked);

	pinbuf_trim();
	EXPECT_EQ(NULL, broken_invariant());
	ASSERT_EQ(0, pinbuf_get_stats(NULL, &stats));
	EXPECT_EQ(0, stats.live_bytes);
	EXPECT_EQ(0, stats.live_blocks);
	EXPECT_EQ(0, stats.held_bytes);
	/* Beside the blocks, each thread has its caches, and forks set some aside. */
	printf("# peaks: %zu KiB live, %zu KiB held\n", model.peak_live >> 10,
	       (size_t)stats.peak_held_bytes >> 10);
	EXPECT_LE(stats.peak_held_bytes, variant->most_held * model.peak_live + MiB(16));
}

TEST(the_invariant_check_sees_damaged_metadata)
{
	char *block = pinbuf_malloc(KiB(100));
	struct pb_tract *tract = pb_entry_record(pb_entry_at(block));
	const char *broken;

	ASSERT_NE(NULL, tract);
	ASSERT_EQ(NULL, broken_invariant());

	pb_pause_threads();
	tract->length++;
	broken = pb_broken_invariant();
	tract->length--;
	pb_resume_threads();
	EXPECT_NE(NULL, broken);
	EXPECT_EQ(0, pinbuf_free(block));
}

TEST_HARNESS_MAIN

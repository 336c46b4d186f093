// SPDX-License-Identifier: GPL-2.0
/* Fault sweeps of copies, plans, queues and fences. */
/* selftest: where=host,asan,debug timeout=1500 */
#include "support/sweep.h"

/* So many, and so disordered, that the planner needs memory to sort them. */
#define PIECES 1024
#define PIECE (SIZE / PIECES)

static char target[SIZE];
static struct iovec to[PIECES], from[PIECES];

static void cut_into_pieces(char *destination)
{
	for (size_t i = 0; i < PIECES; i++) {
		size_t at = i * 389 % PIECES * PIECE;

		to[i] = (struct iovec){ destination + at, PIECE };
		from[i] = (struct iovec){ pattern + at, PIECE };
	}
}

static void check_and_clear(char *copy)
{
	CHECK(is_intact(copy, SIZE, 0));
	memset(copy, 0, SIZE);
}

/* Rows whose bytes interleave, so that only a closer look shows that they do not overlap. */
static const size_t shape[] = { 2, SIZE / 2 };
static const ptrdiff_t strides[] = { 1, 2 };

static void copies(void)
{
	struct pinbuf *src = GET(pinbuf_wrap(pattern, SIZE, NULL, NULL));
	struct pinbuf *dst = GET(pinbuf_wrap(target, SIZE, NULL, NULL));

	cut_into_pieces(target);
	TRY(pinbuf_copyv(to, PIECES, from, PIECES, SIZE));
	check_and_clear(target);
	TRY(pinbuf_copy_strided(target, strides, pattern, strides, shape, 2, 1));
	check_and_clear(target);
	TRY(pinbuf_fill(target, SIZE, pattern, SIZE));
	check_and_clear(target);
	TRY(pinbuf_copy(dst, src));
	consume(dst, 0, SIZE);
	pinbuf_unref(src);
}
SWEEP(copies)

static void run_and_drop(struct pinbuf_plan *plan)
{
	TRY(pinbuf_plan_run(plan));
	check_and_clear(target);
	pinbuf_plan_unref(plan);
}

static void plans(void)
{
	struct pinbuf *src = GET(pinbuf_wrap(pattern, SIZE, NULL, NULL));
	struct iovec whole = { NULL, SIZE };
	static const int64_t swapped[] = { 1, 0 };
	struct pinbuf_rows halves[] = { { sizeof(*halves), target, 2, SIZE / 2, swapped },
					{ sizeof(*halves), pattern, 2, SIZE / 2, swapped } };
	struct pinbuf_plan *plan;

	cut_into_pieces(target);
	run_and_drop(GET(pinbuf_plan_new(to, PIECES, from, PIECES, SIZE, NULL)));
	run_and_drop(
		GET(pinbuf_plan_strided(target, strides, pattern, strides, shape, 2, 1, NULL)));
	run_and_drop(
		GET(pinbuf_plan_sides(OPTS(pinbuf_side, .count = 1,
					   .pointers = (void *[]){ target }, .region_size = SIZE),
				      OPTS(pinbuf_side, .count = 1, .buffers = &src), SIZE, NULL)));
	pinbuf_unref(src);

	run_and_drop(GET(pinbuf_plan_rows(&halves[0], &halves[1], 2, SIZE / 2, NULL)));
	TRY(pinbuf_copy_rows(&halves[0], &halves[1], 2, SIZE / 2));
	check_and_clear(target);

	plan = GET(pinbuf_plan_new(&whole, 1, &whole, 1, SIZE,
				   OPTS(pinbuf_plan_opts, .flags = PINBUF_PLAN_OFFSETS)));
	TRY(pinbuf_plan_run_at(plan, target, pattern));
	check_and_clear(target);
	pinbuf_plan_unref(plan);
}
SWEEP(plans)

/* A copy that was accepted needs nothing more that could fail. */
static void finish(struct pinbuf_fence *fence, char *copy)
{
	CHECK(!pinbuf_fence_wait(fence, PINBUF_FOREVER));
	pinbuf_fence_unref(fence);
	check_and_clear(copy);
}

static void queued_copies(void)
{
	struct pinbuf *src = GET(pinbuf_wrap(pattern, SIZE, NULL, NULL));
	struct pinbuf *dst = GET(pinbuf_new(SIZE, NULL));
	struct pinbuf_queue *queue = GET(pinbuf_queue_create(NULL));
	char *block = GET(pinbuf_malloc(SIZE));
	int threads;

	TRY(pinbuf_set_threads(2));
	CHECK(!pinbuf_get_threads(&threads) && threads == 2);
	cut_into_pieces(block);
	finish(GET(pinbuf_queue_copyv(queue, to, PIECES, from, PIECES, SIZE)), block);
	finish(GET(pinbuf_queue_copy(queue, dst, src)), pinbuf_data(dst));
	CHECK(!pinbuf_queue_wait(queue, PINBUF_FOREVER) && !pinbuf_free(block));
	pinbuf_queue_destroy(queue);
	pinbuf_unref(dst);
	pinbuf_unref(src);
}
SWEEP(queued_copies)

static int copy_steps(void *context, const struct pinbuf_step *steps, size_t count,
		      struct pinbuf_fence *done)
{
	for (size_t i = 0; i < count; i++)
		memcpy(steps[i].dst, steps[i].src, steps[i].size);
	return pinbuf_fence_signal(done, 0);
}

static void engine(void)
{
	struct pinbuf_engine *own = OPTS(pinbuf_engine, .start = copy_steps, .max_transfer = 1000);
	struct pinbuf_queue *queue =
		GET(pinbuf_queue_create(OPTS(pinbuf_queue_opts, .engine = own)));
	struct pinbuf_plan *plan =
		GET(pinbuf_plan_new(&(struct iovec){ target, SIZE }, 1,
				    &(struct iovec){ pattern, SIZE }, 1, SIZE, NULL));
	struct pinbuf_fence *gate = GET(pinbuf_fence_new());
	struct pinbuf_fence *fence =
		GET(pinbuf_queue_submit(queue, plan, OPTS(pinbuf_submit_opts, .after = gate)));

	CHECK(!pinbuf_fence_signal(gate, 0));
	finish(fence, target);
	pinbuf_fence_unref(gate);
	pinbuf_plan_unref(plan);
	pinbuf_queue_destroy(queue);
}
SWEEP(engine)

static void fence(void)
{
	struct pinbuf_fence *keeper = GET(pinbuf_fence_new());
	struct pinbuf *buf = GET(pinbuf_wrap(pattern, SIZE, NULL, NULL));
	char *block = filled(GET(pinbuf_malloc(100)), 100, 0);
	int fd = TRY(pinbuf_fence_fd(keeper));
	uint64_t count;

	TRY(pinbuf_fence_keep(keeper, buf));
	TRY(pinbuf_fence_keep_block(keeper, block));
	pinbuf_unref(buf);
	CHECK(!pinbuf_free(block) && is_intact(block, 100, 0));
	CHECK(!pinbuf_fence_signal(keeper, -EIO) && pinbuf_fence_poll(keeper) == -EIO);
	SPARE(read(fd, &count, sizeof(count)) == sizeof(count));
	pinbuf_fence_unref(keeper);
}
SWEEP(fence)

TEST_HARNESS_MAIN

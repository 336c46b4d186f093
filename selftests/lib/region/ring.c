// SPDX-License-Identifier: GPL-2.0
/* Rings: regions that are mapped twice, back to back. */
#include <sys/socket.h>

#include "common/library.h"

#define SIZE (3 * PAGE)
#define RING(...) OPTS(pinbuf_region_opts, .flags = PINBUF_REGION_RING __VA_ARGS__)

TEST(records_cross_the_end_as_in_a_model)
{
	struct pinbuf *ring = pinbuf_new_region(SIZE, RING());
	char *data = pinbuf_data(ring), *model = calloc(1, SIZE), *record = malloc(SIZE);
	uint64_t state = test_seed();

	ASSERT_EQ(2 * SIZE, pinbuf_size(ring));
	for (size_t i = 0, head = 0; i < 50; i++) {
		size_t length = test_random_size(&state, 1, SIZE);

		test_fill(record, length, i);
		memcpy(data + head, record, length);
		for (size_t at = 0; at < length; at++, head = (head + 1) % SIZE)
			model[head] = record[at];
		ASSERT_TRUE(!memcmp(data, model, SIZE) && !memcmp(data + SIZE, model, SIZE));
	}
	pinbuf_unref(ring);
	EXPECT_TRUE(msync(data, PAGE, MS_ASYNC) && msync(data + 2 * SIZE - PAGE, PAGE, MS_ASYNC));
	EXPECT_EQ(0, held_bytes());
	free(record);
	free(model);
}

static int note_region(void *seen, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	CHECK(!((struct pinbuf_region_info *)seen)->base);
	*(struct pinbuf_region_info *)seen = *region;
	*cookie = 7;
	return 0;
}

TEST(lookup_and_hooks_know_both_halves)
{
	struct pinbuf_region_info seen = { 0 };
	struct pinbuf_hook *hook =
		pinbuf_hook_add(pinbuf_default_heap(PINBUF_MEMORY_SHARED),
				OPTS(pinbuf_hook_ops, .attach = note_region, .context = &seen));
	uint64_t charged = kernel_bytes(), cookie;
	struct pinbuf *ring = pinbuf_new_region(SIZE, RING());
	char *data = pinbuf_data(ring), *last = data + 2 * SIZE - 1;
	size_t offset;

	EXPECT_TRUE(seen.base == data && seen.size == 2 * SIZE &&
		    (seen.flags & PINBUF_REGION_RING));
	ASSERT_EQ(0, pinbuf_hook_cookie(hook, last, &cookie, &offset));
	EXPECT_TRUE(cookie == 7 && offset == 2 * SIZE - 1);
	EXPECT_EQ(data, block_at(last).base);
	EXPECT_EQ(test_guarantee(), block_at(last).guarantee);
	EXPECT_EQ(ring, pinbuf_owner(last));
	EXPECT_EQ(charged + SIZE, kernel_bytes());
}

TEST(child_has_both_halves_or_neither)
{
	char *shared = pinbuf_data(pinbuf_new_region(SIZE, RING()));
	char *own = pinbuf_data(pinbuf_new_region(SIZE, RING(| PINBUF_REGION_NO_INHERIT)));
	int ends[2];
	pid_t child;

	ASSERT_TRUE(shared && own && !pipe(ends));
	child = fork();
	if (!child) {
		CHECK(write(ends[1], own, 1) < 0 && write(ends[1], own + SIZE, 1) < 0);
		test_fill(shared + SIZE, SIZE, 0);
		_exit(0);
	}
	ASSERT_EQ(0, test_wait(child));
	EXPECT_TRUE(is_intact(shared, SIZE, 0));
}

TEST(receiver_that_asks_for_a_ring_gets_one)
{
	struct pinbuf *ring = pinbuf_new_region(SIZE, RING(| PINBUF_REGION_SHAREABLE)), *got;
	struct pinbuf_send_opts *read_only =
		OPTS(pinbuf_send_opts, .flags = PINBUF_SHARE_READ_ONLY);
	char *data = pinbuf_data(ring);
	int ends[2];

	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	ASSERT_EQ(0, pinbuf_send(ends[0], ring, read_only));
	got = pinbuf_receive(ends[1], NULL, OPTS(pinbuf_receive_opts, .flags = PINBUF_REGION_RING));
	ASSERT_EQ(2 * SIZE, pinbuf_size(got));
	ASSERT_NE(data, pinbuf_data(got));
	test_fill(data + SIZE - 10, 20, 0);
	EXPECT_TRUE(is_intact((char *)pinbuf_data(got) + SIZE - 10, 20, 0));

	ASSERT_EQ(0, pinbuf_send(ends[0], ring, read_only));
	EXPECT_EQ(ERANGE, error_of(pinbuf_receive(ends[1], NULL, NULL)));
	ASSERT_EQ(0, pinbuf_send(ends[0], pinbuf_slice(ring, 0, SIZE), read_only));
	EXPECT_EQ(SIZE, region_at(pinbuf_data(pinbuf_receive(ends[1], NULL, NULL))).size);
}

TEST(extents_wrap_around_and_a_dmabuf_does_not)
{
	struct pinbuf_extent both[2], second;
	size_t count;
	char *data;

	NEED_DEVICE_BACKEND();
	NEED_ROOT();
	data = pinbuf_data(pinbuf_new_region(SIZE, RING(| PINBUF_REGION_CONTIGUOUS)));
	ASSERT_EQ(0, pinbuf_extents(data + SIZE - 10, 30, both, 2, &count));
	EXPECT_TRUE(count == 2 && both[0].size == 10 && both[1].size == 20);
	EXPECT_EQ(both[1].address + SIZE - 10, both[0].address);
	ASSERT_EQ(0, pinbuf_extents(data + SIZE + 5, 1, &second, 1, &count));
	EXPECT_EQ(both[1].address + 5, second.address);

	EXPECT_EQ(0, close(pinbuf_dmabuf_export_range(data + SIZE, SIZE)));
	EXPECT_EQ(-EINVAL, pinbuf_dmabuf_export_range(data + PAGE, SIZE));
	EXPECT_TRUE(error_says("ring"));
}

TEST(what_cannot_be_a_ring_is_refused)
{
	int pool = pinbuf_slots_fd(pinbuf_slots_new(1, 1, NULL));

	EXPECT_EQ(EINVAL, error_of(pinbuf_new_region(SIZE + 1, RING())));
	EXPECT_TRUE(error_says("ring"));
	EXPECT_EQ(EINVAL, error_of(pinbuf_new_region(SIZE, RING(| PINBUF_REGION_HUGE))));
	EXPECT_EQ(EINVAL,
		  error_of(pinbuf_new_region(SIZE, RING(, .memory = PINBUF_MEMORY_PRIVATE))));
	EXPECT_EQ(EINVAL,
		  error_of(pinbuf_heap_create(OPTS(pinbuf_heap_opts, .memory = PINBUF_MEMORY_SHARED,
						   .flags = PINBUF_REGION_RING))));
	EXPECT_EQ(EINVAL, error_of(pinbuf_slots_new(1, 1, RING())));
	EXPECT_EQ(EINVAL, error_of(pinbuf_slots_open(pool, OPTS(pinbuf_receive_opts,
								.flags = PINBUF_REGION_RING))));
}

TEST_HARNESS_MAIN

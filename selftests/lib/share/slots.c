// SPDX-License-Identifier: GPL-2.0
/* Slot pools among the living, and their format. */
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "common/test.h"
#include "support/peers.h"

#define COUNT 5
#define HANDLES 3
#define THREADS 4

/* Format 1 as the manual gives it. Every release must read this. */
struct trailer {
	char magic[8];
	uint32_t version, count;
	uint64_t slot_size, stride, words_offset, id;
	uint32_t maker, spare[3], bell, rest[15];
};

static struct pinbuf_slots *another_handle(struct pinbuf_slots *pool)
{
	int fd = pinbuf_slots_fd(pool);
	struct pinbuf_slots *handle = pinbuf_slots_open(fd, NULL);

	CHECK(handle);
	close(fd);
	return handle;
}

TEST(slots_are_zeroed_aligned_and_apart)
{
	const size_t page = getpagesize();
	const struct {
		size_t size, alignment, stride;
	} cases[] = {
		{ 1, 0, 64 },	   { 100, 0, 128 },	      { page + 1, 0, 2 * page },
		{ 100, 512, 512 }, { 1, KiB(256), KiB(256) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pinbuf_region_opts opts = { sizeof(opts), .alignment = cases[i].alignment };
		struct pinbuf_slots *pool = pinbuf_slots_new(cases[i].size, COUNT, &opts);
		struct pinbuf *all = pinbuf_ref(pinbuf_slots_buffer(pool));
		char *first = pinbuf_data(all);

		ASSERT_NE(NULL, first);
		EXPECT_EQ(cases[i].stride, info_of(pool).stride);
		EXPECT_EQ(cases[i].size, info_of(pool).slot_size);
		EXPECT_EQ(COUNT * cases[i].stride, pinbuf_size(all));
		EXPECT_EQ(0, (uintptr_t)first % (cases[i].alignment ?: page));
		EXPECT_TRUE(!*first && !memcmp(first, first + 1, pinbuf_size(all) - 1));
		test_fill(first, pinbuf_size(all), 0);
		for (int slot = 0; slot < COUNT; slot++) {
			EXPECT_EQ(slot, pinbuf_slots_acquire(pool, 0));
			EXPECT_EQ(first + slot * cases[i].stride, pinbuf_slots_data(pool, slot));
		}
		pinbuf_slots_close(pool);
		EXPECT_EQ(pinbuf_size(all), test_matching(first, pinbuf_size(all), 0));
		pinbuf_unref(all);
	}
}

TEST(bad_arguments_are_refused)
{
	struct pinbuf_region_opts private = { sizeof(private), .memory = PINBUF_MEMORY_PRIVATE };
	struct pinbuf_region_opts odd = { sizeof(odd), .alignment = 3 };
	struct pinbuf_slots *pool = pinbuf_slots_new(1, COUNT, NULL);

	EXPECT_TRUE(!pinbuf_slots_new(0, 1, NULL) && failed_with(EINVAL, "no pool"));
	EXPECT_TRUE(!pinbuf_slots_new(1, 0, NULL) && failed_with(EINVAL, "no pool"));
	EXPECT_TRUE(!pinbuf_slots_new(1, MiB(16) + 1, NULL) && failed_with(EINVAL, "16777216"));
	EXPECT_TRUE(!pinbuf_slots_new(SIZE_MAX, 2, NULL) && failed_with(ENOMEM, "largest"));
	EXPECT_TRUE(!pinbuf_slots_new(GiB(1), MiB(16), NULL) && failed_with(ENOMEM, "largest"));
	EXPECT_TRUE(!pinbuf_slots_new(1, 1, &odd) && failed_with(EINVAL, "power of two"));
	EXPECT_TRUE(!pinbuf_slots_new(1, 1, &private) && failed_with(EINVAL, "private"));

	EXPECT_EQ(-EINVAL, pinbuf_slots_acquire(NULL, 0));
	EXPECT_EQ(-EINVAL, pinbuf_slots_release(pool, -1));
	EXPECT_EQ(-EINVAL, pinbuf_slots_offer(pool, COUNT));
	EXPECT_EQ(-EINVAL, pinbuf_slots_claim(pool, 0));
	EXPECT_EQ(-EINVAL, pinbuf_slots_claim(pool, -EPERM));
	EXPECT_EQ(-EINVAL, pinbuf_slots_claim(pool, (1LL << 52) + COUNT));
	EXPECT_EQ(NULL, pinbuf_slots_data(pool, COUNT));
	pinbuf_slots_close(NULL);
	pinbuf_slots_close(pool);
}

struct model {
	int holder; /* -1 for none */
	int64_t ticket;
	bool offered;
};

TEST(random_calls_agree_with_a_model)
{
	struct pinbuf_slots *handles[HANDLES] = { pinbuf_slots_new(64, COUNT, NULL) };
	struct model slots[COUNT];
	uint64_t random = test_seed();
	size_t free = COUNT;

	for (int i = 1; i < HANDLES; i++)
		handles[i] = another_handle(handles[0]);
	for (int i = 0; i < COUNT; i++)
		slots[i] = (struct model){ .holder = -1 };

	for (int turn = 0; turn < 3000; turn++) {
		int who = test_random_below(&random, HANDLES);
		int slot = test_random_below(&random, COUNT);
		struct pinbuf_slots *pool = handles[who];
		struct model *it = &slots[slot];
		bool holds = it->holder == who && !it->offered;
		int64_t ticket;

		switch (test_random_below(&random, 9) / 2) {
		case 0:
			slot = pinbuf_slots_acquire(pool, 0);
			ASSERT_TRUE(free ? slot >= 0 && slots[slot].holder < 0 :
					   slot == -ETIMEDOUT);
			if (slot >= 0)
				slots[slot].holder = who;
			break;
		case 1:
			ASSERT_EQ(holds ? 0 : -EPERM, pinbuf_slots_release(pool, slot));
			it->holder = holds ? -1 : it->holder;
			break;
		case 2:
			ticket = pinbuf_slots_offer(pool, slot);
			ASSERT_TRUE(holds ? ticket > 0 && ticket != it->ticket : ticket == -EPERM);
			if (holds)
				*it = (struct model){ who, ticket, true };
			break;
		case 3:
			ASSERT_EQ(it->offered ? slot :
				  it->ticket  ? -ESTALE :
						-EINVAL,
				  pinbuf_slots_claim(pool, it->ticket));
			if (it->offered)
				*it = (struct model){ who, it->ticket, false };
			break;
		default:
			if (!who)
				break;
			pinbuf_slots_close(pool);
			handles[who] = another_handle(handles[0]);
			for (int i = 0; i < COUNT; i++)
				if (slots[i].holder == who)
					slots[i].holder = slots[i].offered ? 0 : -1;
		}
		free = 0;
		for (int i = 0; i < COUNT; i++)
			free += slots[i].holder < 0;
		ASSERT_EQ(free, info_of(handles[0]).free);
	}
	for (int i = 0; i < HANDLES; i++)
		pinbuf_slots_close(handles[i]);
}

TEST(a_ticket_is_for_one_offer_in_one_pool)
{
	struct pinbuf_slots *pool = pinbuf_slots_new(1, 1, NULL);
	struct pinbuf_slots *other = pinbuf_slots_new(1, 1, NULL);
	int64_t first = pinbuf_slots_offer(pool, pinbuf_slots_acquire(pool, 0));

	EXPECT_LT(0, pinbuf_slots_offer(other, pinbuf_slots_acquire(other, 0)));
	EXPECT_EQ(-ESTALE, pinbuf_slots_claim(other, first));
	EXPECT_LT(0, pinbuf_slots_offer(pool, pinbuf_slots_claim(pool, first)));
	EXPECT_EQ(-ESTALE, pinbuf_slots_claim(pool, first));
	EXPECT_EQ(1, info_of(pool).offered);
	pinbuf_slots_close(other);
	pinbuf_slots_close(pool);
}

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * MILLISECONDS(1000) + time.tv_nsec;
}

TEST(a_time_out_does_not_come_early)
{
	struct pinbuf_slots *pool = pinbuf_slots_new(1, 1, NULL);
	int64_t start = now();

	ASSERT_EQ(0, pinbuf_slots_acquire(pool, INT64_MAX));
	EXPECT_EQ(-ETIMEDOUT, pinbuf_slots_acquire(pool, MILLISECONDS(70)));
	EXPECT_LE(MILLISECONDS(70), now() - start);
	pinbuf_slots_close(pool);
}

static void fill_when_free(int socket, void *context)
{
	struct sightings seen = { 0 };
	struct pinbuf_slots *pool;

	watch_heap(NULL, &seen, 0);
	pool = pinbuf_slots_receive(socket, NULL);
	CHECK(pool);
	send_number(socket, (int64_t)info_of(pool).id);
	CHECK(pinbuf_slots_acquire(pool, PINBUF_FOREVER) == 0);
	CHECK(seen.attached == 1);
	test_fill(pinbuf_slots_data(pool, 0), 1000, 3);
	send_number(socket, pinbuf_slots_offer(pool, 0));
	pinbuf_slots_close(pool);
	CHECK(seen.detached == 1);
}

TEST(a_stranger_waits_fills_hands_over_and_leaves)
{
	struct peer peer = peer_start(fill_when_free, NULL);
	struct pinbuf_slots *pool = pinbuf_slots_new(1000, 1, NULL);
	int64_t ticket;

	ASSERT_EQ(0, pinbuf_slots_acquire(pool, 0));
	ASSERT_EQ(0, pinbuf_slots_send(peer.socket, pool));
	EXPECT_EQ(info_of(pool).id, (uint64_t)receive_number(peer.socket));
	wait_until_asleep(peer.pid);
	ASSERT_EQ(0, pinbuf_slots_release(pool, 0));
	ticket = receive_number(peer.socket);
	ASSERT_EQ(0, peer_finish(peer));

	EXPECT_EQ(0, pinbuf_slots_recover(pool));
	ASSERT_EQ(0, pinbuf_slots_claim(pool, ticket));
	EXPECT_EQ(1000, test_matching(pinbuf_slots_data(pool, 0), 1000, 3));
	pinbuf_slots_close(pool);
}

/* As a waiter of the library's does, but without looking again by itself. */
static void sleep_on_bell(int socket, void *bell)
{
	struct timespec patience = { .tv_sec = 60 };

	send_number(socket, 0);
	CHECK(!syscall(SYS_futex, bell, FUTEX_WAIT, 1, &patience, NULL, 0) || errno == EAGAIN);
}

TEST(a_release_wakes_those_who_wait)
{
	struct pinbuf_slots *pool = pinbuf_slots_new(1, 1, NULL);
	struct pinbuf_region_info region = { .struct_size = sizeof(region) };
	struct peer sleeper;
	atomic_uint *bell;

	ASSERT_EQ(0, pinbuf_region_of(pinbuf_slots_data(pool, 0), &region));
	bell = (atomic_uint *)((char *)region.base + region.size - 64);
	ASSERT_EQ(0, pinbuf_slots_acquire(pool, 0));
	while (!*bell && pinbuf_slots_acquire(pool, MILLISECONDS(1)) == -ETIMEDOUT)
		continue;
	ASSERT_NE(0, atomic_load(bell));

	sleeper = peer_start(sleep_on_bell, bell);
	ASSERT_EQ(0, receive_number(sleeper.socket));
	wait_until_asleep(sleeper.pid);
	ASSERT_EQ(0, pinbuf_slots_release(pool, 0));
	EXPECT_EQ(2, atomic_load(bell));
	EXPECT_EQ(0, peer_finish(sleeper));
	pinbuf_slots_close(pool);
}

static void *count_in_slots(void *pool)
{
	for (int turn = 0; turn < 500; turn++) {
		int slot = pinbuf_slots_acquire(pool, PATIENCE);
		int *counter = pinbuf_slots_data(pool, slot), before;

		CHECK(counter);
		before = *counter;
		if (!(turn % 100))
			usleep(100);
		*counter = before + 1;
		CHECK(!pinbuf_slots_release(pool, slot));
	}
	return NULL;
}

TEST(threads_share_a_handle)
{
	struct pinbuf_slots *pool = pinbuf_slots_new(sizeof(int), 2, NULL);
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, count_in_slots, pool));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	EXPECT_EQ(500 * THREADS,
		  *(int *)pinbuf_slots_data(pool, 0) + *(int *)pinbuf_slots_data(pool, 1));
	pinbuf_slots_close(pool);
}

static struct pinbuf_slots *open_with(int fd, const struct trailer *trailer)
{
	CHECK(pwrite(fd, trailer, 128, KiB(64) - 128) == 128);
	return pinbuf_slots_open(fd, NULL);
}

TEST(format_1_is_read_and_layouts_that_lie_are_refused)
{
	const struct trailer good = { "PINBUFSL", 1, 3, 100, 128, 4096, .id = 77 };
	const struct trailer bad[] = {
		{ "PINBUFXX", 1, 3, 100, 128, .words_offset = 4096 },
		{ "PINBUFSL", 0, 3, 100, 128, .words_offset = 4096 },
		{ "PINBUFSL", 1, 0, 100, 128, .words_offset = 4096 },
		{ "PINBUFSL", 1, 33, 100, 128, .words_offset = 4096 },
		{ "PINBUFSL", 1, 3, 0, 128, .words_offset = 4096 },
		{ "PINBUFSL", 1, 3, 129, 128, .words_offset = 4096 },
		{ "PINBUFSL", 1, 2, 100, 1ULL << 63, .words_offset = 4096 },
		{ "PINBUFSL", 1, 3, 100, 128, .words_offset = 4097 },
		{ "PINBUFSL", 1, 3, 100, 128, .words_offset = KiB(64) - 128 - 16 },
		{ "PINBUFSL", 1, 3, 100, 128, .words_offset = UINT64_MAX - 7 },
	};
	/* Free; held by member 9, who is dead; and member 9's fifth offer. */
	const uint64_t words[] = { 0, 9, 1ULL << 63 | 5ULL << 32 | 9 };
	int fd = new_memfd(KiB(64), F_SEAL_SHRINK | F_SEAL_GROW);
	struct pinbuf_slots *pool;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_TRUE(!open_with(fd, &bad[i]) && failed_with(EBADMSG, "pool"));
	EXPECT_EQ(NULL, open_with(fd, &(struct trailer){ "PINBUFSL", .version = 2 }));
	EXPECT_TRUE(failed_with(EPROTONOSUPPORT, "format 2"));

	ASSERT_EQ(sizeof(words), pwrite(fd, words, sizeof(words), 4096));
	ASSERT_EQ(3, pwrite(fd, "hi", 3, 256));
	pool = open_with(fd, &good);
	ASSERT_NE(NULL, pool);
	EXPECT_EQ(77, info_of(pool).id);
	EXPECT_EQ(1, info_of(pool).free);
	EXPECT_EQ(2, pinbuf_slots_claim(pool, 1LL << 52 | 5 << 24 | 2));
	EXPECT_STREQ("hi", pinbuf_slots_data(pool, 2));

	/* Member 9 lives while its byte is locked. */
	ASSERT_EQ(9, lseek(fd, 9, SEEK_SET));
	ASSERT_EQ(0, lockf(fd, F_TLOCK, 1));
	EXPECT_EQ(0, pinbuf_slots_recover(pool));
	ASSERT_EQ(0, lockf(fd, F_ULOCK, 1));
	EXPECT_EQ(1, pinbuf_slots_recover(pool));
	pinbuf_slots_close(pool);
}

TEST(a_buffer_is_no_pool)
{
	struct pinbuf *part = new_shareable(100), *whole = new_shareable(KiB(64));
	int ends[2];

	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	ASSERT_EQ(0, pinbuf_send(ends[0], part, NULL));
	ASSERT_EQ(0, pinbuf_send(ends[0], whole, NULL));
	EXPECT_TRUE(!pinbuf_slots_receive(ends[1], NULL) && failed_with(EBADMSG, "not a pool"));
	EXPECT_TRUE(!pinbuf_slots_receive(ends[1], NULL) && failed_with(EBADMSG, "no pool"));
	pinbuf_unref(whole);
	pinbuf_unref(part);
}

TEST(a_pool_recovers_from_scribbles)
{
	struct pinbuf_slots *pool = pinbuf_slots_new(64, COUNT, NULL);
	struct pinbuf_region_info region = { .struct_size = sizeof(region) };
	uint64_t random = test_seed();

	ASSERT_EQ(0, pinbuf_region_of(pinbuf_slots_data(pool, 0), &region));
	for (int turn = 0; turn < 20; turn++) {
		unsigned int taken = 0;

		if (turn)
			test_fill(region.base, region.size, test_random(&random));
		else
			memset(region.base, 0xff, region.size);
		EXPECT_EQ(COUNT, info_of(pool).count);
		EXPECT_EQ(-EPERM, pinbuf_slots_release(pool, 0));
		for (int i = 0; i < COUNT; i++) {
			int slot = pinbuf_slots_acquire(pool, 0);

			ASSERT_EQ((char *)region.base + 64 * slot, pinbuf_slots_data(pool, slot));
			taken |= 1U << slot;
		}
		EXPECT_EQ((1U << COUNT) - 1, taken);
		EXPECT_EQ(-ETIMEDOUT, pinbuf_slots_acquire(pool, MILLISECONDS(1)));
	}
	pinbuf_slots_close(pool);
}

TEST_HARNESS_MAIN

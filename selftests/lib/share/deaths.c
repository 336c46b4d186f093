// SPDX-License-Identifier: GPL-2.0
/* Slot pools across fork, exec and death. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "common/test.h"
#include "support/peers.h"

#define KILLED (128 + SIGKILL)
#define WORKERS 4
#define SLOTS 6
#define SLOT_SIZE KiB(8)

/* Each takes slot 0 and says so, in its own way. It holds it until the socket closes. */
static void hold(int socket, void *pool)
{
	send_number(socket, pinbuf_slots_acquire(pool, PATIENCE));
	receive_number(socket);
}

static void hold_and_offer(int socket, void *pool)
{
	send_number(socket, pinbuf_slots_offer(pool, pinbuf_slots_acquire(pool, 0)));
	receive_number(socket);
}

static void hold_without_descriptors(int socket, void *pool)
{
	int slot = pinbuf_slots_acquire(pool, 0);

	for (int fd = STDERR_FILENO + 1; fd < 64; fd++)
		if (fd != socket)
			close(fd);
	send_number(socket, slot);
	receive_number(socket);
}

static void hold_and_fork(int socket, void *pool)
{
	int slot = pinbuf_slots_acquire(pool, 0);

	if (!fork())
		send_number(socket, slot);
	receive_number(socket);
}

static void hold_and_exec(int socket, void *pool)
{
	send_number(socket, pinbuf_slots_acquire(pool, 0));
	execlp("sleep", "sleep", "100", NULL);
}

/* As process 1 of a new PID namespace. */
static void hold_as_init(int socket, void *pool)
{
	struct peer init;

	CHECK(!unshare(CLONE_NEWPID));
	init = peer_start(hold, pool);
	send_number(socket, receive_number(init.socket));
	receive_number(socket);
	CHECK(peer_kill(init) == KILLED);
}

FIXTURE(pool)
{
	struct pinbuf_slots *of_one;
};

FIXTURE_SETUP(pool)
{
	self->of_one = pinbuf_slots_new(64, 1, NULL);
	ASSERT_NE(NULL, self->of_one);
}

FIXTURE_TEARDOWN(pool)
{
	pinbuf_slots_close(self->of_one);
}

TEST_F(pool, a_waiter_gets_the_slot_when_its_holder_dies)
{
	struct peer holder = peer_start(hold, self->of_one), waiter;

	ASSERT_EQ(0, receive_number(holder.socket));
	waiter = peer_start(hold, self->of_one);
	wait_until_asleep(waiter.pid);
	/* A zombie is dead, although its ID is still taken. */
	kill(holder.pid, SIGKILL);
	EXPECT_EQ(0, receive_number(waiter.socket));
	EXPECT_EQ(KILLED, peer_finish(holder));
	EXPECT_EQ(0, peer_finish(waiter));
}

TEST_F(pool, a_stopped_holder_without_descriptors_still_lives)
{
	struct peer holder = peer_start(hold_without_descriptors, self->of_one);

	ASSERT_EQ(0, receive_number(holder.socket));
	kill(holder.pid, SIGSTOP);
	EXPECT_EQ(-ETIMEDOUT, pinbuf_slots_acquire(self->of_one, MILLISECONDS(10)));
	EXPECT_EQ(KILLED, peer_kill(holder));
	EXPECT_EQ(0, pinbuf_slots_acquire(self->of_one, PATIENCE));
}

TEST_F(pool, an_offer_of_the_dead_is_good_until_its_slot_is_needed)
{
	struct peer sender = peer_start(hold_and_offer, self->of_one);
	int64_t ticket = receive_number(sender.socket);

	EXPECT_EQ(KILLED, peer_kill(sender));
	ASSERT_EQ(0, pinbuf_slots_claim(self->of_one, ticket));
	EXPECT_EQ(0, pinbuf_slots_recover(self->of_one));
	ASSERT_EQ(0, pinbuf_slots_release(self->of_one, 0));

	sender = peer_start(hold_and_offer, self->of_one);
	ticket = receive_number(sender.socket);
	EXPECT_EQ(0, pinbuf_slots_recover(self->of_one));
	EXPECT_EQ(KILLED, peer_kill(sender));
	ASSERT_EQ(0, pinbuf_slots_acquire(self->of_one, PATIENCE));
	EXPECT_LT(0, pinbuf_slots_offer(self->of_one, 0));
	EXPECT_EQ(-ESTALE, pinbuf_slots_claim(self->of_one, ticket));
}

static void try_the_parent_s_slot(int socket, void *pool)
{
	CHECK(!info_of(pool).held);
	CHECK(pinbuf_slots_release(pool, 0) == -EPERM);
	CHECK(pinbuf_slots_acquire(pool, 0) == -ETIMEDOUT);
	CHECK(pinbuf_slots_offer(pool, 0) == -EPERM);
	pinbuf_slots_close(pool);
}

TEST_F(pool, a_child_holds_none_of_its_parent_s_slots)
{
	ASSERT_EQ(0, pinbuf_slots_acquire(self->of_one, 0));
	EXPECT_EQ(0, peer_finish(peer_start(try_the_parent_s_slot, self->of_one)));
	EXPECT_EQ(1, info_of(self->of_one).held);
}

TEST_F(pool, an_orphan_keeps_its_parent_s_slots_until_it_ends)
{
	struct peer holder = peer_start(hold_and_fork, self->of_one);

	ASSERT_EQ(0, receive_number(holder.socket));
	kill(holder.pid, SIGKILL);
	EXPECT_EQ(KILLED, test_wait(holder.pid));
	EXPECT_EQ(-ETIMEDOUT, pinbuf_slots_acquire(self->of_one, 0));
	close(holder.socket);
	EXPECT_EQ(0, pinbuf_slots_acquire(self->of_one, PATIENCE));
}

static void stay(int socket, void *unused)
{
	receive_number(socket);
}

/* Keeps the memory but not the handle, and then neither. */
static void let_go_in_steps(int socket, void *pool)
{
	struct pinbuf *memory = pinbuf_ref(pinbuf_slots_buffer(pool));

	pinbuf_slots_close(pool);
	send_number(socket, 0);
	receive_number(socket);
	pinbuf_unref(memory);
	receive_number(socket);
}

TEST_F(pool, a_slot_is_set_aside_while_a_child_has_its_memory)
{
	struct peer child;

	ASSERT_EQ(0, pinbuf_slots_acquire(self->of_one, 0));
	child = peer_start(let_go_in_steps, self->of_one);
	ASSERT_EQ(0, receive_number(child.socket));
	ASSERT_EQ(0, pinbuf_slots_release(self->of_one, 0));
	EXPECT_TRUE(pinbuf_slots_acquire(self->of_one, 0) < 0 && failed_with(ETIMEDOUT, "fork"));
	send_number(child.socket, 0);
	EXPECT_EQ(0, pinbuf_slots_acquire(self->of_one, PATIENCE));
	EXPECT_EQ(0, peer_finish(child));
}

TEST(a_slot_waits_for_just_the_children_that_saw_it_held)
{
	struct pinbuf_slots *pool = pinbuf_slots_new(64, SLOTS, NULL);
	unsigned int held = 0, seen[WORKERS] = { 0 };
	struct peer children[WORKERS] = { 0 };
	uint64_t random = test_seed();

	for (int turn = 0; turn < 60; turn++) {
		size_t who = test_random_below(&random, WORKERS);
		unsigned int usable = ((1U << SLOTS) - 1) & ~held, got = 0;

		if (children[who].pid)
			ASSERT_EQ(KILLED, peer_kill(children[who]));
		children[who] = turn % 3 ? (struct peer){ 0 } : peer_start(stay, NULL);
		seen[who] = children[who].pid ? held : 0;
		for (int i = 0; i < WORKERS; i++)
			usable &= ~seen[i];
		for (int slot; (slot = pinbuf_slots_acquire(pool, 0)) >= 0;)
			got |= 1U << slot;
		ASSERT_EQ(usable, got);
		held |= got;
		for (int slot = 0; slot < SLOTS; slot++)
			if (test_random_below(&random, 2) && !pinbuf_slots_release(pool, slot))
				held &= ~(1U << slot);
	}
	pinbuf_slots_close(pool);
}

TEST_F(pool, exec_gives_slots_back)
{
	struct peer holder = peer_start(hold_and_exec, self->of_one);

	ASSERT_EQ(0, receive_number(holder.socket));
	EXPECT_EQ(0, pinbuf_slots_acquire(self->of_one, PATIENCE));
	EXPECT_EQ(KILLED, peer_kill(holder));
}

TEST(holders_with_one_process_id_are_told_apart)
{
	struct pinbuf_slots *pool;
	struct peer holders[2];

	NEED_SYSTEM();
	pool = pinbuf_slots_new(64, 2, NULL);
	for (int i = 0; i < 2; i++) {
		holders[i] = peer_start(hold_as_init, pool);
		ASSERT_EQ(i, receive_number(holders[i].socket));
	}
	EXPECT_EQ(0, pinbuf_slots_recover(pool));
	EXPECT_EQ(0, peer_finish(holders[1]));
	EXPECT_EQ(1, pinbuf_slots_acquire(pool, PATIENCE));
	EXPECT_EQ(-ETIMEDOUT, pinbuf_slots_acquire(pool, 0));
	EXPECT_EQ(0, peer_finish(holders[0]));
	pinbuf_slots_close(pool);
}

static void hold_as_nobody(int socket, void *pool)
{
	CHECK(!test_become_user(0));
	hold(socket, pool);
}

TEST_F(pool, another_user_can_join)
{
	struct peer holder = peer_start(hold_as_nobody, self->of_one);

	ASSERT_EQ(0, receive_number(holder.socket));
	EXPECT_EQ(0, pinbuf_slots_recover(self->of_one));
	EXPECT_EQ(0, peer_finish(holder));
	EXPECT_EQ(0, pinbuf_slots_acquire(self->of_one, PATIENCE));
}

TEST_F(pool, a_replaced_descriptor_does_not_make_the_living_look_dead)
{
	struct peer holder = peer_start(hold, self->of_one);
	int other = new_memfd(0, 0);

	ASSERT_EQ(0, receive_number(holder.socket));
	for (int fd = STDERR_FILENO + 1; fd < other; fd++)
		if (fd != holder.socket)
			dup2(other, fd);
	EXPECT_EQ(-EBADF, pinbuf_slots_acquire(self->of_one, 0));
	EXPECT_EQ(0, info_of(self->of_one).free);
	EXPECT_EQ(0, peer_finish(holder));
}

static void open_what_was_not_inherited(int socket, void *inherited)
{
	struct pinbuf_slots *pool;

	CHECK(pinbuf_slots_acquire(inherited, 0) == -EFAULT);
	CHECK(!pinbuf_slots_data(inherited, 0));
	pool = pinbuf_slots_receive(socket, NULL);
	pinbuf_slots_close(inherited);
	CHECK(!pinbuf_slots_acquire(pool, 0));
}

TEST(a_pool_that_is_not_inherited_says_so)
{
	struct pinbuf_region_opts opts = { sizeof(opts), .flags = PINBUF_REGION_NO_INHERIT };
	struct pinbuf_slots *pool = pinbuf_slots_new(64, 1, &opts);
	struct peer child = peer_start(open_what_was_not_inherited, pool);

	ASSERT_EQ(0, pinbuf_slots_send(child.socket, pool));
	EXPECT_EQ(0, peer_finish(child));
	pinbuf_slots_close(pool);
}

struct storm {
	struct pinbuf_slots *pool;
	int tickets[2];
	uint64_t random;
	/* Shared, and kept without the pool's help: who is using each slot, and who was killed. */
	struct ledger {
		atomic_int users[SLOTS];
		atomic_bool doomed[1024];
	} * ledger;
	int self; /* numbered from 1, and never twice */
};

struct delivery {
	int64_t ticket;
	uint64_t pattern;
};

static char *begin_use(struct storm *storm, int slot)
{
	int previous;

	CHECK(slot >= 0 && slot < SLOTS);
	previous = atomic_exchange(&storm->ledger->users[slot], storm->self);
	CHECK(!previous || storm->ledger->doomed[previous]);
	return pinbuf_slots_data(storm->pool, slot);
}

static void end_use(struct storm *storm, int slot, uint64_t pattern)
{
	CHECK(test_matching(pinbuf_slots_data(storm->pool, slot), SLOT_SIZE, pattern) == SLOT_SIZE);
	CHECK(atomic_exchange(&storm->ledger->users[slot], 0) == storm->self);
}

static void dawdle(struct storm *storm)
{
	if (!test_random_below(&storm->random, 3))
		usleep(test_random_below(&storm->random, 500));
}

static void work(int socket, void *context)
{
	struct storm *storm = context;

	for (storm->random += (uint64_t)storm->self << 32;;) {
		struct delivery delivery = { .pattern = test_random(&storm->random) >> 1 };
		int slot = pinbuf_slots_acquire(storm->pool, PATIENCE);

		test_fill(begin_use(storm, slot), SLOT_SIZE, delivery.pattern);
		dawdle(storm);
		end_use(storm, slot, delivery.pattern);
		if (!test_random_below(&storm->random, 4)) {
			CHECK(!pinbuf_slots_release(storm->pool, slot));
			continue;
		}
		delivery.ticket = pinbuf_slots_offer(storm->pool, slot);
		dawdle(storm);
		CHECK(write(storm->tickets[1], &delivery, sizeof(delivery)) == sizeof(delivery));
	}
}

/* Returns whether the ticket was still good. */
static bool consume(struct storm *storm)
{
	struct delivery delivery;
	int slot;

	CHECK(poll(&(struct pollfd){ storm->tickets[0], .events = POLLIN }, 1, 60000) == 1);
	CHECK(read(storm->tickets[0], &delivery, sizeof(delivery)) == sizeof(delivery));
	slot = pinbuf_slots_claim(storm->pool, delivery.ticket);
	if (slot == -ESTALE)
		return false;
	begin_use(storm, slot);
	dawdle(storm);
	end_use(storm, slot, delivery.pattern);
	CHECK(!pinbuf_slots_release(storm->pool, slot));
	return true;
}

TEST(no_slot_is_lost_or_owned_twice_while_workers_are_killed)
{
	struct storm storm = { pinbuf_slots_new(SLOT_SIZE, SLOTS, NULL), .random = test_seed() };
	int kills = test_is_slow() ? 25 : 150, hired = 1, delivered = 0, stale = 0;
	struct storm workers[WORKERS];
	struct peer peers[WORKERS];

	storm.self = hired;
	storm.ledger = mmap(NULL, sizeof(*storm.ledger), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	ASSERT_NE(MAP_FAILED, storm.ledger);
	ASSERT_EQ(0, pipe(storm.tickets));

	for (int turn = 0; turn < WORKERS + kills; turn++) {
		int i = turn < WORKERS ? turn : test_random_below(&storm.random, WORKERS);

		if (turn >= WORKERS) {
			for (int left = test_random_below(&storm.random, 20); left; left--)
				*(consume(&storm) ? &delivered : &stale) += 1;
			storm.ledger->doomed[workers[i].self] = true;
			ASSERT_EQ(KILLED, peer_kill(peers[i]));
		}
		workers[i] = storm;
		workers[i].self = ++hired;
		peers[i] = peer_start(work, &workers[i]);
	}
	for (int i = 0; i < WORKERS; i++) {
		storm.ledger->doomed[workers[i].self] = true;
		EXPECT_EQ(KILLED, peer_kill(peers[i]));
	}
	TH_LOG("%d kills, %d slots delivered, %d tickets stale", kills, delivered, stale);
	EXPECT_LT(kills, delivered);

	for (int i = 0; i < SLOTS; i++)
		begin_use(&storm, pinbuf_slots_acquire(storm.pool, PATIENCE));
	EXPECT_EQ(-ETIMEDOUT, pinbuf_slots_acquire(storm.pool, 0));
	pinbuf_slots_close(storm.pool);
}

TEST_HARNESS_MAIN

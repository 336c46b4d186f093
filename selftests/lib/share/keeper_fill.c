// SPDX-License-Identifier: GPL-2.0
/* Fill once: one process fills a name while others wait, and any of them may die. */
/* selftest: where=host,limited,asan,tsan,newest */
#include "common/library.h"

#include "support/keeping.h"

#define SIZE KiB(200)
#define PEERS 4

/* Sends 0 halfway if it gets the turn. Sends 1 once it has the bytes, or else the error. */
static void attach_or_fill(int socket, void *context)
{
	struct filler filler = { .socket = socket };
	struct pinbuf *buf = pinbuf_attach("name", KEEP(FILL(SIZE, &filler)));

	CHECK(!buf || (holds(buf, SIZE, 0) && pinbuf_is_read_only(buf)));
	send_number(socket, buf ? 1 : -errno);
}

static void attach_only(int socket, void *context)
{
	struct pinbuf *buf = pinbuf_attach("name", NULL);

	send_number(socket, buf ? holds(buf, SIZE, 0) : -errno);
}

static struct peer start_filler(void)
{
	struct peer filler = peer_start(attach_or_fill, NULL);

	CHECK(receive_number(filler.socket) == 0);
	return filler;
}

static struct peer start_waiter(void (*run)(int socket, void *context))
{
	struct peer waiter = peer_start(run, NULL);

	wait_until_asleep(waiter.pid);
	return waiter;
}

static bool finishes_filling(struct peer filler)
{
	send_number(filler.socket, 0);
	return receive_number(filler.socket) == 1;
}

TEST(one_fills_and_the_others_wait)
{
	struct peer filler, waiters[PEERS];

	ASSERT_GT(test_start_keeper(NULL), 0);
	filler = start_filler();
	for (int i = 0; i < PEERS; i++)
		waiters[i] = start_waiter(i ? attach_or_fill : attach_only);
	EXPECT_EQ(ETIMEDOUT, error_of(pinbuf_attach("name", KEEP(.timeout_ns = MILLISECONDS(5)))));
	ASSERT_TRUE(finishes_filling(filler));
	for (int i = 0; i < PEERS; i++)
		CHECK(receive_number(waiters[i].socket) == 1);
}

static int note_filler(const struct pinbuf_kept *kept, void *process)
{
	*(pid_t *)process = kept->process;
	return 1;
}

TEST(waiter_hears_who_keeps_it_waiting)
{
	struct peer filler;
	pid_t heard = 0;

	ASSERT_GT(test_start_keeper(NULL), 0);
	filler = start_filler();
	EXPECT_EQ(ECANCELED, error_of(pinbuf_attach("name", KEEP(.waiting = note_filler,
								 .waiting_context = &heard))));
	EXPECT_EQ(filler.pid, heard);
	peer_kill(filler);
}

TEST(waiter_takes_over_from_a_filler_that_dies_fails_or_is_dropped)
{
	ASSERT_GT(test_start_keeper(NULL), 0);
	for (int way = 0; way < 3; way++) {
		struct peer filler = start_filler(), waiter = start_waiter(attach_or_fill);

		if (way == 0) {
			peer_kill(filler);
		} else if (way == 1) {
			send_number(filler.socket, -EPIPE);
			EXPECT_EQ(-EPIPE, receive_number(filler.socket));
		} else {
			ASSERT_EQ(0, pinbuf_withdraw("name", NULL));
		}
		ASSERT_EQ(0, receive_number(waiter.socket));
		ASSERT_TRUE(finishes_filling(waiter));
		ASSERT_EQ(0, pinbuf_withdraw("name", NULL));
	}
}

static int fork_and_die(struct pinbuf *buf, void *socket)
{
	if (!fork())
		receive_number(*(int *)socket);
	_exit(0);
}

static void leave_a_child_with_the_connection(int socket, void *context)
{
	pinbuf_attach("name", KEEP(.size = SIZE, .fill = fork_and_die, .context = &socket));
}

TEST(child_of_a_dead_filler_does_not_keep_its_turn)
{
	struct peer parent;

	ASSERT_GT(test_start_keeper(NULL), 0);
	parent = peer_start(leave_a_child_with_the_connection, NULL);
	ASSERT_EQ(0, test_wait(parent.pid));
	EXPECT_EQ(ENOENT, error_of(pinbuf_attach("name", KEEP(.timeout_ns = PATIENCE))));
	close(parent.socket);
}

TEST(other_tag_or_size_is_filled_again)
{
	struct filler filler = { 0 };
	struct pinbuf *old;

	ASSERT_GT(test_start_keeper(NULL), 0);
	old = pinbuf_attach("name", KEEP(.tag = "a", FILL(SIZE, &filler)));
	filler.start = 1;
	EXPECT_TRUE(holds(pinbuf_attach("name", KEEP(.tag = "a", FILL(SIZE, &filler))), SIZE, 0));
	EXPECT_TRUE(holds(pinbuf_attach("name", KEEP(FILL(SIZE, &filler))), SIZE, 0));
	EXPECT_TRUE(holds(pinbuf_attach("name", KEEP(.tag = "b", FILL(SIZE, &filler))), SIZE, 1));
	EXPECT_TRUE(holds(pinbuf_attach("name", KEEP(.tag = "b", FILL(0, &filler))), 0, 0));
	EXPECT_EQ(3, filler.calls);
	EXPECT_TRUE(holds(old, SIZE, 0));
}

TEST(filled_bytes_go_to_the_keeper_s_successor)
{
	pid_t keeper = test_start_keeper(NULL);
	struct peer filler = start_filler(), waiter = start_waiter(attach_or_fill);

	end_process(keeper);
	EXPECT_EQ(-ECONNREFUSED, receive_number(waiter.socket));
	ASSERT_GT(test_start_keeper(NULL), 0);
	EXPECT_TRUE(finishes_filling(filler));
	EXPECT_TRUE(holds(pinbuf_attach("name", NULL), SIZE, 0));
}

/* Asks for one of two versions of one of two names, for ever, and reports each success. */
static void churn(int socket, void *seed)
{
	for (uint64_t state = *(uint64_t *)seed;;) {
		struct filler filler = { .start = test_random_below(&state, 2) };
		struct pinbuf *buf =
			pinbuf_attach(test_random_below(&state, 2) ? "a" : "b",
				      KEEP(.tag = filler.start ? "1" : "0", .timeout_ns = PATIENCE,
					   FILL(SIZE, &filler)));

		CHECK(buf ? holds(buf, SIZE, filler.start) :
			    errno == ECONNREFUSED || errno == ECONNRESET);
		if (buf)
			send(socket, "", 1, MSG_DONTWAIT);
		else
			usleep(1000);
		pinbuf_unref(buf);
	}
}

static bool makes_progress(struct peer peer)
{
	char bytes[256];

	while (recv(peer.socket, bytes, sizeof(bytes), MSG_DONTWAIT) > 0)
		continue;
	return recv(peer.socket, bytes, 1, 0) == 1;
}

static bool maps_a_region(pid_t pid)
{
	char line[512];
	bool found = false;
	FILE *maps;

	snprintf(line, sizeof(line), "/proc/%d/maps", pid);
	maps = fopen(line, "re");
	CHECK(maps);
	while (fgets(line, sizeof(line), maps))
		found |= strstr(line, "pinbuf:") != NULL;
	fclose(maps);
	return found;
}

TEST(random_kills_leave_no_hang_wrong_byte_or_leak)
{
	pid_t keeper = test_start_keeper(NULL);
	int descriptors = count_in_proc(keeper, "fd");
	uint64_t state = test_seed(), seed;
	struct peer peers[PEERS];

	for (int i = 0; i < PEERS; i++) {
		seed = test_random(&state);
		peers[i] = peer_start(churn, &seed);
	}
	for (int left = test_is_slow() ? 30 : 200; left; left--) {
		/* The last keeper lives through enough deaths to show what it leaks. */
		size_t victim = test_random_below(&state, PEERS + (left > 15));

		ASSERT_TRUE(makes_progress(peers[test_random_below(&state, PEERS)]));
		usleep((useconds_t)test_random_below(&state, 2000));
		if (victim == PEERS) {
			end_process(keeper);
			keeper = test_start_keeper(NULL);
			continue;
		}
		ASSERT_EQ(128 + SIGKILL, peer_kill(peers[victim]));
		seed = test_random(&state);
		peers[victim] = peer_start(churn, &seed);
	}
	for (int i = 0; i < PEERS; i++)
		CHECK(peer_kill(peers[i]) == 128 + SIGKILL);

	/* Two names may be left, and requests of the dead may still be on their way. */
	EXPECT_TRUE(descriptors_fall_to(keeper, descriptors + 2));
	for (int i = 0; i < 6000 && maps_a_region(keeper); i++) {
		pinbuf_withdraw("a", NULL);
		pinbuf_withdraw("b", NULL);
		usleep(5000);
	}
	EXPECT_FALSE(maps_a_region(keeper));
	EXPECT_TRUE(descriptors_fall_to(keeper, descriptors));
}

TEST_HARNESS_MAIN

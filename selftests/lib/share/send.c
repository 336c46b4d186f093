// SPDX-License-Identifier: GPL-2.0
/* Sending buffers to other processes. */
#include <fcntl.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "common/test.h"
#include "support/peers.h"

#define SIZE (MiB(2) + 100)
#define RALLY 20

static const struct pinbuf_receive_opts keep_descriptor = {
	.struct_size = sizeof(keep_descriptor),
	.flags = PINBUF_REGION_SHAREABLE,
};

static struct pinbuf *receive(int socket)
{
	struct pinbuf *buf = pinbuf_receive(socket, NULL, NULL);

	CHECK(buf);
	return buf;
}

static void send_slice(int socket, struct pinbuf *buf, size_t offset, size_t size)
{
	struct pinbuf_send_opts opts = { sizeof(opts), .tag = offset };
	struct pinbuf *slice = pinbuf_slice(buf, offset, size);

	CHECK(!pinbuf_send(socket, slice, &opts));
	pinbuf_unref(slice);
}

static void send_and_exit(int socket, void *context)
{
	struct pinbuf *buf = new_shareable(SIZE);

	send_slice(socket, buf, 0, SIZE);
	send_slice(socket, buf, 4099, 77);
}

static void check_and_overwrite(int socket, void *context)
{
	struct pinbuf *buf = receive(socket);

	CHECK(pinbuf_size(buf) == SIZE && !pinbuf_is_read_only(buf));
	CHECK(pinbuf_guarantee_of(buf) == test_guarantee());
	CHECK(test_matching(pinbuf_data(buf), SIZE, 0) == SIZE);
	test_fill(pinbuf_data(buf), SIZE, 7);
}

TEST(receiver_has_the_same_bytes_and_guarantee)
{
	struct pinbuf *buf;
	struct peer peer;

	NEED_LOCKED(MiB(3));
	peer = peer_start(check_and_overwrite, NULL);
	buf = new_shareable(SIZE);
	ASSERT_EQ(0, pinbuf_send(peer.socket, buf, NULL));
	ASSERT_EQ(0, peer_finish(peer));
	EXPECT_EQ(SIZE, test_matching(pinbuf_data(buf), SIZE, 7));
	pinbuf_unref(buf);
}

/* No time-out and no polling: only a wake-up from the other process ends a sleep. */
static void await(atomic_uint *ball, unsigned int value)
{
	for (unsigned int now; (now = atomic_load(ball)) != value;)
		syscall(SYS_futex, ball, FUTEX_WAIT, now, NULL, NULL, 0);
}

/* Returns how many sleepers it woke. */
static long strike(atomic_uint *ball, pid_t other)
{
	wait_until_asleep(other);
	atomic_fetch_add(ball, 1);
	return syscall(SYS_futex, ball, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static void return_the_ball(int socket, void *context)
{
	atomic_uint *ball = pinbuf_data(receive(socket));
	long woken = 0;

	send_number(socket, 0);
	for (unsigned int i = 0; i < RALLY; i++) {
		await(ball, 2 * i + 1);
		woken += strike(ball, getppid());
	}
	CHECK(woken > 0);
}

TEST(processes_wake_each_other_through_a_futex)
{
	/* Within a 2 MiB page, and on a small page after it. */
	static const size_t offsets[] = { MiB(1) + 64, MiB(2) + 64 };

	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		struct peer peer = peer_start(return_the_ball, NULL);
		struct pinbuf *buf = new_shareable(SIZE);
		atomic_uint *ball = (atomic_uint *)((char *)pinbuf_data(buf) + offsets[i]);
		long woken = 0;

		atomic_store(ball, 0);
		send_slice(peer.socket, buf, offsets[i], sizeof(*ball));
		ASSERT_EQ(0, receive_number(peer.socket));
		for (unsigned int turn = 0; turn < RALLY; turn++) {
			woken += strike(ball, peer.pid);
			await(ball, 2 * turn + 2);
		}
		EXPECT_GT(woken, 0);
		EXPECT_EQ(0, peer_finish(peer));
		pinbuf_unref(buf);
	}
}

TEST(messages_outlive_their_sender_and_share_one_registration)
{
	struct peer peer = peer_start(send_and_exit, NULL);
	size_t descriptors = count_descriptors();
	struct sightings seen = { 0 };
	struct pinbuf_hook *hook = watch_heap(NULL, &seen, 0);
	struct pinbuf *whole, *slice;
	uint64_t tag, cookie;
	size_t offset;

	ASSERT_EQ(0, test_wait(peer.pid));
	whole = receive(peer.socket);
	slice = pinbuf_receive(peer.socket, &tag, NULL);
	ASSERT_NE(NULL, slice);
	EXPECT_EQ(4099, tag);
	EXPECT_EQ(77, pinbuf_size(slice));
	EXPECT_EQ((char *)pinbuf_data(whole) + 4099, pinbuf_data(slice));
	EXPECT_EQ(descriptors, count_descriptors());

	EXPECT_EQ(1, seen.attached);
	EXPECT_EQ(pinbuf_data(whole), seen.last.base);
	EXPECT_EQ(0, (uintptr_t)seen.last.base % MiB(2));
	ASSERT_EQ(0, pinbuf_hook_cookie(hook, pinbuf_data(slice), &cookie, &offset));
	EXPECT_EQ(4099, offset);
	pinbuf_unref(whole);
	EXPECT_EQ(0, seen.detached);
	EXPECT_EQ(77, test_matching(pinbuf_data(slice), 77, 4099));
	pinbuf_unref(slice);
	EXPECT_EQ(1, seen.detached);

	EXPECT_EQ(NULL, pinbuf_receive(peer.socket, NULL, NULL));
	EXPECT_TRUE(failed_with(EPIPE, "closed"));
}

TEST(every_type_of_socket_carries_random_slices)
{
	static const int types[] = { SOCK_STREAM, SOCK_SEQPACKET, SOCK_DGRAM };
	struct pinbuf *buf = new_shareable(KiB(64));
	uint64_t random = test_seed();

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		int ends[2], on = 1;

		ASSERT_EQ(0, socketpair(AF_UNIX, types[i] | SOCK_NONBLOCK, 0, ends));
		ASSERT_EQ(0, setsockopt(ends[1], SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)));
		EXPECT_EQ(NULL, pinbuf_receive(ends[1], NULL, NULL));
		EXPECT_TRUE(failed_with(EAGAIN, "try again"));
		for (int turn = 0; turn < 20; turn++) {
			/* The first is the empty slice just past the region. */
			size_t offset = turn ? test_random_below(&random, KiB(64)) : KiB(64);
			size_t size = test_random_below(&random, KiB(64) - offset + 1);
			struct pinbuf *got;

			send_slice(ends[0], buf, offset, size);
			got = receive(ends[1]);
			EXPECT_EQ(size, pinbuf_size(got));
			/* A region that comes home is not mapped again. */
			EXPECT_EQ((char *)pinbuf_data(buf) + offset, pinbuf_data(got));
			pinbuf_unref(got);
		}
	}
	pinbuf_unref(buf);
}

TEST(sending_on_needs_the_descriptor_to_be_kept)
{
	struct peer sink = peer_start(check_and_overwrite, NULL);
	struct peer source = peer_start(send_and_exit, NULL);
	struct pinbuf *kept, *plain;

	NEED_LOCKED(MiB(5));
	kept = pinbuf_receive(source.socket, NULL, &keep_descriptor);
	ASSERT_EQ(0, pinbuf_send(sink.socket, kept, NULL));
	ASSERT_EQ(0, peer_finish(sink));
	EXPECT_EQ(SIZE, test_matching(pinbuf_data(kept), SIZE, 7));
	pinbuf_unref(kept);

	plain = receive(source.socket);
	EXPECT_EQ(-EINVAL, pinbuf_share_fd(plain, 0, NULL));
	EXPECT_TRUE(failed_with(EINVAL, "receive it with PINBUF_REGION_SHAREABLE"));
	pinbuf_unref(plain);
	EXPECT_EQ(0, peer_finish(source));
}

TEST(only_shareable_buffers_are_sent)
{
	static char bytes[8];
	struct pinbuf *shareable = new_shareable(KiB(64)), *block = pinbuf_new(100, NULL);
	struct pinbuf *refused[] = {
		pinbuf_ref(block),
		pinbuf_slice(block, 1, 2),
		pinbuf_new_region(100, NULL),
		pinbuf_wrap(bytes, sizeof(bytes), NULL, NULL),
		pinbuf_wrap((char *)pinbuf_data(shareable) + 1, KiB(64), NULL, NULL),
	};
	int ends[2];

	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		EXPECT_EQ(-EINVAL, pinbuf_send(ends[0], refused[i], NULL));
		EXPECT_TRUE(failed_with(EINVAL, "pinbuf_new_region() and PINBUF_REGION_SHAREABLE"));
		EXPECT_TRUE(failed_with(EINVAL, i < 2 ? "heap block" : "not shareable"));
		pinbuf_unref(refused[i]);
	}
	EXPECT_EQ(-EINVAL, pinbuf_send(ends[0], NULL, NULL));
	EXPECT_EQ(-EINVAL, pinbuf_share_fd(shareable, 2, NULL));
	EXPECT_EQ(-1, read(ends[1], bytes, 1));
	pinbuf_unref(block);
	pinbuf_unref(shareable);
}

TEST(a_send_that_fails_leaks_nothing)
{
	struct pinbuf *buf = new_shareable(100);
	int ends[2], pipes[2], inet = socket(AF_INET, SOCK_DGRAM, 0);
	size_t descriptors;

	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	ASSERT_EQ(0, pipe(pipes));
	close(ends[1]);
	descriptors = count_descriptors();
	EXPECT_EQ(-EPIPE, pinbuf_send(ends[0], buf, NULL));
	EXPECT_EQ(-ENOTSOCK, pinbuf_send(pipes[1], buf, NULL));
	EXPECT_EQ(-ENOTSOCK, pinbuf_send(inet, buf, NULL));
	EXPECT_EQ(NULL, pinbuf_receive(pipes[0], NULL, NULL));
	EXPECT_TRUE(failed_with(ENOTSOCK, "AF_UNIX"));
	EXPECT_EQ(descriptors, count_descriptors());
	pinbuf_unref(buf);
}

TEST(a_descriptor_number_that_was_reused_is_not_sent)
{
	struct pinbuf *buf = new_shareable(100);
	int fd = pinbuf_share_fd(buf, 0, NULL);
	int secret = new_memfd(getpagesize(), F_SEAL_SHRINK | F_SEAL_GROW);

	EXPECT_EQ(FD_CLOEXEC, fcntl(fd, F_GETFD));
	for (int i = STDERR_FILENO + 1; i < secret; i++)
		dup2(secret, i);
	EXPECT_EQ(-EBADF, pinbuf_share_fd(buf, 0, NULL));
	pinbuf_unref(buf);
}

TEST(a_heap_s_limit_and_hooks_can_refuse_a_region)
{
	struct pinbuf_heap_opts small = { sizeof(small), .limit = MiB(1) };
	struct pinbuf_receive_opts opts = { sizeof(opts), .heap = pinbuf_heap_create(&small) };
	struct peer peer = peer_start(send_and_exit, NULL);
	struct sightings seen = { .refusal = -EIO };
	size_t descriptors = count_descriptors();

	opts.flags = PINBUF_REGION_SHAREABLE;
	EXPECT_EQ(NULL, pinbuf_receive(peer.socket, NULL, &opts));
	EXPECT_TRUE(failed_with(ENOMEM, "limit"));
	watch_heap(NULL, &seen, 0);
	EXPECT_EQ(NULL, pinbuf_receive(peer.socket, NULL, &keep_descriptor));
	EXPECT_EQ(EIO, errno);
	EXPECT_EQ(-ENOENT, pinbuf_region_of(seen.last.base, NULL));
	EXPECT_EQ(descriptors, count_descriptors());
	EXPECT_EQ(0, peer_finish(peer));
}

TEST(a_user_without_the_device_or_mlock_gets_what_is_true)
{
	struct peer peer = peer_start(send_and_exit, NULL);
	bool pinned = test_uses_device();
	struct sightings seen = { 0 };
	struct pinbuf *buf;

	ASSERT_EQ(0, test_become_user(0));
	ASSERT_EQ(0, pinbuf_set_require(PINBUF_LOCKED));
	buf = pinbuf_receive(peer.socket, NULL, NULL);
	EXPECT_TRUE(pinned ? pinbuf_guarantee_of(buf) == PINBUF_PINNED :
			     !buf && failed_with(ENOMEM, "ulimit -l"));
	pinbuf_unref(buf);

	watch_heap(NULL, &seen, PINBUF_HOOK_PINS);
	buf = receive(peer.socket);
	EXPECT_EQ(PINBUF_PINNED, pinbuf_guarantee_of(buf));
	pinbuf_unref(buf);
	EXPECT_EQ(0, peer_finish(peer));
}

TEST_HARNESS_MAIN

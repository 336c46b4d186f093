// SPDX-License-Identifier: GPL-2.0
/* The message's format, and messages and descriptors that are not what they should be. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "common/test.h"
#include "support/peers.h"

#define SIZE KiB(64)
#define SIZE_SEALS (F_SEAL_SHRINK | F_SEAL_GROW)

/* Format 1 as the manual gives it. Every release must read this. */
struct wire {
	char magic[8];
	uint32_t version, reserved;
	uint64_t offset, size, tag, spare[3];
};

static const struct wire good = { "PINBUFMS", 1, 0, 10, 20, .tag = 30 };

FIXTURE(message)
{
	int ends[2], memfd;
	size_t descriptors;
};

FIXTURE_SETUP(message)
{
	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_SEQPACKET, 0, self->ends));
	self->memfd = new_memfd(SIZE, SIZE_SEALS);
	self->descriptors = count_descriptors();
}

FIXTURE_TEARDOWN(message)
{
	EXPECT_EQ(self->descriptors, count_descriptors());
}

/* Sends @length bytes and @copies of @fd, and returns what the library makes of them. */
static struct pinbuf *deliver(const int *ends, const void *bytes, size_t length, int fd, int copies)
{
	struct iovec part = { (void *)bytes, length };
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(100 * sizeof(fd))] = "";
	struct msghdr header = { .msg_iov = &part, .msg_iovlen = 1, .msg_control = control };
	struct cmsghdr *rights = (struct cmsghdr *)control;

	*rights = (struct cmsghdr){ CMSG_LEN(copies * sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	for (int i = 0; i < copies; i++)
		memcpy(control + CMSG_LEN(i * sizeof(fd)), &fd, sizeof(fd));
	header.msg_controllen = copies ? CMSG_SPACE(copies * sizeof(fd)) : 0;
	CHECK(sendmsg(ends[0], &header, 0) == length);
	return pinbuf_receive(ends[1], NULL, NULL);
}

static bool is_refused(const int *ends, int fd, const char *words)
{
	bool refused = !deliver(ends, &good, sizeof(good), fd, 1) && failed_with(EBADF, words);

	close(fd);
	return refused;
}

TEST_F(message, format_1_is_written)
{
	struct pinbuf_send_opts opts = { sizeof(opts), .tag = 30 };
	struct pinbuf *buf = new_shareable(SIZE), *slice = pinbuf_slice(buf, 10, 20);
	char bytes[100];

	ASSERT_EQ(0, pinbuf_send(self->ends[0], slice, &opts));
	ASSERT_EQ(64, read(self->ends[1], bytes, sizeof(bytes)));
	EXPECT_EQ(0, memcmp(bytes, &good, 64));
	pinbuf_unref(slice);
	pinbuf_unref(buf);
}

TEST_F(message, format_1_is_read_whatever_its_spare_fields_hold)
{
	struct wire wire = good;
	struct pinbuf *buf;

	wire.reserved = 1;
	wire.spare[2] = 1;
	ASSERT_EQ(5, pwrite(self->memfd, "hello", 5, 10));
	buf = deliver(self->ends, &wire, sizeof(wire), self->memfd, 1);
	ASSERT_NE(NULL, buf);
	EXPECT_EQ(20, pinbuf_size(buf));
	EXPECT_STREQ("hello", pinbuf_data(buf));
	EXPECT_GE(test_uses_uring() ? PINBUF_PINNED : PINBUF_LOCKED, pinbuf_guarantee_of(buf));
	pinbuf_unref(buf);
}

TEST_F(message, malformed_ones_are_refused)
{
	struct wire wire[2] = { good };

	for (size_t length = 0; length <= sizeof(wire); length += 32) {
		if (length == sizeof(good))
			continue;
		EXPECT_EQ(NULL, deliver(self->ends, wire, length, self->memfd, 1));
		EXPECT_TRUE(failed_with(EBADMSG, "not from pinbuf_send()"));
	}
	for (int copies = 0; copies <= 100; copies = 7 * copies + 2) {
		EXPECT_EQ(NULL, deliver(self->ends, &good, sizeof(good), self->memfd, copies));
		EXPECT_TRUE(failed_with(EBADMSG, "descriptors"));
	}
	wire->version = 2;
	EXPECT_EQ(NULL, deliver(self->ends, wire, sizeof(good), self->memfd, 1));
	EXPECT_TRUE(failed_with(EPROTONOSUPPORT, "format 2"));
	wire->magic[7] = 'X';
	EXPECT_EQ(NULL, deliver(self->ends, wire, sizeof(good), self->memfd, 1));
	EXPECT_EQ(EBADMSG, errno);
}

TEST_F(message, ranges_outside_the_region_are_refused)
{
	static const uint64_t ranges[][2] = {
		{ 0, SIZE + 1 },   { SIZE, 1 },	      { SIZE + 1, 0 },	 { 1, UINT64_MAX },
		{ 0, UINT64_MAX }, { UINT64_MAX, 2 }, { 1ULL << 32, 1 },
	};
	struct pinbuf *own = new_shareable(SIZE);
	int fd = pinbuf_share_fd(own, 0, NULL);

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		struct wire wire = { "PINBUFMS", 1, 0, ranges[i][0], .size = ranges[i][1] };

		EXPECT_EQ(NULL, deliver(self->ends, &wire, sizeof(wire), fd, 1));
		EXPECT_TRUE(failed_with(ERANGE, "a region of 65536"));
	}
	close(fd);
	pinbuf_unref(own);
}

TEST_F(message, descriptors_that_are_unsafe_to_map_are_refused)
{
	int sparse = new_memfd(0, 0);
	char path[32];

	ASSERT_EQ(0, ftruncate(sparse, (off_t)1 << 38));
	ASSERT_EQ(0, fcntl(sparse, F_ADD_SEALS, SIZE_SEALS));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", self->memfd);

	EXPECT_TRUE(is_refused(self->ends, sparse, "holes"));
	EXPECT_TRUE(is_refused(self->ends, new_memfd(SIZE, 0), "F_SEAL_SHRINK"));
	EXPECT_TRUE(is_refused(self->ends, new_memfd(SIZE, F_SEAL_GROW), "F_SEAL_SHRINK"));
	EXPECT_TRUE(is_refused(self->ends, new_memfd(SIZE, F_SEAL_SHRINK), "F_SEAL_GROW"));
	EXPECT_TRUE(is_refused(self->ends, new_memfd(0, SIZE_SEALS), "whole pages"));
	EXPECT_TRUE(is_refused(self->ends, new_memfd(SIZE + 1, SIZE_SEALS), "whole pages"));
	EXPECT_TRUE(is_refused(self->ends, open(path, O_WRONLY), "cannot be read"));
	EXPECT_TRUE(is_refused(self->ends, open(path, O_PATH), "pinbuf_share_fd()"));
	EXPECT_TRUE(is_refused(self->ends, open(test_file(SIZE, 0), O_RDWR), "pinbuf_share_fd()"));
	EXPECT_TRUE(is_refused(self->ends, open("/dev/zero", O_RDWR), "pinbuf_share_fd()"));
	EXPECT_EQ(NULL, pinbuf_from_fd(-1, 0, 1, NULL));
	EXPECT_TRUE(failed_with(EBADF, "not open"));
}

TEST_F(message, the_receiver_s_wishes_are_kept)
{
	struct pinbuf_receive_opts opts = { sizeof(opts), .max_size = SIZE - 1 };

	EXPECT_EQ(NULL, pinbuf_from_fd(self->memfd, 0, 1, &opts));
	EXPECT_TRUE(failed_with(EFBIG, "max_size, 65535"));
	opts.flags = PINBUF_REGION_HUGE;
	EXPECT_EQ(NULL, pinbuf_from_fd(self->memfd, 0, 1, &opts));
	EXPECT_TRUE(failed_with(EINVAL, "do not apply"));
	ASSERT_EQ(0, pinbuf_set_backend(PINBUF_BACKEND_FALLBACK));
	ASSERT_EQ(0, pinbuf_set_require(PINBUF_PINNED));
	EXPECT_EQ(NULL, pinbuf_from_fd(self->memfd, 0, 1, NULL));
	EXPECT_TRUE(failed_with(ENODEV, "PINBUF_REQUIRE=pinned"));
}

TEST_F(message, a_full_descriptor_table_is_named)
{
	struct rlimit before, none;

	ASSERT_EQ(0, getrlimit(RLIMIT_NOFILE, &before));
	none = (struct rlimit){ 0, before.rlim_max };
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &none));
	EXPECT_EQ(NULL, deliver(self->ends, &good, sizeof(good), self->memfd, 1));
	EXPECT_TRUE(failed_with(EMFILE, "ulimit -n"));
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &before));
}

/* Regions of one size take each other's addresses, while other threads look for them. */
static void *import_again_and_again(void *fds)
{
	for (int turn = 0; turn < (test_is_slow() ? 40 : 1000); turn++) {
		struct pinbuf *buf = pinbuf_from_fd(((int *)fds)[turn % 2], 0, 1, NULL);

		CHECK(buf && *(char *)pinbuf_data(buf) == turn % 2);
		pinbuf_unref(buf);
	}
	return NULL;
}

TEST_F(message, threads_never_get_another_region_s_mapping)
{
	int fds[] = { self->memfd, new_memfd(SIZE, SIZE_SEALS) };
	pthread_t threads[3];

	ASSERT_EQ(1, pwrite(fds[1], "\1", 1, 0));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, import_again_and_again, fds));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
	close(fds[1]);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* Clients that stall, flood, or send rubbish or stray descriptors cost the others nothing. */
/* selftest: where=host,asan,tsan */
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common/library.h"

#include "support/keeping.h"

#define SIZE KiB(20)

FIXTURE(keeper)
{
	pid_t pid;
	int descriptors;
};

static bool serves_others(void)
{
	struct pinbuf *buf = new_shareable(SIZE);
	bool served = !pinbuf_publish("name", buf, KEEP(.timeout_ns = PATIENCE));

	pinbuf_unref(buf);
	buf = pinbuf_attach("name", KEEP(.timeout_ns = PATIENCE));
	served &= holds(buf, SIZE, 0);
	pinbuf_unref(buf);
	return served;
}

static void close_all_from(int first)
{
	for (int fd = first; fd < 4096; fd++)
		close(fd);
}

FIXTURE_SETUP(keeper)
{
	struct rlimit files;

	CHECK(!getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	CHECK(!setrlimit(RLIMIT_NOFILE, &files));
	self->pid = start_open_keeper();
	self->descriptors = count_in_proc(self->pid, "fd") + 1;
	ASSERT_TRUE(serves_others());
}

FIXTURE_TEARDOWN(keeper)
{
}

/* Once the bad clients have gone, nothing of them is left. */
#define EXPECT_UNHARMED(first_socket)                                           \
	do {                                                                    \
		EXPECT_TRUE(serves_others());                                   \
		close_all_from(first_socket);                                   \
		EXPECT_TRUE(descriptors_fall_to(self->pid, self->descriptors)); \
	} while (0)

static void send_with(int socket, const void *bytes, size_t size, int fd, int copies)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(200 * sizeof(int))] = "";
	struct iovec vector = { (void *)bytes, size };
	struct msghdr header = { .msg_iov = &vector,
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = CMSG_SPACE(copies * sizeof(int)) };
	struct cmsghdr *rights = CMSG_FIRSTHDR(&header);

	*rights = (struct cmsghdr){ CMSG_LEN(copies * sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	for (int i = 0; i < copies; i++)
		memcpy(CMSG_DATA(rights) + i * sizeof(int), &fd, sizeof(fd));
	CHECK(sendmsg(socket, &header, MSG_NOSIGNAL) >= 0);
}

/* Publishes one page of @fd as "stray", and returns the keeper's errno. */
static uint32_t offer(int fd, int copies)
{
	const struct {
		char magic[8];
		uint64_t version, offset, size, rest[4];
	} message = { "PINBUFMS", 1, 0, PAGE, { 0 } };
	int socket = ask(PINBUF_KEEPER_PUBLISH, "stray");

	CHECK(hear(socket).type == PINBUF_KEEPER_SEND);
	send_with(socket, &message, sizeof(message), fd, copies);
	return hear(socket).error;
}

TEST_F(keeper, survives_stalls_at_every_step)
{
	int first = connect_to_keeper();

	ask(PINBUF_KEEPER_PUBLISH, "name");
	ask(PINBUF_KEEPER_ATTACH, "name");
	ask(PINBUF_KEEPER_LIST, "");
	ASSERT_EQ(PINBUF_KEEPER_SEND, hear(ask(PINBUF_KEEPER_FILL, "other")).type);
	ask(PINBUF_KEEPER_FILL, "other");
	EXPECT_UNHARMED(first);
}

TEST_F(keeper, shuts_out_the_oldest_of_many_silent_clients)
{
	int first = connect_to_keeper();

	for (int i = 0; i < (test_is_slow() ? 300 : 2500); i++)
		connect_to_keeper();
	EXPECT_EQ(0, recv(first, &(char){ 0 }, 1, 0));
	/* By the time that another is served, all of these have been accepted. */
	EXPECT_TRUE(serves_others() && descriptors_fall_to(self->pid, self->descriptors + 256));
	EXPECT_UNHARMED(first);
}

TEST_F(keeper, names_the_fault_in_rubbish)
{
	struct pinbuf_keeper_message bad[7], good = request_for(PINBUF_KEEPER_WITHDRAW, "name");
	static char longer[sizeof(good) + 1];
	int first = open("/dev/null", O_RDONLY), socket;

	for (int i = 0; i < 7; i++)
		bad[i] = good;
	bad[0].version++;
	bad[1].magic++;
	bad[2].type = PINBUF_KEEPER_END;
	bad[3].flags = PINBUF_KEEP_FILLING;
	bad[4].name[0] = '\0';
	memset(bad[5].name, 'x', sizeof(good.name));
	memset(bad[6].tag, 'x', sizeof(good.tag));
	for (int i = 0; i < 7; i++) {
		socket = connect_to_keeper();
		send_with(socket, &bad[i], sizeof(good), first, 200);
		EXPECT_EQ(i ? EBADMSG : EPROTONOSUPPORT, hear(socket).error);
	}
	memcpy(longer, &good, sizeof(good));
	for (size_t length = sizeof(good) - 1; length <= sizeof(longer); length += 2) {
		socket = connect_to_keeper();
		send_with(socket, longer, length, first, 1);
		EXPECT_EQ(EBADMSG, hear(socket).error);
	}
	EXPECT_TRUE(holds(pinbuf_attach("name", NULL), SIZE, 0));
	EXPECT_UNHARMED(first);
}

TEST_F(keeper, refuses_descriptors_that_are_not_safe_to_pass_on)
{
	int sound = new_memfd(PAGE, F_SEAL_SHRINK | F_SEAL_GROW);
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", sound);
	EXPECT_EQ(EBADF, offer(open("/dev/null", O_RDWR), 1));
	EXPECT_EQ(EBADF, offer(new_memfd(PAGE, 0), 1));
	EXPECT_EQ(EBADMSG, offer(sound, 200));
	/* Neither can be sealed against writing, so neither would be read-only. */
	EXPECT_EQ(EPERM, offer(open(path, O_RDONLY), 1));
	EXPECT_EQ(EPERM, offer(new_memfd(PAGE, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), 1));
	EXPECT_EQ(ENOENT, error_of(pinbuf_attach("stray", NULL)));
	EXPECT_EQ(0, offer(sound, 1));
	EXPECT_EQ(0, pinbuf_withdraw("stray", NULL));
	EXPECT_UNHARMED(sound);
}

/* Connects, and sends a socket whose last close() waits for an hour. Its peer is ours, and never reads. */
static void send_lingering_socket(void)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0), sender = socket(AF_INET, SOCK_STREAM, 0);
	struct linger hour = { true, 3600 };
	static char bytes[KiB(64)];

	CHECK(!bind(listener, (struct sockaddr *)&address, sizeof(address)) &&
	      !listen(listener, 1));
	CHECK(!getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }));
	CHECK(!connect(sender, (struct sockaddr *)&address, sizeof(address)));
	CHECK(!setsockopt(sender, SOL_SOCKET, SO_LINGER, &hour, sizeof(hour)));
	while (send(sender, bytes, sizeof(bytes), MSG_DONTWAIT) > 0)
		continue;
	send_with(connect_to_keeper(), "", 1, sender, 1);
	close(sender);
}

/* While the keeper is stopped, so that the last close() is its own. */
static void stop_keeper(pid_t keeper)
{
	CHECK(!kill(keeper, SIGSTOP) && waitpid(keeper, NULL, WUNTRACED) == keeper);
}

TEST_F(keeper, survives_a_descriptor_that_blocks_whoever_closes_it)
{
	stop_keeper(self->pid);
	send_lingering_socket();
	kill(self->pid, SIGCONT);
	EXPECT_TRUE(serves_others());
}

/* Returns how many connections were admitted. */
static int flood(void)
{
	struct pinbuf_keeper_message request = request_for(PINBUF_KEEPER_ATTACH, "name");

	/* Each leaves a descriptor unread, and tries to look as if it had gone. */
	for (int count = 0;; count++) {
		int connection = connect_to_keeper();

		if (send(connection, &request, sizeof(request), MSG_NOSIGNAL) < 0 ||
		    recv(connection, &(char){ 0 }, 1, 0) <= 0)
			return count;
		CHECK(recv(connection, &(char){ 0 }, 1, MSG_PEEK) > 0);
		shutdown(connection, SHUT_RDWR);
	}
}

static void flood_as_another_user(int socket, void *context)
{
	int status;

	CHECK(!test_become_user(0));
	for (int process = 0; process < 3; process++) {
		if (process && fork())
			_exit(wait(&status) < 0 || status);
		send_number(socket, flood());
	}
	receive_number(socket);
	send_lingering_socket();
	send_number(socket, 0);
	receive_number(socket);
}

TEST_F(keeper, limits_the_connections_of_one_process_and_of_one_user)
{
	struct peer flooder;

	NEED_ROOT();
	NEED_NO_SANITIZER();
	flooder = peer_start(flood_as_another_user, NULL);
	EXPECT_EQ(1024, receive_number(flooder.socket));
	EXPECT_EQ(1024, receive_number(flooder.socket));
	EXPECT_EQ(0, receive_number(flooder.socket));
	stop_keeper(self->pid);
	send_number(flooder.socket, 0);
	EXPECT_EQ(0, receive_number(flooder.socket));
	kill(self->pid, SIGCONT);
	EXPECT_TRUE(serves_others());
	EXPECT_EQ(0, peer_finish(flooder));
	EXPECT_TRUE(descriptors_fall_to(self->pid, self->descriptors));
}

static int count_name(const struct pinbuf_kept *kept, void *count)
{
	++*(int *)count;
	return 0;
}

TEST_F(keeper, limits_the_names_of_one_user)
{
	struct pinbuf *buf = new_shareable(1);
	int published = 0, listed = 0, err;
	char name[16];

	NEED_NO_SANITIZER();
	do {
		snprintf(name, sizeof(name), "%d", ++published);
		err = pinbuf_publish(name, buf, NULL);
	} while (!err);
	EXPECT_EQ(-EDQUOT, err);
	EXPECT_EQ(0, pinbuf_list_kept(count_name, &listed, NULL));
	EXPECT_EQ(1024, listed);
	EXPECT_TRUE(serves_others());
}

TEST_HARNESS_MAIN

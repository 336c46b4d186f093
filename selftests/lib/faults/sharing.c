// SPDX-License-Identifier: GPL-2.0
/* Fault sweeps of what goes to other processes and to devices. */
/* selftest: where=host,asan,debug timeout=1500 */
#include <sys/socket.h>

#include "common/keeper.h"
#include "support/sweep.h"

/* With other flags than the sender's, the receiver maps the region afresh. */
#define AFRESH OPTS(pinbuf_receive_opts, .flags = PINBUF_REGION_NO_INHERIT)

static struct pinbuf *new_shareable(void)
{
	struct pinbuf *buf = GET(pinbuf_new_region(SIZE, OPTS(pinbuf_region_opts,
							      .flags = PINBUF_REGION_SHAREABLE)));

	test_fill(pinbuf_data(buf), SIZE, 0);
	return buf;
}

/* A failure may use the message up or leave it there, so each try has its own socket. */
static void *pass(struct pinbuf *buf, struct pinbuf_slots *pool)
{
	struct pinbuf_send_opts *opts = OPTS(pinbuf_send_opts, .flags = PINBUF_SHARE_READ_ONLY);
	void *received = NULL;
	int ends[2];

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	if (buf && !pinbuf_send(ends[0], buf, opts))
		received = pinbuf_receive(ends[1], NULL, NULL);
	if (pool && !pinbuf_slots_send(ends[0], pool))
		received = pinbuf_slots_receive(ends[1], NULL);
	close(ends[0]);
	close(ends[1]);
	return received;
}

static void sharing(void)
{
	struct pinbuf *buf = new_shareable();
	int fd = TRY(pinbuf_share_fd(buf, 0, NULL));

	consume(GET(pinbuf_from_fd(fd, 10, 100, AFRESH)), 10, 100);
	consume(GET(pinbuf_from_fd(fd, 10, 100,
				   OPTS(pinbuf_receive_opts,
					.flags = PINBUF_RECEIVE_COPY_ON_WRITE))),
		10, 100);
	close(fd);
	consume(GET(pass(buf, NULL)), 0, SIZE);
	pinbuf_unref(buf);
}
SWEEP(sharing)

static void ring(void)
{
	struct pinbuf *buf = GET(
		pinbuf_new_region(PAGE, OPTS(pinbuf_region_opts, .flags = PINBUF_REGION_SHAREABLE |
									  PINBUF_REGION_RING)));
	struct pinbuf_receive_opts *opts =
		OPTS(pinbuf_receive_opts, .flags = PINBUF_REGION_NO_INHERIT | PINBUF_REGION_RING);
	int fd = TRY(pinbuf_share_fd(buf, 0, NULL));

	test_fill((char *)pinbuf_data(buf) + PAGE - 10, 100, 0);
	consume(GET(pinbuf_from_fd(fd, PAGE - 10, 100, opts)), 0, 100);
	close(fd);
	pinbuf_unref(buf);
}
SWEEP(ring)

static void slots(void)
{
	struct pinbuf_slots *maker = GET(pinbuf_slots_new(100, 1, NULL));
	int fd = TRY(pinbuf_slots_fd(maker));
	struct pinbuf_slots *opened = GET(pinbuf_slots_open(fd, AFRESH));
	struct pinbuf_slots *received = GET(pass(NULL, maker));
	int slot = TRY(pinbuf_slots_acquire(opened, 0));
	int64_t ticket;

	test_fill(pinbuf_slots_data(opened, slot), 100, 0);
	/* Not to know whether a member lives is no reason to take its slot. */
	CHECK(!TRY(pinbuf_slots_recover(maker)));
	ticket = TRY(pinbuf_slots_offer(opened, slot));
	CHECK(TRY(pinbuf_slots_claim(received, ticket)) == slot);
	CHECK(is_intact(pinbuf_slots_data(received, slot), 100, 0));
	TRY(pinbuf_slots_release(received, slot));
	pinbuf_slots_close(received);
	pinbuf_slots_close(opened);
	pinbuf_slots_close(maker);
	close(fd);
}
SWEEP(slots)

static int write_pattern(struct pinbuf *buf, void *context)
{
	test_fill(pinbuf_data(buf), pinbuf_size(buf), 0);
	return 0;
}

static int go_on(const struct pinbuf_kept *kept, void *context)
{
	return 0;
}

/* A request whose answer was lost may have been carried out. */
static int withdraw(const char *name)
{
	int err = pinbuf_withdraw(name, NULL);

	return err == -ENOENT && inject_victim() ? 0 : err;
}

static void keeping(void)
{
	struct pinbuf *buf = GET(pinbuf_wrap(pattern, SIZE, NULL, NULL));
	char path[108];

	TRY(pinbuf_keeper_path(path, sizeof(path)));
	TRY(pinbuf_publish("name", buf, OPTS(pinbuf_keep_opts, .timeout_ns = INT64_MAX)));
	pinbuf_unref(buf);
	consume(GET(pinbuf_attach("name",
				  OPTS(pinbuf_keep_opts, .size = 9, .fill = write_pattern))),
		0, 9);
	TRY(pinbuf_list_kept(go_on, NULL, NULL));
	TRY(withdraw("name"));
}

TEST(keeping_survives_every_failure)
{
	ASSERT_GT(test_start_keeper(NULL), 0);
	sweep(_metadata, keeping);
}

static void dmabuf(void)
{
	struct pinbuf *buf = GET(pinbuf_new_region(PAGE, NULL));
	int fd = TRY(pinbuf_dmabuf_export(buf));

	TRY(pinbuf_dmabuf_begin(fd, PINBUF_DMABUF_READ));
	TRY(pinbuf_dmabuf_end(fd, PINBUF_DMABUF_READ));
	close(fd);
	close(TRY(pinbuf_dmabuf_export_range(pinbuf_data(buf), PAGE)));
	pinbuf_unref(buf);
}

TEST(dmabuf_survives_every_failure)
{
	NEED_DEVICE_BACKEND();
	sweep(_metadata, dmabuf);
}

static void extents(void)
{
	struct pinbuf_device_info device = { .struct_size = sizeof(device) };
	struct pinbuf *buf = new_shareable();
	struct pinbuf_extent extent;
	size_t count;

	TRY(pinbuf_get_device_info(&device));
	CHECK(device.user_bytes >= SIZE);
	TRY(pinbuf_extents_of(buf, NULL, 0, &count));
	CHECK(count);
	TRY(pinbuf_pin(pattern, 1));
	TRY(pinbuf_extents(pattern, 1, &extent, 1, &count));
	CHECK(count == 1 && extent.size == 1 && !pinbuf_unpin(pattern, 1));
	pinbuf_unref(buf);
}

TEST(extents_survives_every_failure)
{
	NEED_DEVICE_BACKEND();
	NEED_ROOT();
	sweep(_metadata, extents);
}

TEST_HARNESS_MAIN

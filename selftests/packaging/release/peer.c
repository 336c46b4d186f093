// SPDX-License-Identifier: GPL-2.0
/* One end of a socket on standard input: "send" passes a buffer and a pool, and the other checks. */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include <pinbuf/pinbuf.h>

#define TAG 77

static void check(bool good, const char *what)
{
	if (!good)
		errx(1, "%s: %s", what, pinbuf_last_error());
}

static void send_both(void)
{
	struct pinbuf_region_opts shareable = { .struct_size = sizeof(shareable),
						.flags = PINBUF_REGION_SHAREABLE };
	struct pinbuf_send_opts tagged = { .struct_size = sizeof(tagged), .tag = TAG };
	struct pinbuf *buf = pinbuf_new_region(10000, &shareable);
	struct pinbuf_slots *pool = pinbuf_slots_new(1000, 3, NULL);
	int slot = pinbuf_slots_acquire(pool, 0);
	int64_t ticket;

	check(buf && slot >= 0, "making");
	memcpy(pinbuf_slots_data(pool, slot), "slot", 5);
	ticket = pinbuf_slots_offer(pool, slot);
	memcpy((char *)pinbuf_data(buf) + 5000, &ticket, sizeof(ticket));
	check(!pinbuf_send(0, pinbuf_slice(buf, 5000, sizeof(ticket)), &tagged), "sending");
	check(!pinbuf_slots_send(0, pool), "sending the pool");
	/* The last of these waits until the other end has given the first back. */
	for (int i = 0; i < 3; i++)
		check(pinbuf_slots_acquire(pool, 60000000000) >= 0, "taking every slot");
}

static void receive_both(void)
{
	uint64_t tag = 0;
	struct pinbuf *buf = pinbuf_receive(0, &tag, NULL);
	struct pinbuf_slots *pool = pinbuf_slots_receive(0, NULL);
	int slot;

	check(pool && tag == TAG && pinbuf_size(buf) == sizeof(int64_t), "receiving");
	slot = pinbuf_slots_claim(pool, *(int64_t *)pinbuf_data(buf));
	check(slot >= 0 && !strcmp(pinbuf_slots_data(pool, slot), "slot"), "claiming");
	check(!pinbuf_slots_release(pool, slot), "releasing");
}

int main(int argc, char **argv)
{
	if (!strcmp(argv[argc - 1], "send"))
		send_both();
	else
		receive_both();
	puts(pinbuf_version());
	return 0;
}

// SPDX-License-Identifier: MIT
/* A data loader: workers fill the slots of a pool, and the parent uses each batch where it lies. */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#define WORKERS 3
#define BATCHES 20 /* from each worker */
#define BATCH_SIZE (256 << 10)
#define SLOTS 4

static void load_batches(struct pinbuf_slots *pool, int worker, int tickets)
{
	for (int batch = 0; batch < BATCHES; batch++) {
		int slot = pinbuf_slots_acquire(pool, PINBUF_FOREVER);
		int64_t ticket;

		if (slot < 0)
			errx(1, "%s", pinbuf_last_error());
		memset(pinbuf_slots_data(pool, slot), worker, BATCH_SIZE);
		ticket = pinbuf_slots_offer(pool, slot);
		if (write(tickets, &ticket, sizeof(ticket)) != sizeof(ticket))
			err(1, "write");
	}
	/* Without this, tickets that are still in the pipe could go stale. */
	pinbuf_slots_close(pool);
}

static int use_batches(struct pinbuf_slots *pool, int tickets)
{
	int64_t ticket;
	int whole = 0;

	while (read(tickets, &ticket, sizeof(ticket)) == sizeof(ticket)) {
		int slot = pinbuf_slots_claim(pool, ticket);
		const char *batch;

		/* Its worker was killed, and the slot has come back already. */
		if (slot < 0)
			continue;
		batch = pinbuf_slots_data(pool, slot);
		whole += batch[0] && batch[0] == batch[BATCH_SIZE - 1];
		pinbuf_slots_release(pool, slot);
	}
	return whole;
}

int main(void)
{
	struct pinbuf_slots *pool = pinbuf_slots_new(BATCH_SIZE, SLOTS, NULL);
	int tickets[2], whole;

	if (!pool)
		errx(1, "%s", pinbuf_last_error());
	if (pipe(tickets))
		err(1, "pipe");
	for (int worker = 1; worker <= WORKERS; worker++) {
		pid_t child = fork();

		if (child < 0)
			err(1, "fork");
		if (!child) {
			load_batches(pool, worker, tickets[1]);
			return 0;
		}
	}
	close(tickets[1]);

	whole = use_batches(pool, tickets[0]);
	while (wait(NULL) > 0)
		;
	printf("%d batches came through %d slots of %s memory\n", whole, SLOTS,
	       pinbuf_guarantee_name(pinbuf_guarantee_of(pinbuf_slots_buffer(pool))));
	pinbuf_slots_close(pool);
	return whole != WORKERS * BATCHES;
}

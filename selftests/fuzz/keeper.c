// SPDX-License-Identifier: GPL-2.0
/* A keeper that is sent requests with any bits flipped: each gets sound answers, and nothing leaks. */
#include <string.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "fuzz.h"
#include "pinbuf/keeper/conversation.h"
#include "pinbuf/keeper/table.h"

#define REQUESTS 4

static void send_request(int socket, struct input *input)
{
	struct {
		struct pinbuf_keeper_message message;
		char more[256];
	} packet = { .message = { .magic = PINBUF_KEEPER_MAGIC,
				  .version = PINBUF_KEEPER_VERSION } };
	struct pinbuf_keeper_message *message = &packet.message;
	size_t length = sizeof(*message);

	message->type = take(input, 1) % 9;
	message->flags = take(input, 1) & (PINBUF_KEEP_WRITABLE | PINBUF_KEEP_PRIVATE);
	message->size = take(input, 1);
	/* Long enough, these run on into the next field. */
	memset(message->name, 'a' + (int)take(input, 1) % 2, take(input, 1) * 2 % 300);
	memset(message->tag, 't', take(input, 1) * 2 % 300);
	for (uint64_t flips = take(input, 1) % 4; flips; flips--)
		((uint8_t *)message)[take(input, 2) % length] ^= take(input, 1);
	if (take(input, 1) == 1)
		length = take(input, 2) % sizeof(packet);
	require(send(socket, &packet, length, 0) >= 0);
}

/* What follows the request, whether or not it is wanted: a buffer, rubbish or nothing. */
static void send_sequel(int socket, struct input *input)
{
	struct pinbuf_region_opts region = { sizeof(region), .flags = PINBUF_REGION_SHAREABLE };
	struct pinbuf_send_opts rights = { sizeof(rights), .flags = take(input, 1) % 2 };
	uint64_t choice = take(input, 1);

	if (choice % 4 == 1) {
		require(send(socket, input->data, input->size % 100, 0) >= 0);
	} else if (choice % 4) {
		struct pinbuf *buf = pinbuf_new_region(choice * 64, &region);

		require(buf && !pinbuf_send(socket, buf, &rights));
		pinbuf_unref(buf);
	}
	shutdown(socket, SHUT_WR);
}

static void check_answers(int socket)
{
	struct pinbuf_keeper_message answer;

	/* A shorter packet is the sharing message. */
	while (recv(socket, &answer, sizeof(answer), MSG_DONTWAIT) == sizeof(answer)) {
		require(answer.magic == PINBUF_KEEPER_MAGIC);
		require(answer.type >= PINBUF_KEEPER_ENTRY && answer.type <= PINBUF_KEEPER_END);
		require(!answer.error == !answer.reason[0]);
		require(answer.type != PINBUF_KEEPER_ENTRY ||
			(answer.name[0] && !(answer.flags & PINBUF_KEEP_FILLING)));
		require(memchr(answer.name, 0, sizeof(answer.name)) &&
			memchr(answer.tag, 0, sizeof(answer.tag)));
	}
}

static void withdraw_all(void)
{
	for (;;) {
		struct request root = { 0 };

		table_next(&root);
		if (root.answer.type != PINBUF_KEEPER_ENTRY)
			return;
		table_withdraw(&root);
		require(!root.answer.error);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };
	struct input input = { data, size };

	pinbuf_set_require(PINBUF_PAGEABLE);
	table_open((struct table_rules){ .limit = 6 * (uint64_t)getpagesize(), .stranger = 2 },
		   NULL, 0);
	for (int i = 0; i < REQUESTS && input.size; i++) {
		struct request request = { .peer = { getpid(), take(&input, 1) % 3, 0 } };
		int ends[2];

		require(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
		request.socket = ends[0];
		send_request(ends[1], &input);
		send_sequel(ends[1], &input);
		if (request_read(&request))
			converse(&request);
		else
			answer_send(&request);
		check_answers(ends[1]);
		close(ends[0]);
		close(ends[1]);
	}
	withdraw_all();
	require(!pinbuf_get_stats(NULL, &stats) && !stats.held_bytes);
	return 0;
}

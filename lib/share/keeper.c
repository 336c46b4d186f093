// SPDX-License-Identifier: MIT
/* The client's side of each conversation with the keeper. Documentation/sharing.md has the protocol. */
#include <pthread.h>
#include <string.h>

#include <pinbuf/copy.h>

#include "alloc/alloc.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/sized.h"
#include "buffer/buffer.h"
#include "share/connection.h"
#include "share/descriptor.h"

#define SENT_FLAGS (PINBUF_KEEP_WRITABLE | PINBUF_KEEP_PRIVATE)
#define CALLER_FLAGS                                                                   \
	((uint64_t)(SENT_FLAGS | PINBUF_KEEP_BEST_EFFORT | PINBUF_KEEP_INTERRUPTIBLE | \
		    PINBUF_KEEP_COPY_ON_WRITE))

/* A keeper that is restarted hangs up once. One that does so again and again is given up. */
#define MAX_TRIES 8

/* What lasts from one try to the next. */
struct call {
	struct pinbuf_keep_opts opts;
	struct pinbuf_keeper_message request, answer;
	struct pb_connection connection;
	struct pinbuf *offer; /* what goes to the keeper, once it has been filled */
	struct pinbuf *attached;
	pinbuf_kept_fn visit;
	void *context;
};

static int set_text(char *field, const char *text, const char *what)
{
	size_t length = strlen(text);

	if (length >= PINBUF_KEEP_TEXT_SIZE)
		return pb_fail(ENAMETOOLONG, "the %s has %zu bytes; use at most %d", what, length,
			       PINBUF_KEEP_TEXT_SIZE - 1);
	memcpy(field, text, length + 1);
	return 0;
}

static int prepare(struct call *call, enum pinbuf_keeper_type type, const char *name,
		   const struct pinbuf_keep_opts *opts)
{
	struct pinbuf_keeper_message *request = &call->request;

	*call = (struct call){ .request.magic = PINBUF_KEEPER_MAGIC };
	request->version = PINBUF_KEEPER_VERSION;
	request->type = type;
	if (pb_sized_in(&call->opts, opts, "pinbuf_keep_opts"))
		return pb_errno();
	if (call->opts.flags & ~CALLER_FLAGS)
		return pb_fail(EINVAL, "flags %#jx cannot be asked for; see enum pinbuf_keep_flags",
			       (uintmax_t)(call->opts.flags & ~CALLER_FLAGS));
	/* So that a bad struct fails before the keeper has changed anything. */
	if (call->opts.kept &&
	    pb_sized_out(call->opts.kept, &(struct pinbuf_kept){ 0 }, "pinbuf_kept"))
		return pb_errno();
	if (type == PINBUF_KEEPER_LIST)
		return 0;
	if (!name || !*name)
		return pb_fail(EINVAL, "the name is empty; give 1 to %d bytes",
			       PINBUF_KEEP_TEXT_SIZE - 1);
	request->flags = call->opts.flags & SENT_FLAGS;
	request->hears_wait = true;
	request->size = call->opts.size;
	return set_text(request->name, name, "name") ?:
		       set_text(request->tag, call->opts.tag ?: "", "tag");
}

static int converse(struct call *call, int (*talk)(struct call *call))
{
	int cancel_state, tries = 0, err;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	do {
		err = pb_connect(&call->connection, &call->opts, &call->request) ?: talk(call);
		pb_disconnect(&call->connection);
	} while (call->connection.lost && ++tries < MAX_TRIES);
	pinbuf_unref(call->offer);
	pthread_setcancelstate(cancel_state, NULL);
	if (err < 0)
		errno = -err;
	return err;
}

/* Reads the next answer, and fails if it is a refusal. */
static int hear(struct call *call)
{
	const struct pinbuf_keeper_message *answer = &call->answer;
	int err = pb_connection_read(&call->connection, &call->answer);

	if (err || !answer->error)
		return err;
	return pb_fail((int)answer->error, "the keeper, asked about \"%s\": %s", call->request.name,
		       answer->reason);
}

static int expect(struct call *call, enum pinbuf_keeper_type type)
{
	return call->answer.type == type ? 0 : pb_connection_garbled(&call->connection);
}

static int report(struct call *call)
{
	struct pinbuf_kept kept = pb_kept_of(&call->answer);

	if (expect(call, PINBUF_KEEPER_ENTRY))
		return -EBADMSG;
	return call->opts.kept ? pb_sized_out(call->opts.kept, &kept, "pinbuf_kept") : 0;
}

static void release_region(void *data, size_t size, void *region)
{
	pb_region_destroy(region);
}

/* It only passes through this process, so it is not locked here, and no heap or hook sees it. */
static struct pinbuf *new_offer(const char *name, size_t size)
{
	struct pb_region_style style;
	struct pb_region_request request = { .style = &style, .hook_pins = true };
	struct pb_region *region;
	struct pinbuf *buf;

	if (pb_check_block_size(size, 0))
		return NULL;
	pb_region_style_init(&style, PINBUF_MEMORY_SHARED, PINBUF_REGION_SHAREABLE, 0, name);
	request.size = pb_region_round(&style, pb_max(size, 1));
	region = pb_region_create(&request);
	if (!region)
		return NULL;
	buf = pinbuf_wrap(region->base, size, release_region, region);
	if (!buf)
		pb_region_destroy(region);
	return buf;
}

static int fill(struct call *call)
{
	call->offer = new_offer(call->request.name, call->request.size);
	if (!call->offer)
		return pb_errno();
	return call->opts.fill(call->offer, call->opts.context);
}

static int send_offer(struct call *call)
{
	struct pinbuf_send_opts read_only = { sizeof(read_only), .flags = PINBUF_SHARE_READ_ONLY };
	bool writable = call->request.flags & PINBUF_KEEP_WRITABLE;
	int socket = call->connection.socket;
	int err = -EPERM;

	/* The keeper seals a memfd itself, since it can pin only what it has mapped for writing. */
	if (writable || pb_region_under(call->offer)->backend != PINBUF_BACKEND_DEVICE)
		err = pinbuf_send(socket, call->offer, NULL);
	if (!writable && err == -EPERM)
		err = pinbuf_send(socket, call->offer, &read_only);
	return pb_connection_check(&call->connection, err) ?: hear(call);
}

/* Of a mere part, the descriptor would expose the bytes around it, and the seal would hit them. */
static bool fills_shareable_region(struct pinbuf *buf)
{
	const struct pb_region *region = pb_region_under(buf);

	return region && region->fd >= 0 && pinbuf_data(buf) == region->base &&
	       pinbuf_size(buf) == pinbuf_size(pb_buffer_root(buf)) &&
	       pb_region_round(&region->style, pinbuf_size(buf)) == pb_region_period(region);
}

static int copy_in(struct pinbuf *copy, void *original)
{
	return pinbuf_copy(copy, original);
}

static int publish(struct call *call)
{
	int err = hear(call) ?: expect(call, PINBUF_KEEPER_SEND);

	if (!err && !call->offer)
		err = fill(call);
	return err ?: send_offer(call) ?: report(call);
}

int pinbuf_publish(const char *name, struct pinbuf *buf, const struct pinbuf_keep_opts *opts)
{
	struct call call;
	int err = prepare(&call, PINBUF_KEEPER_PUBLISH, name, opts);

	if (err)
		return err;
	if (!buf)
		return pb_fail(EINVAL,
			       "the buffer to publish is NULL; check the call that made it");
	call.request.size = pinbuf_size(buf);
	call.opts.fill = copy_in;
	call.opts.context = buf;
	if (fills_shareable_region(buf))
		call.offer = pinbuf_ref(buf);
	return converse(&call, publish);
}

static int take_turn(struct call *call)
{
	int err = call->offer ? 0 : fill(call);

	/* Without an offer, the error is the library's own and has its text. */
	if (err && call->offer)
		return pb_fail(
			err < 0 && err >= -PB_MAX_ERRNO ? -err : ECANCELED,
			"the function that was to fill \"%s\" failed: %m; mend that, and try again",
			call->request.name);
	return err ?: send_offer(call);
}

static int attach(struct call *call)
{
	struct pinbuf_receive_opts opts = { sizeof(opts), .heap = call->opts.heap };
	struct pinbuf_settings settings;
	int err = pb_settings(&settings) ?: hear(call);

	if (!err && call->opts.fill && call->answer.type == PINBUF_KEEPER_SEND)
		err = take_turn(call);
	err = err ?: report(call) ?: pb_connection_wait(&call->connection);
	if (err)
		return err;
	if ((call->opts.flags & PINBUF_KEEP_BEST_EFFORT) ||
	    call->answer.guarantee >= settings.require)
		opts.flags = PINBUF_RECEIVE_BEST_EFFORT;
	if (call->opts.flags & PINBUF_KEEP_COPY_ON_WRITE)
		opts.flags |= PINBUF_RECEIVE_COPY_ON_WRITE;
	call->attached = pinbuf_receive(call->connection.socket, NULL, &opts);
	return call->attached ? 0 : pb_connection_check(&call->connection, pb_errno());
}

struct pinbuf *pinbuf_attach(const char *name, const struct pinbuf_keep_opts *opts)
{
	struct call call;

	if (prepare(&call, PINBUF_KEEPER_ATTACH, name, opts))
		return NULL;
	if (call.opts.fill)
		call.request.type = call.opts.tag ? PINBUF_KEEPER_FILL_TAGGED : PINBUF_KEEPER_FILL;
	else if (call.opts.tag)
		call.request.type = PINBUF_KEEPER_ATTACH_TAGGED;
	return converse(&call, attach) ? NULL : call.attached;
}

static int withdraw(struct call *call)
{
	return hear(call) ?: expect(call, PINBUF_KEEPER_END);
}

int pinbuf_withdraw(const char *name, const struct pinbuf_keep_opts *opts)
{
	struct call call;

	return prepare(&call, PINBUF_KEEPER_WITHDRAW, name, opts) ?: converse(&call, withdraw);
}

static int list(struct call *call)
{
	for (;;) {
		struct pinbuf_kept kept;
		int err = hear(call);

		if (err || call->answer.type != PINBUF_KEEPER_ENTRY)
			return err ?: expect(call, PINBUF_KEEPER_END);
		kept = pb_kept_of(&call->answer);
		/* Another try goes on from here. */
		memcpy(call->request.name, kept.name, sizeof(kept.name));
		err = call->visit(&kept, call->context);
		if (err)
			return err;
	}
}

int pinbuf_list_kept(pinbuf_kept_fn visit, void *context, const struct pinbuf_keep_opts *opts)
{
	struct call call;
	int err = prepare(&call, PINBUF_KEEPER_LIST, NULL, opts);

	if (err)
		return err;
	if (!visit)
		return pb_fail(EINVAL, "the function to call for each name is NULL; pass one");
	call.visit = visit;
	call.context = context;
	return converse(&call, list);
}

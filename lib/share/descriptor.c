// SPDX-License-Identifier: MIT
/* From a buffer to a descriptor and back. */
#include "share/descriptor.h"
#include "alloc/alloc.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/sized.h"
#include "buffer/buffer.h"
#include "share/view.h"

/* A mapping that is there already must agree in these. */
#define MAPPING_FLAGS (PINBUF_REGION_NO_INHERIT | PINBUF_REGION_RING)
#define REGION_FLAGS ((uint64_t)(MAPPING_FLAGS | PINBUF_REGION_SHAREABLE))
#define RECEIVE_FLAGS (REGION_FLAGS | PINBUF_RECEIVE_BEST_EFFORT | PINBUF_RECEIVE_COPY_ON_WRITE)

struct pb_region *pb_region_under(const struct pinbuf *buf)
{
	struct pb_region *region;
	unsigned int ticket;

	/* An empty slice may lie just past the last byte of a region. */
	while (!pinbuf_size(buf) && buf->parent)
		buf = buf->parent;
	ticket = pb_grace_enter();
	region = pb_region_find(pb_acquire(&buf->data));
	pb_grace_leave(ticket);
	return region;
}

static bool is_shareable(const struct pinbuf *buf)
{
	const struct pb_region *region = pb_region_under(buf);

	/* Wrapped memory may start in a region and run on past it. */
	return region && region->fd >= 0 &&
	       pinbuf_size(buf) <=
		       (size_t)(region->base + region->size - (char *)pb_acquire(&buf->data));
}

static int refuse_to_share(struct pinbuf *buf)
{
	const struct pb_region *region = pb_region_under(buf);
	const char *fault = "is not shareable";

	if (pinbuf_kind_of(pb_buffer_root(buf)) == PINBUF_KIND_HEAP)
		fault = "is a heap block, and its descriptor would expose the blocks around it";
	else if (region && region->fd < 0 && pb_load(&region->identity))
		return pb_fail(
			EINVAL,
			"the buffer kept no descriptor; receive it with PINBUF_REGION_SHAREABLE to send it on");
	return pb_fail(
		EINVAL,
		"the buffer %s; make one with pinbuf_new_region() and PINBUF_REGION_SHAREABLE",
		fault);
}

int pinbuf_share_fd(struct pinbuf *buf, uint64_t flags, uint64_t *offset)
{
	struct pb_region *region;
	int fd;

	if (!buf)
		return pb_fail(EINVAL, "the buffer to share is NULL; check the call that made it");
	if (flags & ~(uint64_t)PINBUF_SHARE_READ_ONLY)
		return pb_fail(EINVAL, "flags %#jx are unknown; use enum pinbuf_share_flags",
			       (uintmax_t)(flags & ~(uint64_t)PINBUF_SHARE_READ_ONLY));
	if (!is_shareable(buf))
		return refuse_to_share(buf);

	region = pb_region_under(buf);
	fd = pb_region_share(region, (flags & PINBUF_SHARE_READ_ONLY) ||
					     (region->style.flags & PINBUF_REGION_READ_ONLY));
	if (fd >= 0 && offset)
		*offset = (uint64_t)((char *)pb_acquire(&buf->data) - region->base);
	return fd;
}

int pb_receive_opts_in(struct pinbuf_receive_opts *ours, const struct pinbuf_receive_opts *opts)
{
	int err = pb_sized_in(ours, opts, "pinbuf_receive_opts");

	if (err)
		return err;
	if (ours->flags & ~RECEIVE_FLAGS)
		return pb_fail(
			EINVAL,
			"flags %#jx do not apply to a received region; use those of struct pinbuf_receive_opts",
			(uintmax_t)(ours->flags & ~RECEIVE_FLAGS));
	if ((ours->flags & PINBUF_RECEIVE_COPY_ON_WRITE) &&
	    (ours->flags & (PINBUF_REGION_SHAREABLE | PINBUF_REGION_RING)))
		return pb_fail(
			EINVAL,
			"a copy-on-write view cannot be sent on, or be a ring; drop one flag");
	if (!ours->heap)
		ours->heap = pinbuf_default_heap(PINBUF_MEMORY_SHARED);
	if (!ours->max_size || ours->max_size > PB_MAX_BLOCK)
		ours->max_size = PB_MAX_BLOCK;
	return 0;
}

struct wanted {
	const struct pb_import *import;
	const struct pinbuf_receive_opts *opts;
	enum pinbuf_guarantee least;
	char *base; /* of the region that was found */
};

static bool will_do(const struct pb_region *region, const struct wanted *wanted)
{
	const struct pb_span *span = pb_acquire(&region->user);
	uint64_t flags = wanted->opts->flags & REGION_FLAGS;

	return pb_region_matches(region, wanted->import) && !region->absent && span &&
	       span->heap == wanted->opts->heap && pb_region_guarantee(region) >= wanted->least &&
	       !((region->style.flags ^ flags) & MAPPING_FLAGS) && !(flags & ~region->style.flags);
}

static int note_mapping(struct pb_backing *backing, void *context)
{
	const struct pb_region *region = container_of(backing, struct pb_region, backing);
	struct wanted *wanted = context;

	if (backing->type != PB_BACKING_REGION || !will_do(region, wanted))
		return 0;
	wanted->base = region->base;
	return 1;
}

/* A new reference to the buffer of a region that will do, if it has @size bytes; else NULL. */
static struct pinbuf *find_mapped(struct wanted *wanted, uint64_t size)
{
	struct pinbuf *buf;

	if (!pb_backings_visit(0, UINTPTR_MAX, note_mapping, wanted))
		return NULL;
	buf = pinbuf_owner(wanted->base);
	/* Until now nothing held the region, and another may have taken its place. */
	if (buf && pinbuf_kind_of(buf) == PINBUF_KIND_REGION && pinbuf_size(buf) >= size &&
	    will_do(pb_region_under(buf), wanted))
		return buf;
	pinbuf_unref(buf);
	return NULL;
}

static struct pinbuf *map_afresh(const struct wanted *wanted)
{
	const struct pb_import *import = wanted->import;
	struct pinbuf_heap *heap = wanted->opts->heap;
	bool hook_pins = heap->pinning_hooks;
	bool best_effort = wanted->opts->flags & PINBUF_RECEIVE_BEST_EFFORT;
	struct pb_region *region = pb_region_import(import, wanted->opts->flags & REGION_FLAGS,
						    hook_pins || best_effort);
	struct pb_span *span;

	if (!region)
		return NULL;
	span = pb_request_span(heap, &(struct pb_span_order){ .request.size = region->size,
							      .region = region });
	if (!span)
		return NULL;
	/* As when a hook lets go of it: what none has pinned is locked if it can be. */
	pb_lock(&span->pin_lock);
	if ((hook_pins || best_effort) && !span->pinning_hooks)
		pb_region_set_hook_pinned(region, false);
	pb_unlock(&span->pin_lock);
	if (pb_region_guarantee(region) < wanted->least) {
		pb_span_release(span);
		return pb_fail_null(
			ENOMEM,
			"no hook has pinned the region; \"pinbuf doctor\" shows the remedy");
	}
	return pb_buffer_of_span(span, region->size);
}

struct pinbuf *pb_buffer_import(const struct pb_import *import, uint64_t offset, uint64_t size,
				const struct pinbuf_receive_opts *opts)
{
	struct wanted wanted = { .import = import, .opts = opts };
	uint64_t mapped = import->size * pb_mapping_count(opts->flags);
	struct pinbuf_settings settings;
	struct pinbuf *whole, *part;

	if (import->size > opts->max_size)
		return pb_fail_null(
			EFBIG,
			"a region of %ju bytes exceeds max_size, %ju; have less sent, or raise it",
			(uintmax_t)import->size, (uintmax_t)opts->max_size);
	if (offset > mapped || size > mapped - offset)
		return pb_fail_null(
			ERANGE,
			"%ju bytes at offset %ju do not fit a region of %ju; check the sender, and receive a ring with PINBUF_REGION_RING",
			(uintmax_t)size, (uintmax_t)offset, (uintmax_t)mapped);
	if (opts->flags & PINBUF_RECEIVE_COPY_ON_WRITE)
		return pb_private_view(import, (size_t)offset, (size_t)size,
				       !(opts->flags & PINBUF_REGION_NO_INHERIT));
	if (pb_settings(&settings) || pb_register_if_asked(opts->heap))
		return NULL;
	wanted.least =
		opts->flags & PINBUF_RECEIVE_BEST_EFFORT ? PINBUF_PAGEABLE : settings.require;

	whole = find_mapped(&wanted, offset + size);
	if (!whole)
		whole = map_afresh(&wanted);
	if (!whole)
		return NULL;
	part = pinbuf_slice(whole, (size_t)offset, (size_t)size);
	pinbuf_unref(whole);
	return part;
}

struct pinbuf *pinbuf_from_fd(int fd, uint64_t offset, size_t size,
			      const struct pinbuf_receive_opts *opts)
{
	struct pinbuf_receive_opts ours;
	struct pb_import import;

	if (pb_receive_opts_in(&ours, opts) || pb_import_inspect(&import, fd))
		return NULL;
	return pb_buffer_import(&import, offset, size, &ours);
}

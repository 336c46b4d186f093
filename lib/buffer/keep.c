// SPDX-License-Identifier: MIT
/* Buffers and blocks that the caller ties to a fence. */
#include <stdlib.h>

#include <pinbuf/buffer.h>

#include "base/error.h"
#include "base/fence.h"
#include "registry/hold.h"

struct kept {
	struct pb_fence_callback callback;
	struct pinbuf *buf;
	struct pb_hold *hold;
};

static void let_go(struct pb_fence_callback *callback, int status)
{
	struct kept *kept = container_of(callback, struct kept, callback);

	pinbuf_unref(kept->buf);
	pb_hold_put(kept->hold);
	free(kept);
}

static struct kept *new_kept(const struct pinbuf_fence *fence)
{
	struct kept *kept;

	if (!fence)
		return pb_fail_null(EINVAL,
				    "the fence is NULL; check the call that should have made it");
	kept = pb_zalloc(sizeof(*kept));
	if (kept)
		kept->callback.run = let_go;
	return kept;
}

int pinbuf_fence_keep(struct pinbuf_fence *fence, struct pinbuf *buf)
{
	struct kept *kept;

	if (!buf)
		return pb_fail(EINVAL,
			       "the buffer is NULL; check the call that should have made it");
	kept = new_kept(fence);
	if (!kept)
		return pb_errno();
	kept->buf = pinbuf_ref(buf);
	pb_fence_on_signal(fence, &kept->callback);
	return 0;
}

int pinbuf_fence_keep_block(struct pinbuf_fence *fence, const void *ptr)
{
	struct kept *kept = new_kept(fence);
	size_t size;
	void *base;
	int err;

	if (!kept)
		return pb_errno();
	err = pb_hold_take(ptr, &kept->hold, &base, &size);
	if (!err && !kept->hold)
		err = pb_fail(
			ENOENT,
			"%p is in no live block of pinbuf's; wrap other memory, and keep the buffer",
			ptr);
	if (err) {
		free(kept);
		return err;
	}
	pb_fence_on_signal(fence, &kept->callback);
	return 0;
}

// SPDX-License-Identifier: MIT
/* Buffers around the caller's memory. */
#include <stdlib.h>

#include "base/error.h"
#include "buffer/buffer.h"
#include "registry/block.h"

struct wrapper {
	struct pinbuf buf;
	void *data;
	pinbuf_release_fn release;
	void *context;
};

static void destroy(struct pinbuf *buf)
{
	struct wrapper *wrapper = container_of(buf, struct wrapper, buf);

	if (wrapper->release)
		wrapper->release(wrapper->data, pinbuf_size(buf), wrapper->context);
	free(wrapper);
}

static const struct pb_buffer_ops ops = { .kind = PINBUF_KIND_WRAPPED, .destroy = destroy };

struct pinbuf *pinbuf_wrap(void *data, size_t size, pinbuf_release_fn release, void *context)
{
	struct wrapper *wrapper;
	uintptr_t end;

	if ((!data && size) || pb_add_overflows((uintptr_t)data, pb_max(size, 1), &end) ||
	    pb_word_size(pb_live_word(size, 1)) != size)
		return pb_fail_null(EINVAL, "%zu bytes at %p are no range to wrap; check both",
				    size, data);
	wrapper = pb_zalloc(sizeof(*wrapper));
	if (!wrapper)
		return NULL;
	/* An empty buffer still has an address, as NULL from pinbuf_data() means failure. */
	pb_buffer_init(&wrapper->buf, &ops, data ? data : wrapper, size);
	wrapper->data = data;
	wrapper->release = release;
	wrapper->context = context;

	if (data && pb_buffer_register(&wrapper->buf, data, size)) {
		free(wrapper);
		return NULL;
	}
	return &wrapper->buf;
}

// SPDX-License-Identifier: MIT
/* What can leave a span weaker than is required: a new requirement, or the end of a hook. */
#include "alloc/front/front.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/sized.h"

int pinbuf_set_require(enum pinbuf_guarantee least)
{
	int err = pb_choose_require(least);

	if (!err)
		pb_retire_weaker();
	return err;
}

static int forbid_in_callback(void)
{
	if (pb_in_hook_of(NULL))
		return pb_fail(EDEADLK,
			       "a hook cannot add or remove hooks; do it after the callback");
	return 0;
}

struct pinbuf_hook *pinbuf_hook_add(struct pinbuf_heap *heap, const struct pinbuf_hook_ops *ops)
{
	struct pb_error error = { 0 };
	struct pinbuf_hook_ops ours;
	struct pinbuf_hook *hook;

	if (pb_sized_in(&ours, ops, "pinbuf_hook_ops") || forbid_in_callback())
		return NULL;
	if (!heap || !ours.attach ||
	    (ours.flags & ~(uint64_t)(PINBUF_HOOK_PINS |
				      (heap->id == PB_PRIVATE_HEAP ? PINBUF_HOOK_IN_PLACE : 0))))
		return pb_fail_null(
			EINVAL,
			"the heap or attach is NULL, or a flag is unknown or not for this heap; see <pinbuf/hook.h>");
	hook = pb_hook_add(heap, &ours);
	if (hook) {
		pb_settle(heap);
		return hook;
	}
	pb_error_save(&error);
	pb_retire_weaker();
	pb_error_restore(&error);
	return NULL;
}

int pinbuf_hook_remove(struct pinbuf_hook *hook)
{
	if (!hook || forbid_in_callback())
		return hook ? -EDEADLK : 0;
	pb_hook_remove(hook);
	pb_retire_weaker();
	return 0;
}

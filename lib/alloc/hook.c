// SPDX-License-Identifier: MIT
/* Registration hooks. A binding says that one hook has one span; callbacks hold no lock. */
#include <stdlib.h>

#include <pinbuf/hook.h>

#include "alloc/hook.h"
#include "alloc/span.h"
#include "alloc/thread.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/sized.h"

struct pinbuf_hook {
	struct pinbuf_hook_ops ops;
	struct pinbuf_heap *heap;
	/* Under the allocator lock. */
	struct pb_list link;
	size_t users; /* bindings, and callbacks under way */
	bool active; /* new spans get it */
};

struct pb_binding {
	_Atomic(struct pb_binding *) next;
	struct pinbuf_hook *hook;
	uint64_t cookie;
	struct pb_deferred deferred;
};

struct call {
	const struct pinbuf_heap *heap;
	const struct call *outer;
};

/* The callbacks that this thread is inside, innermost first. */
static pb_thread_local const struct call *calls;

bool pb_in_hook_of(const struct pinbuf_heap *heap)
{
	for (const struct call *call = calls; call; call = call->outer)
		if (call->heap == heap)
			return true;
	return false;
}

int pb_hooks_forbid_growth(const struct pinbuf_heap *heap)
{
	if (pb_in_hook_of(heap))
		return pb_fail(
			EDEADLK,
			"a hook cannot make its own heap grow; allocate from another heap, or with malloc()");
	return 0;
}

static bool pins(const struct pinbuf_hook *hook)
{
	return hook->ops.flags & PINBUF_HOOK_PINS;
}

bool pb_hooks_pin(struct pinbuf_heap *heap)
{
	struct pinbuf_hook *hook;
	bool any = false;

	pb_alloc_lock();
	pb_list_for_each(hook, &heap->hooks, link)
		any |= hook->active && pins(hook);
	pb_alloc_unlock();
	return any;
}

static struct pb_binding *binding_of(struct pb_span *span, const struct pinbuf_hook *hook)
{
	struct pb_binding *binding = pb_acquire(&span->bindings);

	while (binding && binding->hook != hook)
		binding = pb_acquire(&binding->next);
	return binding;
}

static bool is_hook_pinned(struct pb_span *span)
{
	for (struct pb_binding *at = pb_load(&span->bindings); at; at = pb_load(&at->next))
		if (pins(at->hook))
			return true;
	return false;
}

static int call_attach(struct pinbuf_hook *hook, struct pb_span *span, uint64_t *cookie)
{
	struct call call = { hook->heap, calls };
	struct pinbuf_region_info region;
	int err;

	pb_region_describe(span->region, &region);
	calls = &call;
	err = hook->ops.attach(hook->ops.context, &region, cookie);
	calls = call.outer;
	if (!err)
		return 0;
	return pb_fail(
		err < 0 && err >= -PB_MAX_ERRNO ? -err : EIO,
		"a hook refused a region of %zu bytes: %m; check the limits of what it registers with",
		region.size);
}

/* Needs the allocator lock, and drops it for the callback. */
static int attach(struct pinbuf_hook *hook, struct pb_span *span)
{
	struct pb_binding *binding = pb_zalloc(sizeof(*binding));
	int err;

	if (!binding)
		return -ENOMEM;
	hook->users++;
	pb_alloc_unlock();
	err = call_attach(hook, span, &binding->cookie);
	pb_alloc_lock();
	if (err) {
		hook->users--;
		free(binding);
		return err;
	}

	binding->hook = hook;
	pb_store(&binding->next, pb_load(&span->bindings));
	pb_publish(&span->bindings, binding);
	if (pins(hook))
		pb_region_set_hook_pinned(span->region, true);
	return 0;
}

static void reclaim(struct pb_deferred *deferred)
{
	free(container_of(deferred, struct pb_binding, deferred));
}

/* Needs the allocator lock, and drops it for the callback. If the span @stays, it may be locked. */
static void detach(struct pb_binding *binding, struct pb_span *span, bool stays)
{
	_Atomic(struct pb_binding *) *link = &span->bindings;
	struct pinbuf_hook *hook = binding->hook;
	struct call call = { hook->heap, calls };
	struct pinbuf_region_info region;

	while (pb_load(link) != binding)
		link = &pb_load(link)->next;
	pb_publish(link, pb_load(&binding->next));
	if (stays && pins(hook) && !is_hook_pinned(span))
		pb_region_set_hook_pinned(span->region, false);
	pb_alloc_unlock();

	if (hook->ops.detach) {
		pb_region_describe(span->region, &region);
		calls = &call;
		hook->ops.detach(hook->ops.context, &region, binding->cookie);
		calls = call.outer;
	}
	pb_grace_defer(&binding->deferred, reclaim);
	pb_alloc_lock();
	hook->users--;
}

static struct pinbuf_hook *first_missing(struct pb_span *span)
{
	struct pinbuf_hook *hook;

	pb_list_for_each(hook, &span->heap->hooks, link)
		if (hook->active && !binding_of(span, hook))
			return hook;
	return NULL;
}

int pb_hooks_attach_and_lock(struct pb_span *span, bool needs_pin)
{
	int err = 0;

	pb_alloc_lock();
	for (struct pinbuf_hook *hook = first_missing(span); hook && !err;
	     hook = first_missing(span))
		err = attach(hook, span);
	if (!err && needs_pin && !is_hook_pinned(span))
		err = pb_fail_quickly(EAGAIN,
				      "the hook that was to pin a region is gone; try again");
	if (err)
		pb_alloc_unlock();
	return err;
}

void pb_hooks_detach(struct pb_span *span)
{
	pb_alloc_lock();
	while (pb_load(&span->bindings))
		detach(pb_load(&span->bindings), span, false);
	pb_alloc_unlock();
}

/* Attaches @hook to each listed span that lacks it, or detaches it if it is no longer active. */
static int replay(struct pinbuf_hook *hook)
{
	struct pb_span *span;
	int err = 0;

	pb_list_for_each(span, &hook->heap->spans, link) {
		struct pb_binding *binding = binding_of(span, hook);

		span->visitors++;
		if (hook->active && !binding && !span->region->absent)
			err = attach(hook, span);
		else if (!hook->active && binding)
			detach(binding, span, true);
		span->visitors--;
		if (err)
			break;
	}
	return err;
}

static int forbid_in_callback(void)
{
	if (calls)
		return pb_fail(EDEADLK,
			       "a hook cannot add or remove hooks; do it after the callback");
	return 0;
}

static void remove_hook(struct pinbuf_hook *hook)
{
	struct pinbuf_heap *heap = hook->heap;
	struct pinbuf_settings settings;
	unsigned int rounds = 0;

	pb_alloc_lock();
	hook->active = false;
	heap->hooks_removed++;
	/* Spans that other threads are making or freeing are not listed: wait for those. */
	for (replay(hook); hook->users; replay(hook)) {
		pb_alloc_unlock();
		pb_back_off(&rounds);
		pb_alloc_lock();
	}
	pb_list_del(&hook->link);
	pb_alloc_unlock();

	if (pins(hook) && !pb_settings(&settings))
		pb_retire_weaker(settings.require);
	free(hook);
	pb_settle(heap);
}

struct pinbuf_hook *pinbuf_hook_add(struct pinbuf_heap *heap, const struct pinbuf_hook_ops *ops)
{
	struct pb_error error = { 0 };
	struct pinbuf_hook_ops ours;
	struct pinbuf_hook *hook;

	if (pb_sized_in(&ours, ops, "pinbuf_hook_ops") || forbid_in_callback())
		return NULL;
	if (!heap || !ours.attach || (ours.flags & ~(uint64_t)PINBUF_HOOK_PINS))
		return pb_fail_null(
			EINVAL,
			"the heap or attach is NULL, or a flag is unknown; see struct pinbuf_hook_ops");
	hook = pb_zalloc(sizeof(*hook));
	if (!hook)
		return NULL;
	hook->ops = ours;
	hook->heap = heap;
	hook->active = true;

	pb_alloc_lock();
	pb_list_add_tail(&hook->link, &heap->hooks);
	if (!replay(hook)) {
		pb_alloc_unlock();
		pb_settle(heap);
		return hook;
	}
	pb_error_save(&error);
	pb_alloc_unlock();

	remove_hook(hook);
	pb_error_restore(&error);
	return NULL;
}

int pinbuf_hook_remove(struct pinbuf_hook *hook)
{
	int err = hook ? forbid_in_callback() : 0;

	if (hook && !err)
		remove_hook(hook);
	return err;
}

int pinbuf_hook_cookie(const struct pinbuf_hook *hook, const void *ptr, uint64_t *cookie,
		       size_t *offset)
{
	unsigned int ticket = pb_grace_enter();
	struct pb_area *area = pb_area_at(ptr);
	struct pb_region *region = area ? area->region : pb_region_find(ptr);
	struct pb_span *span = region ? pb_acquire(&region->user) : NULL;
	struct pb_binding *binding = span ? binding_of(span, hook) : NULL;

	if (binding && cookie)
		*cookie = binding->cookie;
	if (binding && offset)
		*offset = (size_t)((const char *)ptr - span->base);
	pb_grace_leave(ticket);

	if (!binding)
		return pb_fail_quickly(
			ENOENT,
			"the hook has no region at this address; pass memory from its heap");
	return 0;
}

void pb_hooks_drop_in_child(struct pinbuf_heap *heap)
{
	struct pinbuf_hook *hook;
	struct pb_span *span;

	pb_list_for_each(span, &heap->spans, link) {
		struct pb_binding *binding = atomic_exchange(&span->bindings, NULL);

		while (binding) {
			struct pb_binding *next = pb_load(&binding->next);

			free(binding);
			binding = next;
		}
		span->visitors = 0;
	}
	/* The handles stay valid, for a child that removes what its parent added. */
	pb_list_for_each(hook, &heap->hooks, link) {
		hook->active = false;
		hook->users = 0;
	}
}

void pb_hooks_free(struct pinbuf_heap *heap)
{
	struct pinbuf_hook *hook;

	pb_list_for_each_safe(hook, &heap->hooks, link)
		free(hook);
	pb_list_init(&heap->hooks);
}

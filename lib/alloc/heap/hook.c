// SPDX-License-Identifier: MIT
/* Registration hooks. A binding says that one hook has one span; callbacks hold no lock. */
#include <stdlib.h>

#include "alloc/heap/span.h"
#include "base/error.h"
#include "region/gpu/gpu.h"

struct pb_binding {
	_Atomic(struct pb_binding *) next; /* of its span */
	_Atomic(struct pb_binding *) *from; /* what points to it there */
	struct pb_list link; /* of its hook */
	struct pinbuf_hook *hook;
	struct pb_span *span;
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
		if (!heap || call->heap == heap)
			return true;
	return false;
}

static void set_active(struct pinbuf_hook *hook, bool active)
{
	if (hook->ops.flags & PINBUF_HOOK_PINS)
		hook->heap->pinning_hooks += active - hook->active;
	hook->active = active;
	hook->heap->refusal.count = 0;
}

/* Outside the allocator lock, since a region that loses its last pin tries mlock(). */
static void count_pin(const struct pb_binding *binding, int change)
{
	struct pb_span *span = binding->span;

	if (span->in_place || !pb_hook_has_pinned(&binding->hook->ops, binding->cookie))
		return;
	pb_lock(&span->pin_lock);
	span->pinning_hooks += change;
	pb_region_set_hook_pinned(span->region, span->pinning_hooks);
	pb_unlock(&span->pin_lock);
}

/* Drops the allocator lock. Neither the hook nor the span goes until end_call(). */
static void begin_call(struct call *call, const struct pb_binding *binding)
{
	binding->hook->calls++;
	binding->span->visitors++;
	pb_alloc_unlock();
	*call = (struct call){ binding->hook->heap, calls };
	calls = call;
}

static void end_call(const struct call *call, const struct pb_binding *binding)
{
	calls = call->outer;
	pb_alloc_lock();
	binding->hook->calls--;
	binding->span->visitors--;
	pb_alloc_wake();
}

static const char *remedy_for(int code, const struct pinbuf_region_info *region)
{
	switch (code) {
	case ENOMEM:
		return "free some memory, or raise \"ulimit -l\" or the limit of what it registers with";
	case ENOSPC:
	case ENOBUFS:
	case EMFILE:
	case EOVERFLOW:
		return "give it room for more regions, or reserve the heap's memory as one";
	case EINVAL:
	case E2BIG:
		return "check its arguments, that its table has room, and whether it needs a smaller max_region";
	case EEXIST:
		return "let it register each region once, and a single issuer's ring on that thread alone";
	case EFAULT:
	case EOPNOTSUPP:
		if (region->flags & PINBUF_REGION_READ_ONLY)
			return "register it read-only, as RDMA can from Linux 6.2 on, or use a copy";
		return "give it a heap of another kind of memory, private or shared";
	case EPERM:
	case EACCES:
		return "give the process the right to register memory";
	case EAGAIN:
	case EBUSY:
	case EINTR:
		return "try again";
	default:
		return "look for the cause in its attach function";
	}
}

static int attach(struct pinbuf_hook *hook, struct pb_span *span)
{
	struct pb_binding *binding = pb_zalloc(sizeof(*binding)), *next;
	struct pinbuf_region_info region;
	struct call call;
	int err;

	if (!binding)
		return -ENOMEM;
	binding->hook = hook;
	binding->span = span;
	begin_call(&call, binding);
	pb_region_describe(span->region, &region);
	err = hook->ops.attach(hook->ops.context, &region, &binding->cookie);
	if (!err)
		count_pin(binding, 1);
	end_call(&call, binding);
	if (err) {
		free(binding);
		if (pb_is_gpu_hook(&hook->ops))
			return pb_fail(-err, "%s", pinbuf_last_error());
		err = err < 0 && err >= -PB_MAX_ERRNO ? -err : EIO;
		return pb_fail(err, "a hook refused a region of %zu bytes: %m; %s", region.size,
			       remedy_for(err, &region));
	}

	next = pb_load(&span->bindings);
	if (next)
		next->from = &binding->next;
	pb_store(&binding->next, next);
	binding->from = &span->bindings;
	pb_publish(&span->bindings, binding);
	pb_list_add_tail(&binding->link, &hook->bindings);
	return 0;
}

static void reclaim(struct pb_deferred *deferred)
{
	free(container_of(deferred, struct pb_binding, deferred));
}

static void unbind(struct pb_binding *binding)
{
	struct pb_binding *next = pb_load(&binding->next);

	if (next)
		next->from = binding->from;
	pb_publish(binding->from, next);
	pb_list_del(&binding->link);
}

/* If the span @stays, it may have to be locked in place of the hook's pin. */
static void detach(struct pb_binding *binding, bool stays)
{
	const struct pinbuf_hook *hook = binding->hook;
	struct pinbuf_region_info region;
	struct pb_binding copy = *binding;
	struct call call;

	unbind(binding);
	begin_call(&call, &copy);
	if (stays)
		count_pin(&copy, -1);
	pb_region_describe(copy.span->region, &region);
	if (hook->ops.detach)
		hook->ops.detach(hook->ops.context, &region, copy.cookie);
	pb_grace_defer(&binding->deferred, reclaim);
	end_call(&call, &copy);
}

static bool wants(const struct pinbuf_hook *hook, const struct pb_span *span)
{
	return hook->active && !span->unpinned && !span->region->absent && !span->has_holes &&
	       (!span->in_place || (hook->ops.flags & PINBUF_HOOK_IN_PLACE));
}

int pb_hooks_attach(struct pb_span *span)
{
	struct pinbuf_hook *hook;

	pb_list_for_each(hook, &span->heap->hooks, link) {
		int err = wants(hook, span) ? attach(hook, span) : 0;

		if (err)
			return err;
	}
	span->hooks_seen = span->heap->hooks_added;
	return 0;
}

void pb_hooks_detach(struct pb_span *span)
{
	/* A hook that is being added or removed may be at work on it. */
	while (pb_load(&span->bindings) || span->visitors)
		if (pb_load(&span->bindings))
			detach(pb_load(&span->bindings), false);
		else
			pb_alloc_wait(PB_FOREVER);
}

void pb_hook_remove(struct pinbuf_hook *hook)
{
	pb_alloc_lock();
	set_active(hook, false);
	while (hook->calls || !pb_list_empty(&hook->bindings)) {
		if (pb_list_empty(&hook->bindings))
			pb_alloc_wait(PB_FOREVER);
		else
			detach(container_of(hook->bindings.next, struct pb_binding, link), true);
	}
	pb_list_del(&hook->link);
	pb_alloc_unlock();
	free(hook);
}

static bool has_hook(struct pinbuf_heap *heap, const struct pinbuf_hook_ops *ops)
{
	struct pinbuf_hook *hook;

	pb_list_for_each(hook, &heap->hooks, link)
		if (hook->active && hook->ops.context == ops->context)
			return true;
	return false;
}

bool pb_has_foreign_hook(struct pinbuf_heap *heap)
{
	struct pinbuf_hook *hook;
	bool any = false;

	pb_alloc_lock();
	pb_list_for_each(hook, &heap->hooks, link)
		any |= hook->active && !pb_is_gpu_hook(&hook->ops);
	pb_alloc_unlock();
	return any;
}

struct pinbuf_hook *pb_hook_add(struct pinbuf_heap *heap, const struct pinbuf_hook_ops *ops)
{
	struct pinbuf_hook *hook = pb_zalloc(sizeof(*hook));
	struct pb_error error = { 0 };
	struct pb_span *span;
	uint64_t number;

	if (!hook)
		return NULL;
	hook->ops = *ops;
	hook->heap = heap;
	pb_list_init(&hook->bindings);

	pb_alloc_lock();
	/* A second would find every region registered, and have none once the first had gone. */
	if (pb_is_gpu_hook(ops) && has_hook(heap, ops)) {
		pb_alloc_unlock();
		free(hook);
		return pb_fail_null(EEXIST, "the heap has this GPU driver's hook already; go on");
	}
	set_active(hook, true);
	pb_list_add_tail(&hook->link, &heap->hooks);
	number = ++heap->hooks_added;
	pb_list_for_each(span, &heap->spans, link) {
		if (span->hooks_seen < number && wants(hook, span) && attach(hook, span)) {
			pb_error_save(&error);
			break;
		}
	}
	pb_alloc_unlock();
	if (!error.code)
		return hook;
	pb_hook_remove(hook);
	pb_error_restore(&error);
	return NULL;
}

/* Threads may race here: none waits for another, and the losers get EEXIST. */
int pb_register_if_asked(struct pinbuf_heap *heap)
{
	struct pinbuf_hook_ops ops = { 0 };

	if (heap->id >= PB_DEFAULT_HEAPS || heap->registered)
		return 0;
	if (pb_gpu_asked_ops(heap->id == PB_PRIVATE_HEAP, &ops) ||
	    (ops.attach && !pb_hook_add(heap, &ops) && errno != EEXIST))
		return pb_errno();
	heap->registered = true;
	return 0;
}

bool pb_hook_cookie(const struct pinbuf_hook *hook, struct pb_span *span, uint64_t *cookie)
{
	struct pb_binding *binding = pb_acquire(&span->bindings);

	while (binding && binding->hook != hook)
		binding = pb_acquire(&binding->next);
	if (binding)
		*cookie = binding->cookie;
	return binding;
}

void pb_hooks_drop_in_child(struct pinbuf_heap *heap)
{
	struct pb_binding *binding;
	struct pinbuf_hook *hook;

	/* The handles stay valid, for a child that removes what its parent added. */
	pb_list_for_each(hook, &heap->hooks, link) {
		set_active(hook, false);
		hook->calls = 0;
		pb_list_for_each_safe(binding, &hook->bindings, link) {
			unbind(binding);
			free(binding);
		}
	}
}

void pb_hooks_free(struct pinbuf_heap *heap)
{
	struct pinbuf_hook *hook;

	pb_list_for_each_safe(hook, &heap->hooks, link)
		free(hook);
	pb_list_init(&heap->hooks);
	heap->pinning_hooks = 0;
}

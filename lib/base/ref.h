/* SPDX-License-Identifier: MIT */
/* Reference counts that know how to free their object. */
#ifndef PB_BASE_REF_H
#define PB_BASE_REF_H

#include "base/util.h"

struct pb_ref {
	atomic_size_t count;
	void (*release)(struct pb_ref *ref);
};

static inline void pb_ref_init(struct pb_ref *ref, void (*release)(struct pb_ref *ref))
{
	atomic_init(&ref->count, 1);
	ref->release = release;
}

static inline void pb_ref_get(struct pb_ref *ref)
{
	atomic_fetch_add_explicit(&ref->count, 1, memory_order_relaxed);
}

/* Fails if the object is already on its way out. */
static inline bool pb_ref_try_get(struct pb_ref *ref)
{
	size_t count = pb_load(&ref->count);

	while (count && !atomic_compare_exchange_weak(&ref->count, &count, count + 1))
		;
	return count;
}

/* True for the last reference, whose holder sees all that the others wrote, and must free. */
static inline bool pb_ref_drop(struct pb_ref *ref)
{
	return atomic_fetch_sub_explicit(&ref->count, 1, memory_order_acq_rel) == 1;
}

static inline void pb_ref_put(struct pb_ref *ref)
{
	if (pb_ref_drop(ref))
		ref->release(ref);
}

#endif

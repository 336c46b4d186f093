// SPDX-License-Identifier: MIT
/* The instruction sets of this architecture. */
#include "copy/vector/vector.h"

static bool always(void)
{
	return true;
}

static const struct pb_vectors portable = { "portable", always, pb_copy_steps, NULL };

const struct pb_vectors *const pb_all_vectors[] = {
#ifdef __x86_64__
	&pb_avx512,
	&pb_avx2,
#elif defined(__AARCH64EL__)
	&pb_neon,
#endif
	&portable,
	NULL,
};

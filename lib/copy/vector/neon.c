// SPDX-License-Identifier: MIT
/* The inner loops for NEON. Arm's cores notice streaming by themselves, so memcpy() serves for that. */
#include "copy/vector/vector.h"

#ifdef __AARCH64EL__
#include <arm_neon.h>

#define TARGET
#define VECTOR uint8x16_t
#define LANES 1

static pb_inline VECTOR load(uintptr_t at, uintptr_t gap)
{
	return vld1q_u8((const uint8_t *)at);
}

static pb_inline void store(uintptr_t at, uintptr_t gap, VECTOR v)
{
	vst1q_u8((uint8_t *)at, v);
}

static pb_inline VECTOR zip_low(VECTOR a, VECTOR b, size_t size)
{
	if (size == 1)
		return vzip1q_u8(a, b);
	if (size == 2)
		return (VECTOR)vzip1q_u16((uint16x8_t)a, (uint16x8_t)b);
	if (size == 4)
		return (VECTOR)vzip1q_u32((uint32x4_t)a, (uint32x4_t)b);
	return (VECTOR)vzip1q_u64((uint64x2_t)a, (uint64x2_t)b);
}

static pb_inline VECTOR zip_high(VECTOR a, VECTOR b, size_t size)
{
	if (size == 1)
		return vzip2q_u8(a, b);
	if (size == 2)
		return (VECTOR)vzip2q_u16((uint16x8_t)a, (uint16x8_t)b);
	if (size == 4)
		return (VECTOR)vzip2q_u32((uint32x4_t)a, (uint32x4_t)b);
	return (VECTOR)vzip2q_u64((uint64x2_t)a, (uint64x2_t)b);
}

static pb_inline VECTOR pick(VECTOR v, const uint8_t *table)
{
	return vqtbl1q_u8(v, vld1q_u8(table));
}

#include "copy/vector/transpose.h"

static bool usable(void)
{
	return true;
}

const struct pb_vectors pb_neon = { "neon", usable, pb_copy_steps, transpose };
#endif

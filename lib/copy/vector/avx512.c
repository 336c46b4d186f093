// SPDX-License-Identifier: MIT
/* The inner loops for AVX-512. */
#include "copy/vector/vector.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((__target__("avx512f,avx512bw")))
#define VECTOR __m512i
#define LANES 4

static pb_inline TARGET VECTOR load(uintptr_t at, uintptr_t gap)
{
	VECTOR v;

	if (gap == 16)
		return _mm512_loadu_si512((const void *)at);
	v = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)at));
	v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(at + gap)), 1);
	v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(at + 2 * gap)), 2);
	return _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(at + 3 * gap)), 3);
}

static pb_inline TARGET void store(uintptr_t at, uintptr_t gap, VECTOR v)
{
	_mm_storeu_si128((void *)at, _mm512_castsi512_si128(v));
	_mm_storeu_si128((void *)(at + gap), _mm512_extracti32x4_epi32(v, 1));
	_mm_storeu_si128((void *)(at + 2 * gap), _mm512_extracti32x4_epi32(v, 2));
	_mm_storeu_si128((void *)(at + 3 * gap), _mm512_extracti32x4_epi32(v, 3));
}

static pb_inline TARGET VECTOR zip_low(VECTOR a, VECTOR b, size_t size)
{
	if (size == 1)
		return _mm512_unpacklo_epi8(a, b);
	if (size == 2)
		return _mm512_unpacklo_epi16(a, b);
	return size == 4 ? _mm512_unpacklo_epi32(a, b) : _mm512_unpacklo_epi64(a, b);
}

static pb_inline TARGET VECTOR zip_high(VECTOR a, VECTOR b, size_t size)
{
	if (size == 1)
		return _mm512_unpackhi_epi8(a, b);
	if (size == 2)
		return _mm512_unpackhi_epi16(a, b);
	return size == 4 ? _mm512_unpackhi_epi32(a, b) : _mm512_unpackhi_epi64(a, b);
}

static pb_inline TARGET VECTOR pick(VECTOR v, const uint8_t *table)
{
	return _mm512_shuffle_epi8(v, _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table)));
}

static pb_inline TARGET void stream_line(char *dst, const char *src)
{
	_mm512_stream_si512((void *)dst, _mm512_loadu_si512(src));
}

#include "copy/vector/stream.h"
#include "copy/vector/transpose.h"

static bool usable(void)
{
	__builtin_cpu_init();
	return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
}

const struct pb_vectors pb_avx512 = { "avx512", usable, stream, transpose };
#endif

// SPDX-License-Identifier: MIT
/* The inner loops for AVX2. */
#include "copy/vector/vector.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((__target__("avx2")))
#define VECTOR __m256i
#define LANES 2

static pb_inline TARGET VECTOR load(uintptr_t at, uintptr_t gap)
{
	if (gap == 16)
		return _mm256_loadu_si256((const void *)at);
	return _mm256_set_m128i(_mm_loadu_si128((const void *)(at + gap)),
				_mm_loadu_si128((const void *)at));
}

static pb_inline TARGET void store(uintptr_t at, uintptr_t gap, VECTOR v)
{
	_mm_storeu_si128((void *)at, _mm256_castsi256_si128(v));
	_mm_storeu_si128((void *)(at + gap), _mm256_extracti128_si256(v, 1));
}

static pb_inline TARGET VECTOR zip_low(VECTOR a, VECTOR b, size_t size)
{
	if (size == 1)
		return _mm256_unpacklo_epi8(a, b);
	if (size == 2)
		return _mm256_unpacklo_epi16(a, b);
	return size == 4 ? _mm256_unpacklo_epi32(a, b) : _mm256_unpacklo_epi64(a, b);
}

static pb_inline TARGET VECTOR zip_high(VECTOR a, VECTOR b, size_t size)
{
	if (size == 1)
		return _mm256_unpackhi_epi8(a, b);
	if (size == 2)
		return _mm256_unpackhi_epi16(a, b);
	return size == 4 ? _mm256_unpackhi_epi32(a, b) : _mm256_unpackhi_epi64(a, b);
}

static pb_inline TARGET VECTOR pick(VECTOR v, const uint8_t *table)
{
	return _mm256_shuffle_epi8(
		v, _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table)));
}

static pb_inline TARGET void stream_line(char *dst, const char *src)
{
	VECTOR low = load((uintptr_t)src, 16), high = load((uintptr_t)src + 32, 16);

	_mm256_stream_si256((void *)dst, low);
	_mm256_stream_si256((void *)(dst + 32), high);
}

#include "copy/vector/stream.h"
#include "copy/vector/transpose.h"

static bool usable(void)
{
	__builtin_cpu_init();
	return __builtin_cpu_supports("avx2");
}

const struct pb_vectors pb_avx2 = { "avx2", usable, stream, transpose };
#endif

// SPDX-License-Identifier: MIT
/* Streaming stores, which write whole cache lines without reading them first. */
#include <string.h>

#include "copy/stream.h"

void pb_copy_steps(const struct pb_step *steps, size_t count)
{
	for (size_t i = 0; i < count; i++)
		memcpy((void *)steps[i].dst, (const void *)steps[i].src, steps[i].size);
}

#if defined(__x86_64__) || defined(__i386__)
#include <immintrin.h>

#define LINE ((size_t)PB_CACHE_LINE)
#define AHEAD_BYTES 1024

#define AVX2 __attribute__((__target__("avx2")))
#define AVX512 __attribute__((__target__("avx512f")))

/* Each copies one line, to an aligned address. */
static pb_inline AVX2 void line_avx2(char *dst, const char *src)
{
	__m256i low = _mm256_loadu_si256((const __m256i *)src);
	__m256i high = _mm256_loadu_si256((const __m256i *)src + 1);

	_mm256_stream_si256((__m256i *)dst, low);
	_mm256_stream_si256((__m256i *)dst + 1, high);
}

static pb_inline AVX512 void line_avx512(char *dst, const char *src)
{
	_mm512_stream_si512((void *)dst, _mm512_loadu_si512(src));
}

/* Fetches ahead, and on into @next: the hardware cannot foresee that jump. */
static pb_inline void stream_step(const struct pb_step *step, const struct pb_step *next,
				  void (*line)(char *dst, const char *src))
{
	size_t head = pb_min(-step->dst % LINE, step->size);
	size_t end = head + pb_align_down(step->size - head, LINE);
	size_t ahead = pb_min(AHEAD_BYTES, end - head);
	const char *src = (const char *)step->src;
	char *dst = (char *)step->dst;
	size_t at = head;

	/* A line that is written in part has to be read. */
	if (next->dst % LINE)
		__builtin_prefetch((const void *)next->dst, 1);
	if ((next->dst + next->size) % LINE)
		__builtin_prefetch((const void *)(next->dst + next->size), 1);
	if (head)
		memcpy(dst, src, head);
	for (; at < end - ahead; at += LINE) {
		__builtin_prefetch(src + at + AHEAD_BYTES);
		line(dst + at, src + at);
	}
	for (uintptr_t wanted = next->src; at < end; at += LINE, wanted += LINE) {
		__builtin_prefetch((const void *)wanted);
		line(dst + at, src + at);
	}
	if (end < step->size)
		memcpy(dst + end, src + end, step->size - end);
}

static pb_inline void stream_steps(const struct pb_step *steps, size_t count,
				   void (*line)(char *dst, const char *src))
{
	for (size_t i = 0; i < count; i++)
		stream_step(&steps[i], &steps[pb_min(i + 1, count - 1)], line);
}

static AVX2 void copy_avx2(const struct pb_step *steps, size_t count)
{
	stream_steps(steps, count, line_avx2);
	_mm_sfence();
}

static AVX512 void copy_avx512(const struct pb_step *steps, size_t count)
{
	stream_steps(steps, count, line_avx512);
	_mm_sfence();
}

static bool has_avx2(void)
{
	__builtin_cpu_init();
	return __builtin_cpu_supports("avx2");
}

static bool has_avx512(void)
{
	return has_avx2() && __builtin_cpu_supports("avx512f");
}
#endif

static bool always(void)
{
	return true;
}

const struct pb_streamer pb_streamers[] = {
#if defined(__x86_64__) || defined(__i386__)
	{ "avx512", has_avx512, copy_avx512 },
	{ "avx2", has_avx2, copy_avx2 },
#endif
	{ "portable", always, pb_copy_steps },
	{ NULL, NULL, NULL },
};

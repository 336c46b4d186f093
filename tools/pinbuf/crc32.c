// SPDX-License-Identifier: MIT
/*
 * CRC-32, by carry-less multiplication or the CPU's own instruction where there is one, else by
 * tables. A remainder is kept reflected: its highest bit is the coefficient of x^0.
 */
#include <endian.h>
#include <pthread.h>
#include <string.h>

#include "crc32.h"

#define POLYNOMIAL 0xedb88320U

/* tables[n][byte] is the remainder of that byte followed by n zeroes. */
static uint32_t tables[8][256];

static uint32_t times_x(uint32_t remainder, unsigned int power)
{
	while (power--)
		remainder = remainder >> 1 ^ (remainder & 1 ? POLYNOMIAL : 0);
	return remainder;
}

static void make_tables(void)
{
	for (uint32_t byte = 0; byte < 256; byte++) {
		for (int n = 0; n < 8; n++)
			tables[n][byte] = times_x(n ? tables[n - 1][byte] : byte, 8);
	}
}

static uint64_t word_at(const unsigned char *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return le64toh(word);
}

static uint32_t by_tables(uint32_t remainder, const unsigned char *bytes, size_t size)
{
	for (; size >= 8; bytes += 8, size -= 8) {
		uint64_t word = word_at(bytes) ^ remainder;

		remainder = 0;
#pragma GCC unroll 8
		for (int n = 0; n < 8; n++)
			remainder ^= tables[7 - n][word >> 8 * n & 0xff];
	}
	while (size--)
		remainder = remainder >> 8 ^ tables[0][(remainder ^ *bytes++) & 0xff];
	return remainder;
}

#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 8
#define BLOCK (LANES * sizeof(__m128i))

/* The product of two reflected numbers comes out one bit short, hence the shift. */
static long long multiplier(unsigned int power)
{
	return (long long)times_x(1U << 31, power) << 1;
}

/* Moves each lane one block on, and adds the bytes that are there, until one block is left. */
__attribute__((target("pclmul"))) static uint32_t by_folding(uint32_t remainder,
							     const __m128i *vectors, size_t blocks)
{
	__m128i step = _mm_set_epi64x(multiplier(8 * BLOCK - 32), multiplier(8 * BLOCK + 32));
	__m128i lanes[LANES];

	memcpy(lanes, vectors, BLOCK);
	lanes[0] ^= _mm_cvtsi32_si128((int)remainder);
	while (--blocks) {
		vectors += LANES;
#pragma GCC unroll 8
		for (int i = 0; i < LANES; i++)
			lanes[i] = _mm_clmulepi64_si128(lanes[i], step, 0x00) ^
				   _mm_clmulepi64_si128(lanes[i], step, 0x11) ^
				   _mm_load_si128(&vectors[i]);
	}
	return by_tables(0, (const unsigned char *)lanes, BLOCK);
}

static uint32_t by_best_means(uint32_t remainder, const unsigned char *bytes, size_t size)
{
	size_t head = -(uintptr_t)bytes % sizeof(__m128i);

	if (size < 64 * BLOCK || !__builtin_cpu_supports("pclmul"))
		return by_tables(remainder, bytes, size);
	remainder = by_tables(remainder, bytes, head);
	bytes += head;
	size -= head;
	remainder = by_folding(remainder, (const void *)bytes, size / BLOCK);
	return by_tables(remainder, bytes + size - size % BLOCK, size % BLOCK);
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

static uint32_t by_best_means(uint32_t remainder, const unsigned char *bytes, size_t size)
{
	if (getauxval(AT_HWCAP) & HWCAP_CRC32) {
		for (; size >= 8; bytes += 8, size -= 8)
			__asm__(".arch_extension crc\n\tcrc32x %w0, %w0, %x1"
				: "+r"(remainder)
				: "r"(word_at(bytes)));
	}
	return by_tables(remainder, bytes, size);
}

#else
#define by_best_means by_tables
#endif

uint32_t crc32_update(uint32_t crc, const void *data, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_tables);
	return ~by_best_means(~crc, data, size);
}

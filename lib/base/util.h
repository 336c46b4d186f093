/* SPDX-License-Identifier: MIT */
/* Compiler hints and arithmetic that every layer uses. */
#ifndef PB_BASE_UTIL_H
#define PB_BASE_UTIL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define pb_noinline __attribute__((__noinline__))
#define pb_inline inline __attribute__((__always_inline__))
/* For data that a quick path reads from another file: it spares a load of the address. */
#define pb_hidden __attribute__((__visibility__("hidden")))
#define pb_printf(string, first) __attribute__((__format__(__printf__, string, first)))

#ifdef PB_DYNAMIC_TLS
#define pb_thread_local _Thread_local
#else
/* One instruction to reach, but it comes from a small reserve under dlopen(): keep these tiny. */
#define pb_thread_local _Thread_local __attribute__((__tls_model__("initial-exec")))
#endif

#ifndef ARRAY_SIZE
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#endif
#define container_of(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))

/* For atomics that order nothing else. */
#define pb_load(ptr) atomic_load_explicit(ptr, memory_order_relaxed)
#define pb_store(ptr, value) atomic_store_explicit(ptr, value, memory_order_relaxed)
/* For an atomic that hands over what was written before it. */
#define pb_acquire(ptr) atomic_load_explicit(ptr, memory_order_acquire)
#define pb_publish(ptr, value) atomic_store_explicit(ptr, value, memory_order_release)

#define PB_KIB ((size_t)1 << 10)
#define PB_MIB ((size_t)1 << 20)
#define PB_CACHE_LINE 64

static inline size_t pb_page_size(void)
{
	return (size_t)getpagesize();
}

/* What a whole page table of 64-bit entries maps: 2 MiB with 4 KiB pages, 32 MiB with 16 KiB. */
static inline size_t pb_huge_size(void)
{
	size_t page = pb_page_size();

	return page / sizeof(uint64_t) * page;
}

static inline size_t pb_min(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t pb_max(size_t a, size_t b)
{
	return a > b ? a : b;
}

/* @a less @b, but not below 0. */
static inline uint64_t pb_less(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* Rounds down; @value is not 0. */
static inline unsigned int pb_log2(uint64_t value)
{
	return 63 - (unsigned int)__builtin_clzll(value);
}

static inline size_t pb_align_down(size_t value, size_t alignment)
{
	return value & ~(alignment - 1);
}

/* The caller knows that this cannot overflow. */
static inline size_t pb_align_up(size_t value, size_t alignment)
{
	return pb_align_down(value + alignment - 1, alignment);
}

#define pb_add_overflows(a, b, sum) __builtin_add_overflow(a, b, sum)
#define pb_mul_overflows(a, b, product) __builtin_mul_overflow(a, b, product)

/* Spreads a key over @bits bits. */
static inline size_t pb_hash(uint64_t key, unsigned int bits)
{
	return (size_t)((key * 0x9e3779b97f4a7c15ULL) >> (64 - bits));
}

#endif

// SPDX-License-Identifier: MIT
/* The pinned heap as the malloc family needs it, with a pause after each failure. */
#include <errno.h>
#include <stdatomic.h>
#include <time.h>

#include <pinbuf/pinbuf.h>

#include "bypass.h"
#include "pinned.h"
#include "report.h"

/*
 * The heap trims itself and asks the kernel before it fails, which is far too slow to repeat for
 * every block. So sizes from @refused up go straight to the system until @resume_at, or until a
 * large block is freed. Both are hints, and order nothing.
 */
#define PAUSE_NS 100000000
#define LARGE_BLOCK (1 << 20)

static _Atomic size_t refused = SIZE_MAX;
static _Atomic uint64_t resume_at;

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static bool is_paused(size_t size)
{
	if (size < refused)
		return false;
	if (now_ns() < resume_at)
		return true;
	refused = SIZE_MAX;
	return false;
}

static void *account(void *ptr, size_t size)
{
	if (ptr) {
		report_pinned(ptr, size);
	} else {
		resume_at = now_ns() + PAUSE_NS;
		refused = size;
	}
	return ptr;
}

/* Not by pinbuf_malloc(), behind which the program may have plugged in malloc() itself. */
void *pinned_alloc(size_t alignment, size_t size)
{
	struct pinbuf_heap *heap = pinbuf_default_heap(PINBUF_MEMORY_PRIVATE);
	const int saved_errno = errno;
	void *ptr;

	if (is_paused(size))
		return NULL;
	ptr = BYPASSED(account(pinbuf_heap_alloc(heap, alignment, size), size));
	errno = saved_errno;
	return ptr;
}

void *pinned_realloc(void *ptr, size_t size)
{
	const int saved_errno = errno;

	if (is_paused(size) && size > pinbuf_usable_size(ptr))
		return NULL;
	ptr = BYPASSED(account(pinbuf_realloc(ptr, size), size));
	errno = saved_errno;
	return ptr;
}

size_t pinned_size(const void *ptr)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };
	size_t size = pinbuf_usable_size(ptr);

	if (!size && (BYPASSED(pinbuf_lookup(ptr, &info)) || info.base != ptr))
		report_and_abort("invalid pointer: it was freed, or is not the start of a block");
	return size;
}

void pinned_free(void *ptr)
{
	const int saved_errno = errno;

	if (refused != SIZE_MAX && pinbuf_usable_size(ptr) >= LARGE_BLOCK)
		refused = SIZE_MAX;
	if (BYPASSED(pinbuf_free(ptr)))
		report_and_abort(pinbuf_last_error());
	errno = saved_errno;
}

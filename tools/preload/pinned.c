// SPDX-License-Identifier: MIT
/* The pinned heap as the malloc family needs it. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include <pinbuf/pinbuf.h>

#include "bypass.h"
#include "control.h"
#include "driver.h"
#include "marks.h"
#include "pause.h"
#include "pinned.h"
#include "report.h"
#include "system.h"

static atomic_bool frozen;

/* Blocks that were freed inside a GPU's driver, since freeing may call that driver. */
static _Atomic(struct put_off *) put_off;

struct put_off {
	struct put_off *next;
	void *block;
};

/* Like malloc(), the calls here keep errno and are no cancellation points. */
struct visit {
	int saved_errno, cancel_state;
};

static struct visit enter(void)
{
	struct visit visit = { .saved_errno = errno };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit.cancel_state);
	bypass_depth++;
	return visit;
}

static void leave(struct visit visit)
{
	bypass_depth--;
	pthread_setcancelstate(visit.cancel_state, NULL);
	errno = visit.saved_errno;
}

static void give_back(void *block)
{
	size_t size = pinbuf_usable_size(block);

	pause_note_free(size);
	clear_marks(block, size);
	if (pinbuf_free(block))
		report_and_abort(pinbuf_last_error());
}

static void catch_up(void)
{
	struct put_off *next = put_off ? atomic_exchange(&put_off, NULL) : NULL;

	while (next) {
		struct put_off this = *next;

		the_system()->free(next);
		give_back(this.block);
		next = this.next;
	}
}

/* Not by pinbuf_malloc(), behind which the program may have plugged in malloc() itself. */
static void *take(void *old, size_t alignment, size_t size)
{
	size_t old_size = old ? pinbuf_usable_size(old) : 0;
	uint64_t start = pause_clock_ns();
	void *block;

	catch_up();
	if (size > old_size && !is_strict() && pause_forbids(size, start))
		return NULL;
	if (old) {
		clear_marks(old, old_size);
		block = pinbuf_realloc(old, size);
	} else {
		block = pinbuf_heap_alloc(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), alignment,
					  size);
	}
	if (!block) {
		pause_begin(size, start);
		return NULL;
	}
	pause_note_free(old_size);
	pause_note_alloc(size);
	report_pinned(block, size);
	return block;
}

static void *enter_and_take(void *old, size_t alignment, size_t size)
{
	struct visit visit = enter();
	void *block = frozen ? NULL : take(old, alignment, size);

	leave(visit);
	return block;
}

void *pinned_alloc(size_t alignment, size_t size)
{
	return enter_and_take(NULL, alignment, size);
}

void *pinned_realloc(void *ptr, size_t size)
{
	return enter_and_take(ptr, 0, size);
}

size_t pinned_size(const void *ptr)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };
	size_t size = pinbuf_usable_size(ptr);

	if (!size && (BYPASSED(pinbuf_lookup(ptr, &info)) || info.base != ptr))
		report_and_abort("invalid pointer: it was freed, or is not the start of a block");
	return size;
}

/* With no memory for the note, the block is lost. */
static void give_back_later(void *block)
{
	struct put_off *note = SYSTEM_ALLOC(malloc, sizeof(*note));

	if (!note)
		return;
	*note = (struct put_off){ .next = put_off, .block = block };
	while (!atomic_compare_exchange_weak(&put_off, &note->next, note))
		continue;
}

void pinned_free(void *ptr)
{
	struct visit visit;

	if (frozen)
		return;
	visit = enter();
	if (is_inside_driver()) {
		give_back_later(ptr);
	} else {
		catch_up();
		give_back(ptr);
	}
	leave(visit);
}

bool pinned_trim(void)
{
	struct visit visit;
	size_t bytes;

	if (frozen || bypass_depth || is_inside_driver())
		return false;
	visit = enter();
	catch_up();
	bytes = pinbuf_trim();
	leave(visit);
	return bytes;
}

void pinned_freeze(void)
{
	pinned_trim();
	frozen = true;
}

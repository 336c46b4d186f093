// SPDX-License-Identifier: MIT
/*
 * A GPU's driver calls malloc() under its own locks, and runs a stream's callbacks where no call
 * into it is allowed. A heap that registers with that driver must not grow or shrink there.
 */
#include <execinfo.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>

#include "bypass.h"
#include "driver.h"

#define MAX_FRAMES 64

struct stack {
	void *frames[MAX_FRAMES];
	int depth;
};

static atomic_bool watching, searched;

void watch_for_driver(void)
{
	void *frame;

	/* Its first call loads the unwinder, which is better done here than in any malloc(). */
	BYPASSED(backtrace(&frame, 1));
	watching = true;
}

void note_driver_search(void)
{
	searched = true;
}

/* Another thread may have held the lock of dl_iterate_phdr() at the fork. */
void forget_driver_in_child(void)
{
	if (searched)
		watching = false;
}

static bool is_driver(const char *path)
{
	const char *name = basename(path);

	return strstr(name, "libcuda.so") || strstr(name, "libamdhip64") ||
	       strstr(name, "libhsa-runtime64");
}

static int is_driver_on_stack(struct dl_phdr_info *object, size_t size, void *context)
{
	const struct stack *stack = context;

	if (!is_driver(object->dlpi_name))
		return false;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;

		for (int at = 0; segment->p_type == PT_LOAD && at < stack->depth; at++)
			if ((uintptr_t)stack->frames[at] - start < segment->p_memsz)
				return true;
	}
	return false;
}

bool is_inside_driver(void)
{
	struct stack stack;

	if (!watching)
		return false;
	stack.depth = BYPASSED(backtrace(stack.frames, MAX_FRAMES));
	return dl_iterate_phdr(is_driver_on_stack, &stack);
}

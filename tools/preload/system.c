// SPDX-License-Identifier: MIT
/* Finding the calls that the program would have reached without us. */
#include <dlfcn.h>

#include "system.h"

/* Filled at the first need, which comes before a second thread, as starting one allocates. */
struct system_calls system_calls;

/* At the start at the latest, since a signal handler may call mprotect() but not dlsym(). */
__attribute__((constructor)) static void find_early(void)
{
	system_is_found();
}

bool find_system_calls(void)
{
	static volatile bool searching;

	if (searching)
		return false;
	searching = true;
#define FIND(name) system_calls.name = dlsym(RTLD_NEXT, #name);
	SYSTEM_CALLS(FIND)
	return system_calls.free;
}

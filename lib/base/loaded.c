// SPDX-License-Identifier: MIT
/* Dealings with the dynamic loader. */
#include <dlfcn.h>
#include <link.h>
#include <stddef.h>
#include <sys/auxv.h>

#include "base/loaded.h"

/* From the linker: the start of whichever program or library this is part of. */
extern const ElfW(Ehdr) __ehdr_start __attribute__((__visibility__("hidden")));

/* To name dlopen() would draw a warning from the linker for every static program. */
void *pb_dlopen(const char *name, int flags)
{
	__typeof__(dlopen) *call = dlsym(RTLD_DEFAULT, "dlopen");

	return call ? call(name, flags) : NULL;
}

/*
 * Workers, the destructors of other threads' data and the blocks in use all outlive a dlclose().
 * Our shared libraries are linked never to unload. This does the same for a plug-in that contains
 * the static library, however it was linked.
 */
void pb_stay_loaded(void)
{
	Dl_info self;

	if ((unsigned long)&__ehdr_start + __ehdr_start.e_phoff == getauxval(AT_PHDR))
		return;
	if (dladdr(&__ehdr_start, &self))
		pb_dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

// SPDX-License-Identifier: MIT
/*
 * Workers, the destructors of other threads' data and the blocks in use all outlive a dlclose().
 * Our shared libraries are linked never to unload. This does the same for a plug-in that contains
 * the static library, however it was linked.
 */
#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include "base/loaded.h"

/* From the linker: the start of whichever program or library this is part of. */
extern const ElfW(Ehdr) __ehdr_start __attribute__((__visibility__("hidden")));

/* A program that lacks these cannot unload anything, and should not have to link them. */
#pragma weak dladdr
#pragma weak dlopen

void pb_stay_loaded(void)
{
	Dl_info self;

	if ((unsigned long)&__ehdr_start + __ehdr_start.e_phoff == getauxval(AT_PHDR))
		return;
	if (dladdr && dlopen && dladdr(&__ehdr_start, &self))
		dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

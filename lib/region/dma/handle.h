/* SPDX-License-Identifier: MIT */
/* From an address back to the module's descriptor for it, which regions and pins do not keep. */
#ifndef PB_REGION_HANDLE_H
#define PB_REGION_HANDLE_H

#include <stddef.h>
#include <stdint.h>

struct pb_handle {
	int fd; /* of a region or pin, for the caller to close */
	uint64_t offset; /* of the address in it */
	size_t size; /* from there to its end */
};

/* Returns -EFAULT if the module does not pin the byte. @need names the result, for errors. */
int pb_handle_open(struct pb_handle *handle, uintptr_t address, const char *need);

#endif

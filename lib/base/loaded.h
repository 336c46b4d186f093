/* SPDX-License-Identifier: MIT */
/* Dealings with the dynamic loader. */
#ifndef PB_BASE_LOADED_H
#define PB_BASE_LOADED_H

/* dlopen(), which fails in a static program. */
void *pb_dlopen(const char *name, int flags);

/* Makes dlclose() leave this code mapped. For a constructor, which holds the loader's lock. */
void pb_stay_loaded(void);

#endif

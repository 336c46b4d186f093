/* SPDX-License-Identifier: MIT */
/* Keeping the library's code in the process. */
#ifndef PB_BASE_LOADED_H
#define PB_BASE_LOADED_H

/* Makes dlclose() leave this code mapped. For a constructor, which holds the loader's lock. */
void pb_stay_loaded(void);

#endif

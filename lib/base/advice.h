/* SPDX-License-Identifier: MIT */
/* madvise(), with the advice that glibc has named only since 2.35 and 2.37. */
#ifndef PB_BASE_ADVICE_H
#define PB_BASE_ADVICE_H

#include <sys/mman.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#endif

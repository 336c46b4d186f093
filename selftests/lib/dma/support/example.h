/* SPDX-License-Identifier: GPL-2.0 */
/* Running the programs of tools/examples, and the commands that set their devices up. */
#ifndef SELFTESTS_DMA_EXAMPLE_H
#define SELFTESTS_DMA_EXAMPLE_H

#include <stddef.h>

#define AS_IS ((size_t)-1)

struct outcome {
	int status; /* as from test_wait() */
	char text[4096]; /* both streams, which are also logged */
};

/* Runs an example with up to two arguments: AS_IS, or as an ordinary user with this "ulimit -l". */
struct outcome run_example(size_t memlock, const char *name, const char *first, const char *second);

/* How often @part occurs in the output. */
int occurrences(const struct outcome *outcome, const char *part);

/* Returns the exit status of a shell command that stops at its first failure. */
__attribute__((__format__(__printf__, 1, 2))) int shell(const char *format, ...);

/* Makes the RDMA device pinbuf_rxe, with GID 1, on an interface that leads nowhere. */
int start_soft_roce(void);
int stop_soft_roce(void);

#endif

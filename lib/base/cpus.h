/* SPDX-License-Identifier: MIT */
/* The CPUs that the worker threads run on. */
#ifndef PB_BASE_CPUS_H
#define PB_BASE_CPUS_H

#include <sched.h>

/* Room for as many as Linux can be built for. */
#define PB_MAX_CPUS 8192

struct pb_cpus {
	cpu_set_t sets[PB_MAX_CPUS / CPU_SETSIZE];
};

/* Takes a list such as "0-3,8", or NULL for the default. @what names its source in an error. */
int pb_cpus_choose(const char *list, const char *what);

/* Reads the workers' CPUs. Returns how many threads they keep busy, counting the caller. */
unsigned int pb_cpus_read(struct pb_cpus *cpus);

/* Moves this thread to @wanted, unless *@current, which starts as zeroes, says that it is there. */
void pb_cpus_adopt(struct pb_cpus *current, const struct pb_cpus *wanted);

/* Gets this thread off @cpu, if it is there and has others. */
void pb_cpus_leave(int cpu);

#endif

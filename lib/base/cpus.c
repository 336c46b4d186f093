// SPDX-License-Identifier: MIT
/* The CPUs that the worker threads run on: those that a setting names, or else the process's. */
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/cpus.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/text.h"

static struct pb_lock lock;
static struct pb_cpus chosen; /* under the lock */
static atomic_bool is_chosen; /* spares the others the lock */

PB_LOCK_OVER_FORK(PB_FORK_BASE, &lock);

/* PB_MAX_CPUS or more if there is no number. */
static unsigned long parse_cpu(const char **text)
{
	return **text >= '0' && **text <= '9' ? strtoul(*text, (char **)text, 10) : ULONG_MAX;
}

static bool parse_list(const char *text, struct pb_cpus *cpus)
{
	size_t length = pb_trim(&text);
	const char *end = text + length;

	for (;; text++) {
		unsigned long first = parse_cpu(&text), last = first;

		if (*text == '-') {
			text++;
			last = parse_cpu(&text);
		}
		if (first > last || last >= PB_MAX_CPUS)
			return false;
		for (; first <= last; first++)
			CPU_SET_S(first, sizeof(*cpus), cpus->sets);
		if (*text != ',')
			return text == end;
	}
}

int pb_cpus_choose(const char *list, const char *what)
{
	struct pb_cpus cpus = { 0 };

	if (list && !parse_list(list, &cpus))
		return pb_fail(EINVAL, "%s is \"%s\"; list CPUs below %d, as in 0-3,8", what, list,
			       PB_MAX_CPUS);
	pb_lock(&lock);
	chosen = cpus;
	pb_store(&is_chosen, list);
	pb_unlock(&lock);
	return 0;
}

/* A container may see every CPU of its machine, and be throttled if it uses more than a few. */
static unsigned int read_quota(void)
{
	int fd = open("/sys/fs/cgroup/cpu.max", O_RDONLY | O_CLOEXEC);
	unsigned long quota, period;
	char text[64] = "", *rest;

	if (fd < 0)
		return PB_MAX_CPUS;
	quota = read(fd, text, sizeof(text) - 1) > 0 ? strtoul(text, &rest, 10) : 0;
	period = quota ? strtoul(rest, NULL, 10) : 0;
	pb_close(fd);
	return period ? pb_min((quota + period - 1) / period, PB_MAX_CPUS) : PB_MAX_CPUS;
}

static unsigned int count(const struct pb_cpus *cpus)
{
	return (unsigned int)CPU_COUNT_S(sizeof(*cpus), cpus->sets);
}

unsigned int pb_cpus_read(struct pb_cpus *cpus)
{
	static atomic_uint quota;
	unsigned int threads = 1;

	if (!pb_load(&quota)) {
		int cancel_state;

		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		pb_store(&quota, read_quota());
		pthread_setcancelstate(cancel_state, NULL);
	}
	memset(cpus, 0, sizeof(*cpus));
	if (pb_load(&is_chosen)) {
		pb_lock(&lock);
		*cpus = chosen;
		pb_unlock(&lock);
		threads = count(cpus) + !CPU_ISSET_S(sched_getcpu(), sizeof(*cpus), cpus->sets);
	} else if (!sched_getaffinity(getpid(), sizeof(*cpus), cpus->sets)) {
		/* Not the caller's: a thread that is bound to one core would pass that on to all. */
		threads = count(cpus);
	}
	return pb_min(threads, pb_load(&quota));
}

void pb_cpus_adopt(struct pb_cpus *current, const struct pb_cpus *wanted)
{
	if (!memcmp(current, wanted, sizeof(*current)))
		return;
	*current = *wanted;
	/* The kernel leaves out what a cpuset forbids. If that is all, the thread stays put. */
	sched_setaffinity(0, sizeof(*wanted), wanted->sets);
}

void pb_cpus_leave(int cpu)
{
	struct pb_cpus allowed, others;

	if (cpu < 0 || cpu != sched_getcpu() || sched_getaffinity(0, sizeof(allowed), allowed.sets))
		return;
	others = allowed;
	CPU_CLR_S(cpu, sizeof(others), others.sets);
	if (!sched_setaffinity(0, sizeof(others), others.sets))
		sched_setaffinity(0, sizeof(allowed), allowed.sets);
}

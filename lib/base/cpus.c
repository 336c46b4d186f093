// SPDX-License-Identifier: MIT
/* The CPUs that the worker threads run on: those that a setting names, or else the process's. */
#include <string.h>

#include "base/cgroup.h"
#include "base/cpus.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/policy.h"
#include "base/text.h"

static struct pb_lock lock;
static struct pb_cpus chosen; /* under the lock */
static atomic_bool is_chosen; /* spares the others the lock */

PB_LOCK_OVER_FORK(PB_FORK_BASE, &lock);

static bool parse_list(const char *text, struct pb_cpus *cpus)
{
	size_t length = pb_trim(&text);

	return pb_parse_list(text, (unsigned long *)cpus->sets, PB_MAX_CPUS) == text + length;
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
static pb_noinline unsigned int read_quota(void)
{
	uint64_t cpus = PB_MAX_CPUS;
	struct pb_cgroup group;

	pb_for_each_cgroup(&group, "cpu") {
		uint64_t quota = pb_cgroup_limit(&group, group.version_1 ? "cfs_quota_us" : "max");
		uint64_t period = group.version_1 ? pb_cgroup_limit(&group, "cfs_period_us") :
						    pb_figure(group.text, " ", 0);

		if (quota != PB_NO_LIMIT && period && quota / period < cpus)
			cpus = (quota + period - 1) / period;
	}
	return pb_max(cpus, 1);
}

static unsigned int count(const struct pb_cpus *cpus)
{
	return (unsigned int)CPU_COUNT_S(sizeof(*cpus), cpus->sets);
}

unsigned int pb_cpus_read(struct pb_cpus *cpus)
{
	static atomic_uint quota;
	unsigned int threads = 1;

	if (!pb_load(&quota))
		pb_store(&quota, read_quota());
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

static bool may_move(void)
{
	return pb_load(&is_chosen) || !pb_is_filtered();
}

void pb_cpus_adopt(struct pb_cpus *current, const struct pb_cpus *wanted)
{
	if (!memcmp(current, wanted, sizeof(*current)) || !may_move())
		return;
	*current = *wanted;
	/* The kernel leaves out what a cpuset forbids. If that is all, the thread stays put. */
	sched_setaffinity(0, sizeof(*wanted), wanted->sets);
}

void pb_cpus_leave(int cpu)
{
	struct pb_cpus allowed, others;

	if (cpu < 0 || cpu != sched_getcpu() || !may_move() ||
	    sched_getaffinity(0, sizeof(allowed), allowed.sets))
		return;
	others = allowed;
	CPU_CLR_S(cpu, sizeof(others), others.sets);
	if (!sched_setaffinity(0, sizeof(others), others.sets))
		sched_setaffinity(0, sizeof(allowed), allowed.sets);
}

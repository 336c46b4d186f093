// SPDX-License-Identifier: MIT
/* Blocks in words, and the report of those that were never freed. */
#include <fcntl.h>
#include <stdio.h>

#include "base/fork.h"
#include "base/lock.h"
#include "base/settings.h"
#include "registry/registry.h"

static struct reporter {
	pinbuf_block_fn report;
	void *context;
} chosen;

/* Guards the reporter. */
static struct pb_lock lock;
PB_LOCK_OVER_FORK(PB_FORK_REGISTRY, &lock);

const char *pinbuf_kind_name(enum pinbuf_kind kind)
{
	static const char *const names[] = {
		[PINBUF_KIND_HEAP] = "heap",	     [PINBUF_KIND_REGION] = "region",
		[PINBUF_KIND_PAGEABLE] = "pageable", [PINBUF_KIND_WRAPPED] = "wrapped",
		[PINBUF_KIND_SLICE] = "slice",	     [PINBUF_KIND_MAP] = "map",
		[PINBUF_KIND_LAZY] = "lazy",	     [PINBUF_KIND_SCRATCH] = "scratch",
		[PINBUF_KIND_PLUGGED] = "plugged",   [PINBUF_KIND_PIN] = "pin",
	};

	return (unsigned int)kind < ARRAY_SIZE(names) ? names[kind] : "unknown";
}

void pinbuf_set_leak_report(pinbuf_block_fn report, void *context)
{
	pb_lock(&lock);
	chosen = (struct reporter){ report, context };
	pb_unlock(&lock);
}

static int write_line(const struct pinbuf_info *info, void *fd)
{
	return dprintf(*(int *)fd, "pinbuf[%d]: never freed: %zu bytes at %p (%s, %s)\n", getpid(),
		       info->size, info->base, pinbuf_kind_name(info->kind),
		       pinbuf_guarantee_name(info->guarantee)) < 0;
}

/* The priority puts it last. */
static __attribute__((__destructor__(101))) void report_leaks(void)
{
	const char *path = pb_getenv("PINBUF_LEAKS");
	struct reporter reporter;
	int fd;

	pb_lock(&lock);
	reporter = chosen;
	pb_unlock(&lock);
	if (reporter.report)
		pinbuf_walk(reporter.report, reporter.context);

	fd = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666) : -1;
	if (fd >= 0) {
		pinbuf_walk(write_line, &fd);
		close(fd);
	}
}

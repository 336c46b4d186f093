// SPDX-License-Identifier: MIT
/* Finding the room that the machine and each cgroup above this process have left. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "region/backend/remedy.h"
#include "region/fill/figures.h"
#include "region/fill/room.h"

#define NO_LIMIT UINT64_MAX
#define MOST_MARGIN (28 * PB_MIB)

/* Where a version of cgroups keeps its figures. */
struct layout {
	const char *line; /* in /proc/self/cgroup, up to the path */
	const char *mount;
	const char *limit, *usage;
	const char *caches[3], *anonymous[2]; /* keys in memory.stat */
};

static const struct layout version_1 = {
	":memory:",
	"/sys/fs/cgroup/memory",
	"memory.limit_in_bytes",
	"memory.usage_in_bytes",
	{ "\ntotal_active_file ", "\ntotal_inactive_file " },
	{ "\ntotal_active_anon ", "\ntotal_inactive_anon " },
};

static const struct layout version_2 = {
	"0::",
	"/sys/fs/cgroup",
	"memory.max",
	"memory.current",
	{ "\nactive_file ", "\ninactive_file ", "\nslab_reclaimable " },
	{ "\nactive_anon ", "\ninactive_anon " },
};

/* A cgroup is a leading part of our own cgroup's path, so it goes by its length. */
struct search {
	struct pb_room room;
	uint64_t wanted;
	unsigned int flags;
	const struct layout *layout;
	const char *path;
	int own;
	char text[PB_FIGURES_SIZE];
};

static uint64_t less(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

static uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static uint64_t margin(uint64_t limit)
{
	return least(limit / 8, MOST_MARGIN);
}

static bool is_enough(const struct search *search, uint64_t limit, uint64_t used)
{
	return less(limit, used + margin(limit)) >= search->wanted;
}

static void note(struct search *search, uint64_t limit, uint64_t used, bool in_cgroup)
{
	uint64_t spare = less(limit, used + margin(limit));

	if (spare < search->room.spare)
		search->room =
			(struct pb_room){ spare, limit, used, in_cgroup, search->room.group };
}

static uint64_t sum(const char *text, const char *const *keys, size_t count)
{
	uint64_t total = 0;

	for (size_t i = 0; i < count && keys[i]; i++)
		total += pb_figure(text, keys[i], 0);
	return total;
}

/*
 * A page on its way out has taken its place in swap already, and still has its memory. Once swap
 * is full, the kernel no longer looks for such pages, so they count only while that is far off.
 */
static uint64_t free_swap(const char *meminfo)
{
	uint64_t unused = pb_figure(meminfo, "SwapFree:", 0) * PB_KIB;

	if (unused < MOST_MARGIN)
		return unused;
	return unused + pb_figure(meminfo, "SwapCached:", 0) * PB_KIB;
}

/*
 * How much of @anonymous swap could take. Pinned pages count as anonymous but never leave, and
 * our own may be about to be pinned.
 */
static uint64_t swappable(struct search *search, uint64_t anonymous)
{
	char *text = search->text;
	uint64_t swap = free_swap(pb_read_figures(text, "/proc/meminfo"));
	uint64_t pinned, own;

	if (!swap)
		return 0;
	pb_read_figures(text, "/proc/vmstat");
	pinned = less(pb_figure(text, "nr_foll_pin_acquired", 0),
		      pb_figure(text, "nr_foll_pin_released", 0));
	pb_read_figures(text, "/proc/thread-self/status");
	own = less(pb_figure(text, "RssAnon:", 0) + pb_figure(text, "RssShmem:", 0),
		   pb_figure(text, "VmLck:", 0));
	return least(swap, less(anonymous, pinned * pb_page_size() + own * PB_KIB));
}

static void look_at_machine(struct search *search)
{
	const char *text = pb_read_figures(search->text, "/proc/meminfo");
	uint64_t total = pb_figure(text, "MemTotal:", 0) * PB_KIB;
	uint64_t used = less(total, pb_figure(text, "MemAvailable:", total / PB_KIB) * PB_KIB);
	uint64_t anonymous =
		pb_figure(text, "Active(anon):", 0) + pb_figure(text, "Inactive(anon):", 0);

	if (!total)
		return;
	if (!is_enough(search, total, used) && free_swap(text))
		used = less(used, swappable(search, anonymous * PB_KIB));
	note(search, total, used, false);
}

static int parent_of(const struct search *search, int group)
{
	const char *slash = memrchr(search->path, '/', (size_t)group);

	return slash ? (int)(slash - search->path) : -1;
}

static const char *read_file(struct search *search, int group, const char *file)
{
	return pb_read_figures(search->text, "%s%.*s/%s", search->layout->mount, group,
			       search->path, file);
}

static uint64_t read_usage(struct search *search, int group, const char *file)
{
	return pb_figure(read_file(search, group, file), "", 0);
}

/* Version 1 writes a huge number for no limit. */
static uint64_t read_limit(struct search *search, int group, const char *file)
{
	uint64_t limit = pb_figure(read_file(search, group, file), "", NO_LIMIT);

	return limit >> 62 ? NO_LIMIT : limit;
}

/* In a container our cgroup may be the top of the mount, with no folder at its own path. */
static uint64_t swappiness_in_version_1(struct search *search)
{
	uint64_t swappiness = NO_LIMIT;

	for (int group = search->own; group >= 0 && swappiness == NO_LIMIT;
	     group = parent_of(search, group))
		swappiness = read_limit(search, group, "memory.swappiness");
	return swappiness;
}

/* Reclaim within a cgroup does not swap at all if the swappiness is 0. */
static uint64_t swap_allowed(struct search *search)
{
	uint64_t allowed = NO_LIMIT;

	if (search->layout == &version_1)
		return swappiness_in_version_1(search) ? NO_LIMIT : 0;
	if (!pb_figure(pb_read_figures(search->text, "/proc/sys/vm/swappiness"), "", 1))
		return 0;
	for (int group = search->own; group >= 0 && allowed; group = parent_of(search, group))
		allowed = least(allowed, less(read_limit(search, group, "memory.swap.max"),
					      read_usage(search, group, "memory.swap.current")));
	return allowed;
}

static void look_at_limit(struct search *search, int group, uint64_t limit, const char *usage,
			  bool swap_helps)
{
	const struct layout *layout = search->layout;
	uint64_t used = read_usage(search, group, usage), swap = 0;

	if (!is_enough(search, limit, used)) {
		const char *text = read_file(search, group, "memory.stat");

		used = less(used, sum(text, layout->caches, ARRAY_SIZE(layout->caches)));
		if (swap_helps && !is_enough(search, limit, used))
			swap = swappable(search, sum(text, layout->anonymous,
						     ARRAY_SIZE(layout->anonymous)));
	}
	note(search, limit, less(used, swap ? least(swap, swap_allowed(search)) : 0), true);
}

static void look_at_cgroup(struct search *search, int group)
{
	const struct layout *layout = search->layout;
	uint64_t limit = read_limit(search, group, layout->limit);
	struct stat status;

	if (limit == NO_LIMIT)
		return;
	snprintf(search->text, sizeof(search->text), "%s%.*s", layout->mount, group, search->path);
	search->room.group = stat(search->text, &status) ? 1 : status.st_ino;
	look_at_limit(search, group, limit, layout->usage, !(search->flags & PB_ROOM_NO_SWAP));

	/* Version 1 has a second limit, on memory and swap together. */
	limit = layout == &version_1 ? read_limit(search, group, "memory.memsw.limit_in_bytes") :
				       NO_LIMIT;
	if (limit != NO_LIMIT)
		look_at_limit(search, group, limit, "memory.memsw.usage_in_bytes", false);
}

/* A container may see its own cgroup at the top of the mount. The walk ends there in any case. */
static void look_at_cgroups(struct search *search)
{
	char groups[PB_FIGURES_SIZE];
	const char *line;

	pb_read_figures(groups, "/proc/thread-self/cgroup");
	search->layout = strstr(groups, version_1.line) ? &version_1 : &version_2;
	line = strstr(groups, search->layout->line);
	if (!line)
		return;
	search->path = line + strlen(search->layout->line);
	search->own = strncmp(search->path, "/\n", 2) ? (int)strcspn(search->path, "\n") : 0;
	for (int group = search->own; group >= 0; group = parent_of(search, group))
		look_at_cgroup(search, group);
}

struct pb_room pb_room(uint64_t wanted, unsigned int flags)
{
	struct search search = { .room.spare = NO_LIMIT, .wanted = wanted, .flags = flags };

	look_at_cgroups(&search);
	if (!(flags & PB_ROOM_CGROUPS_ONLY))
		look_at_machine(&search);
	return search.room;
}

int pb_room_fail(const struct pb_room *room, size_t size, size_t taken)
{
	return pb_fail(ENOMEM,
		       "%zu more bytes exceed %s, %ju bytes with %ju in use and %ju kept free; %s",
		       size, room->in_cgroup ? "the cgroup's limit" : "the machine's memory",
		       (uintmax_t)room->limit, (uintmax_t)less(room->used, taken),
		       (uintmax_t)margin(room->limit),
		       room->in_cgroup ? pb_remedy(PB_RAISE_CGROUP) : "free some, or ask for less");
}

uint64_t pb_room_on_node(unsigned int node)
{
	static const char *const keys[] = { "MemFree:", "Active(file):", "Inactive(file):",
					    "SReclaimable:" };
	char text[PB_FIGURES_SIZE];

	if (!*pb_read_figures(text, "/sys/devices/system/node/node%u/meminfo", node))
		return NO_LIMIT;
	return sum(text, keys, ARRAY_SIZE(keys)) * PB_KIB;
}

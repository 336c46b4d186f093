// SPDX-License-Identifier: MIT
/* The one reader of the kernel's limits on memory. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "region/backend/module.h"
#include "region/fill/room.h"

#define NODES "/sys/devices/system/node/"
#define CGROUP_MARGIN (28 * PB_MIB)

/* Two files for each limit of a controller, in version 2 of cgroups and then in version 1. */
struct cgroup_limit {
	const char *limit, *usage;
	enum pb_limit kind;
};

static const struct cgroup_limit memory_limits[2][2] = {
	{ { "max", "current", PB_LIMIT_CGROUP }, { "high", "current", PB_LIMIT_CGROUP_HIGH } },
	{ { "limit_in_bytes", "usage_in_bytes", PB_LIMIT_CGROUP },
	  { "memsw.limit_in_bytes", "memsw.usage_in_bytes", PB_LIMIT_CGROUP } },
};

static const struct cgroup_limit hugetlb_limits[2][2] = {
	{ { "max", "current", PB_LIMIT_HUGETLB },
	  { "rsvd.max", "rsvd.current", PB_LIMIT_HUGETLB } },
	{ { "limit_in_bytes", "usage_in_bytes", PB_LIMIT_HUGETLB },
	  { "rsvd.limit_in_bytes", "rsvd.usage_in_bytes", PB_LIMIT_HUGETLB } },
};

/* The figures of the machine, or their sums over some nodes. */
struct memory {
	uint64_t total, anonymous, files;
	uint64_t loose; /* free, or in a cache */
};

static uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static uint64_t kib(const char *text, const char *key)
{
	return pb_figure(text, key, 0) * PB_KIB;
}

/* Page cache that the module pins looks like any other. */
static uint64_t pinned_cache(char text[PB_FIGURES_SIZE])
{
	return pb_figure(pb_read_figures(text, "/sys/class/misc/pinbuf/cache_bytes"), "", 0);
}

static uint64_t pinned_cache_in(struct pb_cgroup *group)
{
	uint64_t all = pinned_cache(group->text);
	struct pinbuf_ioc_device_info info;
	struct stat folder;

	if (!all || stat(group->folder, &folder) || pb_device_query(&info, folder.st_ino))
		return all;
	return info.cgroup_cache_bytes;
}

/* Swap is no room here: what a neighbour holds may be a region that it is about to pin. */
static uint64_t droppable_in(struct pb_cgroup *group)
{
	uint64_t pinned = pinned_cache_in(group), files;
	const char *text = pb_cgroup_read(group, "stat");

	if (group->version_1)
		files = pb_figure(text, "\ntotal_active_file ", 0) +
			pb_figure(text, "\ntotal_inactive_file ", 0);
	else
		files = pb_figure(text, "\nactive_file ", 0) +
			pb_figure(text, "\ninactive_file ", 0);
	return pb_less(files, pinned) + pb_figure(text, "\nslab_reclaimable ", 0);
}

static void look_at_cgroups(struct pb_room *room, struct pb_cgroup *group, const char *prefix,
			    const struct cgroup_limit limits[2][2], uint64_t wanted)
{
	pb_for_each_cgroup(group, prefix) {
		for (size_t i = 0; i < ARRAY_SIZE(*limits); i++) {
			const struct cgroup_limit *files = &limits[group->version_1][i];
			uint64_t limit = pb_cgroup_limit(group, files->limit), used, margin;

			if (limit == PB_NO_LIMIT)
				continue;
			room->cgroup_limit = least(room->cgroup_limit, limit);
			used = pb_figure(pb_cgroup_read(group, files->usage), "", 0);
			margin = limits == memory_limits ? least(limit / 8, CGROUP_MARGIN) : 0;
			if (pb_less(limit, used + margin) < wanted)
				used = pb_less(used, droppable_in(group));
			pb_room_narrow(room, files->kind, limit, used, margin);
		}
	}
}

/* Pinned pages count as anonymous but never leave, and our own may be about to be pinned. */
static uint64_t swappable(char text[PB_FIGURES_SIZE], uint64_t anonymous)
{
	uint64_t swap = kib(pb_read_figures(text, "/proc/meminfo"), "SwapFree:"), pinned, own;

	if (!swap)
		return 0;
	/* Pages on their way out have a place already. Once swap is full, reclaim overlooks them. */
	if (swap >= CGROUP_MARGIN)
		swap += kib(text, "SwapCached:");
	pb_read_figures(text, "/proc/vmstat");
	pinned = pb_less(pb_figure(text, "nr_foll_pin_acquired", 0),
			 pb_figure(text, "nr_foll_pin_released", 0));
	pb_read_figures(text, "/proc/thread-self/status");
	own = pb_less(kib(text, "RssAnon:") + kib(text, "RssShmem:"), kib(text, "VmLck:"));
	return least(swap, pb_less(anonymous, pinned * pb_page_size() + own));
}

static void add_meminfo(struct memory *memory, const char *text)
{
	uint64_t files = kib(text, "Active(file):") + kib(text, "Inactive(file):");

	memory->total += kib(text, "MemTotal:");
	memory->anonymous += kib(text, "Active(anon):") + kib(text, "Inactive(anon):");
	memory->files += files;
	memory->loose += files + kib(text, "MemFree:") + kib(text, "SReclaimable:");
}

/* False if the nodes that this thread may use are all that have memory, or are unknown. */
static bool add_nodes(struct memory *memory, const struct pb_nodes *bound,
		      char text[PB_FIGURES_SIZE])
{
	static const char key[] = "Mems_allowed_list:\t";
	const char *list = strstr(pb_read_figures(text, "/proc/thread-self/status"), key);
	struct pb_nodes cpuset = { 0 }, usable = { 0 }, all = { 0 };
	bool is_bound = memcmp(bound, &all, sizeof(all)) != 0;

	if (list)
		pb_parse_list(list + strlen(key), cpuset.bits, PB_MAX_NODES);
	pb_parse_list(pb_read_figures(text, NODES "has_memory"), all.bits, PB_MAX_NODES);
	for (size_t i = 0; i < ARRAY_SIZE(all.bits); i++)
		usable.bits[i] = (list ? cpuset.bits[i] : ~0UL) & all.bits[i] &
				 (is_bound ? bound->bits[i] : ~0UL);
	if (!memcmp(&usable, &all, sizeof(all)))
		return false;
	for (unsigned int node = 0; node < PB_MAX_NODES; node++)
		if (pb_nodes_have(&usable, node))
			add_meminfo(memory, pb_read_figures(text, NODES "node%u/meminfo", node));
	return memory->total;
}

static void look_at_memory(struct pb_room *room, enum pb_limit kind, const struct memory *memory,
			   uint64_t wanted, char text[PB_FIGURES_SIZE])
{
	/* As the module's, so that it never refuses a portion that was granted here. */
	uint64_t margin = pb_max(least(memory->total / 32, 256 * PB_MIB), 32 * PB_MIB);
	uint64_t available = pb_less(memory->loose, least(memory->files, pinned_cache(text)));

	if (pb_less(available, margin) < wanted)
		available += swappable(text, memory->anonymous);
	pb_room_narrow(room, kind, memory->total, pb_less(memory->total, available),
		       least(margin, memory->total / 8));
}

static void look_at_machine(struct pb_room *room, const struct pb_nodes *bound, uint64_t wanted,
			    char text[PB_FIGURES_SIZE])
{
	struct memory machine = { 0 }, nodes = { 0 };
	uint64_t loose;

	add_meminfo(&machine, pb_read_figures(text, "/proc/meminfo"));
	if (!machine.total)
		return;
	loose = machine.loose;
	machine.loose = pb_figure(text, "MemAvailable:", loose / PB_KIB) * PB_KIB;
	look_at_memory(room, PB_LIMIT_MACHINE, &machine, wanted, text);

	if (!pb_has_several_nodes() || !add_nodes(&nodes, bound, text))
		return;
	/* What the kernel keeps back may all lie on these. */
	nodes.loose = pb_less(nodes.loose, pb_less(loose, machine.loose));
	look_at_memory(room, PB_LIMIT_NODES, &nodes, wanted, text);
}

struct pb_room pb_room(uint64_t wanted, const struct pb_nodes *nodes)
{
	struct pb_room room = { .spare = PB_NO_LIMIT, .cgroup_limit = PB_NO_LIMIT };
	struct pb_cgroup group;
	struct pb_nodes bound;

	if (!nodes)
		pb_bound_nodes(&bound);
	look_at_cgroups(&room, &group, "memory", memory_limits, wanted);
	look_at_machine(&room, nodes ?: &bound, wanted, group.text);
	return room;
}

struct pb_room pb_hugetlb_room(size_t page)
{
	struct pb_room room = { .spare = PB_NO_LIMIT };
	unsigned int unit = pb_log2(page) / 10;
	struct pb_cgroup group;
	char prefix[32];

	snprintf(prefix, sizeof(prefix), "hugetlb.%zu%cB", page >> 10 * unit, " KMG"[unit]);
	look_at_cgroups(&room, &group, prefix, hugetlb_limits, 0);
	return room;
}

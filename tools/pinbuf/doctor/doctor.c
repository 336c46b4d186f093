// SPDX-License-Identifier: MIT
/* pinbuf doctor: what memory this user gets on this machine, and how to get better. */
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

#include "../array.h"
#include "../commands.h"
#include "device.h"
#include "gpu.h"
#include "report.h"
#include "../procfs.h"
#include "../text.h"

#define THP "/sys/kernel/mm/transparent_hugepage/"

static void check_settings(struct finding *finding, const struct facts *facts)
{
	const char *name = strstr(facts->settings_error, "PINBUF_");

	if (facts->settings_err) {
		conclude(finding, SEVERITY_ERROR, "%s", facts->settings_error);
		if (name)
			prescribe(finding, "unset %.*s",
				  (int)strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"), name);
	} else if (!facts->device_err && !uses_device(facts)) {
		conclude(finding, SEVERITY_WARNING, "PINBUF_BACKEND leaves the module unused");
		prescribe(finding, "unset PINBUF_BACKEND");
	} else if (facts->settings.limit < TRIAL_SIZE) {
		conclude(finding, SEVERITY_WARNING, "PINBUF_LIMIT allows only %s",
			 format_size(facts->settings.limit).text);
		prescribe(finding, "unset PINBUF_LIMIT");
	} else {
		conclude(finding, SEVERITY_OK, "programs require %s memory; PINBUF_LIMIT: %s",
			 pinbuf_guarantee_name(facts->settings.require),
			 format_size(facts->settings.limit).text);
	}
}

static void check_memory(struct finding *finding, const struct facts *facts)
{
	static const char *const meanings[] = {
		[PINBUF_PAGEABLE] = "programs need PINBUF_REQUIRE=none",
		[PINBUF_LOCKED] = "never swapped, may move",
		[PINBUF_PINNED] = "never swapped, never moved",
	};
	enum pinbuf_guarantee got = guarantee(facts);

	if (!allocates(facts))
		conclude(finding, SEVERITY_ERROR, "%s", facts->trial_error);
	else
		conclude(finding, got == PINBUF_PAGEABLE ? SEVERITY_WARNING : SEVERITY_OK,
			 "%s (%s back end): %s", pinbuf_guarantee_name(got),
			 backend_name(facts->shared.region.backend), meanings[got]);
}

static void check_module(struct finding *finding, const struct facts *facts)
{
	if (facts->device_err)
		diagnose_device(finding, facts->device_err, facts->in_container);
	else
		diagnose_version(finding, facts->in_container);
}

static void check_uring(struct finding *finding, const struct facts *facts)
{
	if (!facts->device_err || !allocates(facts))
		return;
	if (*facts->uring_error)
		conclude(finding, SEVERITY_WARNING, "%s", facts->uring_error);
	else
		conclude(
			finding, SEVERITY_OK,
			"with PINBUF_REQUIRE=pinned, io_uring pins in the module's place, but not maps of files");
}

static void check_cap(struct finding *finding, const struct facts *facts, const char *parameter,
		      uint64_t used, uint64_t limit)
{
	uint64_t room = limit > used ? limit - used : 0;
	bool tight = room < TRIAL_SIZE || room < limit / 16;
	uint64_t more = used + (facts->memory > used ? (facts->memory - used) / 2 : 0);

	conclude(finding, tight ? SEVERITY_WARNING : SEVERITY_OK, "%s of %s in use",
		 format_size(used).text, format_size(limit).text);
	if (tight && more > limit)
		prescribe(finding, "echo %" PRIu64 " | sudo tee " MODULE_PARAMETERS "%s", more,
			  parameter);
}

static void check_total_cap(struct finding *finding, const struct facts *facts)
{
	if (!facts->device_err)
		check_cap(finding, facts, "max_total_bytes", facts->device.total_bytes,
			  facts->device.total_limit);
}

static void check_user_cap(struct finding *finding, const struct facts *facts)
{
	const struct pinbuf_device_info *device = &facts->device;
	size_t members;

	if (facts->device_err)
		return;
	if (device->user_limit < device->total_limit) {
		check_cap(finding, facts, "max_user_bytes", device->user_bytes, device->user_limit);
		return;
	}
	members = count_device_members();
	if (members < 2)
		return;
	conclude(
		finding, SEVERITY_WARNING,
		"none, so any of the %zu members of the device's group can pin all %s; set one, and keep it in /etc/modprobe.d/pinbuf.conf",
		members, format_size(device->total_limit).text);
	prescribe(finding, "echo %" PRIu64 " | sudo tee " MODULE_PARAMETERS "max_user_bytes",
		  device->total_limit / members);
}

static void check_memlock(struct finding *finding, const struct facts *facts)
{
	struct rlimit limit;

	/* systemd's own default is an eighth. */
	if (facts->memlock >= facts->memory / 16) {
		conclude(finding, SEVERITY_OK, "%s", format_size(facts->memlock).text);
		return;
	}
	conclude(finding, SEVERITY_WARNING, "ulimit -l is %s; %s", format_size(facts->memlock).text,
		 uses_device(facts) ?
			 "the module ignores it, but io_uring, RDMA and VFIO charge it" :
			 "it caps locked memory, and io_uring, RDMA and VFIO charge it too");
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_max >= facts->memory / 16)
		prescribe(finding, "ulimit -Sl \"$(ulimit -Hl)\"");
	else if (facts->in_container)
		prescribe(finding, "docker run --ulimit memlock=-1 IMAGE");
	else
		prescribe(finding, "sudo prlimit --pid $$ --memlock=unlimited");
}

static void check_cgroup(struct finding *finding, const struct facts *facts)
{
	if (facts->room.cgroup_limit != PINBUF_UNLIMITED)
		conclude(finding, SEVERITY_OK,
			 "the memory limit is %s, and pinned memory counts against it",
			 format_size(facts->room.cgroup_limit).text);
}

static void check_room(struct finding *finding, const struct facts *facts)
{
	const struct pinbuf_room *room = &facts->room;

	if (room->limited_by)
		conclude(finding, room->bytes < TRIAL_SIZE ? SEVERITY_WARNING : SEVERITY_OK,
			 "%s more can be had, limited by %s", format_size(room->bytes).text,
			 room->limited_by);
}

static void check_huge_pages(struct finding *finding, const struct facts *facts)
{
	if (!allocates(facts))
		return;
	if (facts->shared.huge && facts->private.huge) {
		conclude(finding, SEVERITY_OK, "buffers and malloc blocks get %s pages",
			 format_size(facts->huge_size).text);
		return;
	}
	conclude(finding, SEVERITY_WARNING, "%s get small pages, which are slower",
		 facts->shared.huge  ? "malloc blocks" :
		 facts->private.huge ? "buffers" :
				       "buffers and malloc blocks");
	if (file_contains(THP "enabled", "[never]"))
		prescribe(finding, "echo madvise | sudo tee " THP "enabled");
	else if (!facts->shared.huge && !uses_device(facts) &&
		 (file_contains(THP "shmem_enabled", "[deny]") ||
		  file_contains(THP "shmem_enabled", "[never]")))
		prescribe(finding, "echo advise | sudo tee " THP "shmem_enabled");
	else if (file_contains("/proc/self/status", "THP_enabled:\t1"))
		prescribe(finding, "echo 1 | sudo tee /proc/sys/vm/compact_memory");
}

/* A check that does not apply concludes nothing. */
static const struct {
	const char *topic;
	void (*run)(struct finding *finding, const struct facts *facts);
} checks[] = {
	{ "memory", check_memory },
	{ "settings", check_settings },
	{ "module", check_module },
	{ "uring", check_uring },
	{ "total-cap", check_total_cap },
	{ "user-cap", check_user_cap },
	{ "memlock", check_memlock },
	{ "cgroup", check_cgroup },
	{ "room", check_room },
	{ "huge-pages", check_huge_pages },
	{ "gpu", check_gpu },
};

static int doctor(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, {} };
	struct finding findings[ARRAY_SIZE(checks)];
	int status = EXIT_SUCCESS;
	struct facts facts = {};
	bool json = false;
	size_t count = 0;

	while (next_option(argc, argv, options) != -1)
		json = true;
	refuse_operands(argc, argv);

	gather_facts(&facts);
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		struct finding finding = { .topic = checks[i].topic };

		checks[i].run(&finding, &facts);
		if (*finding.detail)
			findings[count++] = finding;
		if (finding.severity == SEVERITY_ERROR)
			status = EXIT_FAILURE;
	}
	if (json)
		print_findings_json(&facts, findings, count);
	else
		print_findings(findings, count);
	return status;
}

const struct command doctor_command = {
	.name = "doctor",
	.arguments = "[--json]",
	.summary = "show what memory you get here, and how to get better",
	.help = "Allocates a little memory, and reports its back end, guarantee and page size, the limits\n"
		"that apply, and the command that mends each problem. It changes nothing. It fails only\n"
		"if a setting is bad, or a limit or PINBUF_REQUIRE refuses the allocation.\n"
		"\n"
		"  --json  print one JSON object\n",
	.run = doctor,
};

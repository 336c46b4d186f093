// SPDX-License-Identifier: MIT
/* The findings of "pinbuf doctor", as text and as JSON. */
#include "report.h"
#include "../json.h"
#include "../text.h"

static const char *const severity_names[] = { "ok", "warning", "error" };

void print_findings(const struct finding *findings, size_t count)
{
	for (const struct finding *finding = findings; finding < findings + count; finding++) {
		printf("%-7s  %-10s  ", severity_names[finding->severity], finding->topic);
		print_escaped(stdout, finding->detail);
		putchar('\n');
		if (*finding->remedy)
			printf("%21s$ %s\n", "", finding->remedy);
	}
}

static void print_limits(struct json *json, const struct facts *facts)
{
	json_begin_object(json, "limits");
	json_limit(json, "memlock", facts->memlock);
	json_limit(json, "cgroup", facts->room.cgroup_limit);
	json_limit(json, "room", facts->room.bytes);
	json_limit(json, "process", facts->settings_err ? PINBUF_UNLIMITED : facts->settings.limit);
	json_end_object(json);
	if (facts->device_err) {
		json_null(json, "device");
		return;
	}
	json_begin_object(json, "device");
	json_limit(json, "total_limit", facts->device.total_limit);
	json_uint(json, "total_bytes", facts->device.total_bytes);
	json_limit(json, "user_limit", facts->device.user_limit);
	json_uint(json, "user_bytes", facts->device.user_bytes);
	json_end_object(json);
}

void print_findings_json(const struct facts *facts, const struct finding *findings, size_t count)
{
	const char *backend = backend_name(facts->shared.region.backend);
	struct json json = { .out = stdout };

	json_begin_object(&json, NULL);
	json_string(&json, "version", pinbuf_version());
	json_string(&json, "backend", allocates(facts) ? backend : NULL);
	json_string(&json, "guarantee",
		    allocates(facts) ? pinbuf_guarantee_name(guarantee(facts)) : NULL);
	print_limits(&json, facts);
	json_begin_object(&json, "huge_pages");
	json_bool(&json, "shared", facts->shared.huge);
	json_bool(&json, "private", facts->private.huge);
	json_end_object(&json);

	json_begin_array(&json, "findings");
	for (const struct finding *finding = findings; finding < findings + count; finding++) {
		json_begin_object(&json, NULL);
		json_string(&json, "topic", finding->topic);
		json_string(&json, "severity", severity_names[finding->severity]);
		json_string(&json, "detail", finding->detail);
		json_string(&json, "remedy", *finding->remedy ? finding->remedy : NULL);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}

// SPDX-License-Identifier: MIT
/* The output of "pinbuf list", as text and as JSON. */
#include <pwd.h>

#include "../json.h"
#include "list.h"
#include "../text.h"

static const char *user_name(uid_t uid)
{
	const struct passwd *entry = getpwuid(uid);

	return entry ? entry->pw_name : NULL;
}

static const char *memory_name(const struct holding *holding)
{
	return holding->kind == HOLDING_SHARED ? "shared" : "private";
}

static void print_user(uid_t uid)
{
	const char *name = user_name(uid);

	if (name)
		print_escaped(stdout, name);
	else
		printf("%u", uid);
}

static void print_holding(const struct holding *holding)
{
	char node[16] = "-";

	if (holding->node != NO_NODE)
		snprintf(node, sizeof(node), "%d", holding->node);
	printf("  %10s  %4d%%  %4s  %-9s  %-7s  %8ju  ", format_size(holding->size).text,
	       holding->size ? (int)(100.0 * (double)holding->huge / (double)holding->size) : 0,
	       node, pinbuf_guarantee_name(holding->guarantee), memory_name(holding),
	       (uintmax_t)holding->id);
	print_escaped(stdout, *holding->name ? holding->name : "-");
	putchar('\n');
}

static void print_process(const struct process *process)
{
	printf("%d ", process->pid);
	print_escaped(stdout, process->command);
	fputs(" (", stdout);
	print_user(process->uid);
	printf("): %s", format_size(process->bytes).text);
	if (process->locked)
		printf("; locks %s, ulimit -l is %s", format_size(process->locked).text,
		       format_size(process->lock_limit).text);
	printf("\n  %10s  %5s  %4s  %-9s  %-7s  %8s  %s\n", "SIZE", "2 MiB", "NODE", "GUARANTEE",
	       "MEMORY", "ID", "NAME");
	for (size_t i = 0; i < process->holdings.count; i++)
		print_holding(&process->holdings.items[i]);
	putchar('\n');
}

void print_list(const struct census *census, const struct totals *totals)
{
	for (size_t i = 0; i < census->count; i++)
		print_process(&census->processes[i]);
	printf("fallback: %s\n", format_size(totals->fallback_bytes).text);
	if (!totals->has_module) {
		puts("module: not loaded");
		return;
	}
	printf("module: %s of %s\n", format_size(totals->total).text,
	       format_size(totals->total_limit).text);
	for (size_t i = 0; i < totals->user_count; i++) {
		fputs("  user ", stdout);
		print_user(totals->users[i].uid);
		printf(": %s of %s\n", format_size(totals->users[i].bytes).text,
		       format_size(totals->user_limit).text);
	}
	if (totals->unlisted)
		printf("  not listed: %s (other users, dma-bufs, messages or I/O)\n",
		       format_size(totals->unlisted).text);
}

static void write_holding(struct json *json, const struct holding *holding)
{
	json_begin_object(json, NULL);
	json_string(json, "backend", backend_name(holding->backend));
	json_uint(json, "id", holding->id);
	json_string(json, "name", holding->name);
	json_string(json, "memory", memory_name(holding));
	json_string(json, "guarantee", pinbuf_guarantee_name(holding->guarantee));
	json_uint(json, "size", holding->size);
	json_uint(json, "huge_bytes", holding->huge);
	if (holding->node < 0)
		json_null(json, "node");
	else
		json_uint(json, "node", (uint64_t)holding->node);
	json_end_object(json);
}

static void write_process(struct json *json, const struct process *process)
{
	json_begin_object(json, NULL);
	json_uint(json, "pid", (uint64_t)process->pid);
	json_string(json, "command", process->command);
	json_uint(json, "uid", process->uid);
	json_string(json, "user", user_name(process->uid));
	json_uint(json, "bytes", process->bytes);
	json_uint(json, "locked_bytes", process->locked);
	json_limit(json, "lock_limit", process->lock_limit);
	json_begin_array(json, "regions");
	for (size_t i = 0; i < process->holdings.count; i++)
		write_holding(json, &process->holdings.items[i]);
	json_end_array(json);
	json_end_object(json);
}

static void write_module(struct json *json, const struct totals *totals)
{
	json_begin_object(json, "module");
	json_uint(json, "total_bytes", totals->total);
	json_limit(json, "total_limit", totals->total_limit);
	json_limit(json, "user_limit", totals->user_limit);
	json_uint(json, "unlisted_bytes", totals->unlisted);
	json_begin_array(json, "users");
	for (size_t i = 0; i < totals->user_count; i++) {
		json_begin_object(json, NULL);
		json_uint(json, "uid", totals->users[i].uid);
		json_string(json, "user", user_name(totals->users[i].uid));
		json_uint(json, "bytes", totals->users[i].bytes);
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
}

void print_list_json(const struct census *census, const struct totals *totals)
{
	struct json json = { .out = stdout };

	json_begin_object(&json, NULL);
	json_uint(&json, "bytes", totals->bytes);
	json_uint(&json, "fallback_bytes", totals->fallback_bytes);
	if (totals->has_module)
		write_module(&json, totals);
	else
		json_null(&json, "module");
	json_begin_array(&json, "processes");
	for (size_t i = 0; i < census->count; i++)
		write_process(&json, &census->processes[i]);
	json_end_array(&json);
	json_end_object(&json);
}

// SPDX-License-Identifier: MIT
/* pinbuf list: who holds how much, against the caps. */
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "json.h"
#include "list.h"
#include "text.h"

#define PARAMETERS "/sys/module/pinbuf/parameters/"
#define COUNTERS "/sys/class/misc/pinbuf/"
#define CLEAR_SCREEN "\033[H\033[J"

struct user {
	uid_t uid;
	uint64_t bytes;
};

struct totals {
	bool has_module;
	uint64_t total, total_limit, user_limit; /* the module's own figures */
	uint64_t unlisted; /* the part of its total that no process shows */
	uint64_t bytes, fallback_bytes;
	struct user *users;
	size_t user_count;
};

/* From sysfs, so that a user who may not open the device sees the caps too. */
static bool read_figure(const char *path, uint64_t *figure)
{
	FILE *file = open_in(AT_FDCWD, path);
	char text[32];
	bool found = file && fgets(text, sizeof(text), file);

	if (found)
		*figure = strtoull(text, NULL, 10);
	if (file)
		fclose(file);
	return found;
}

static struct user *user_of(struct totals *totals, uid_t uid)
{
	for (size_t i = 0; i < totals->user_count; i++)
		if (totals->users[i].uid == uid)
			return &totals->users[i];
	totals->users = grow_array(totals->users, totals->user_count, sizeof(*totals->users));
	totals->users[totals->user_count] = (struct user){ .uid = uid };
	return &totals->users[totals->user_count++];
}

static void add_up(const struct holdings *distinct, struct totals *totals)
{
	uint64_t listed;

	*totals = (struct totals){ 0 };
	for (size_t i = 0; i < distinct->count; i++) {
		const struct holding *holding = &distinct->items[i];

		totals->bytes += holding->size;
		if (holding->backend == PINBUF_BACKEND_DEVICE)
			user_of(totals, holding->charged)->bytes += holding->size;
		else
			totals->fallback_bytes += holding->size;
	}
	totals->has_module = read_figure(COUNTERS "total_bytes", &totals->total) &&
			     read_figure(PARAMETERS "max_total_bytes", &totals->total_limit) &&
			     read_figure(PARAMETERS "max_user_bytes", &totals->user_limit);
	if (totals->user_limit > totals->total_limit)
		totals->user_limit = totals->total_limit;
	listed = totals->bytes - totals->fallback_bytes;
	totals->unlisted = totals->total > listed ? totals->total - listed : 0;
}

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

static void print_text(const struct census *census, const struct totals *totals)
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
	bool device = holding->backend == PINBUF_BACKEND_DEVICE;

	json_begin_object(json, NULL);
	json_string(json, "backend", device ? "device" : "fallback");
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

static void print_json(const struct census *census, const struct totals *totals)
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

static int report(bool json, const char *heading)
{
	struct census census;
	struct totals totals;
	int err = take_census(&census);

	if (err)
		return failure("cannot read /proc: %s; mount it", strerror(-err));
	add_up(&census.distinct, &totals);
	fputs(heading, stdout);
	(json ? print_json : print_text)(&census, &totals);
	free(totals.users);
	free_census(&census);
	return flush_output();
}

static int run_list(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "watch", no_argument, NULL, 'w' },
		{},
	};
	bool json = false, watch = false;
	const char *heading = "";
	int option;

	while ((option = next_option(argc, argv, options)) != -1)
		*(option == 'j' ? &json : &watch) = true;
	refuse_operands(argc, argv);
	if (!watch)
		return report(json, heading);

	if (!json)
		heading = isatty(STDOUT_FILENO) ? CLEAR_SCREEN : "---\n";
	while (report(json, heading) == EXIT_SUCCESS)
		sleep(1);
	return EXIT_FAILURE;
}

const struct command list_command = {
	.name = "list",
	.arguments = "[--watch] [--json]",
	.summary = "show who holds how much, by process and region",
	.help = "Shows the regions and pins of each process that /proc lets you inspect, and the\n"
		"totals against the caps. A shared region counts for each holder, and once in a total.\n"
		"\n"
		"  --watch  report again each second, until interrupted\n"
		"  --json   print each report as one line of JSON\n",
	.run = run_list,
};

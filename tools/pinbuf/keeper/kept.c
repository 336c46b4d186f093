// SPDX-License-Identifier: MIT
/* pinbuf kept: lists the keeper's names. */
#include <inttypes.h>
#include <pwd.h>

#include <pinbuf/keeper.h>

#include "../array.h"
#include "../commands.h"
#include "../json.h"
#include "../text.h"

struct listing {
	struct pinbuf_kept *names;
	size_t count;
};

static int collect(const struct pinbuf_kept *kept, void *context)
{
	struct listing *listing = context;

	listing->names = grow_array(listing->names, listing->count, sizeof(*kept));
	listing->names[listing->count++] = *kept;
	return 0;
}

static void print_row(const struct pinbuf_kept *kept)
{
	const struct passwd *owner = getpwuid(kept->owner);
	uint64_t seconds = kept->age_ns / 1000000000;
	bool filling = kept->flags & PINBUF_KEEP_FILLING;

	printf("%10s  %-9s  %-9s  ", format_size(kept->size).text,
	       filling ? "-" : pinbuf_guarantee_name(kept->guarantee),
	       filling				  ? "filling" :
	       kept->flags & PINBUF_KEEP_PRIVATE  ? "private" :
	       kept->flags & PINBUF_KEEP_WRITABLE ? "writable" :
						    "read-only");
	if (owner)
		printf("%-10s", owner->pw_name);
	else
		printf("%-10" PRIu32, kept->owner);
	printf("  %4" PRIu64 ":%02d:%02d  ", seconds / 3600, (int)(seconds / 60 % 60),
	       (int)(seconds % 60));
}

static void print_table(const struct listing *listing, bool only_names)
{
	if (!only_names)
		printf("%10s  %-9s  %-9s  %-10s  %10s  NAME\n", "SIZE", "GUARANTEE", "STATE",
		       "OWNER", "AGE");
	for (size_t i = 0; i < listing->count; i++) {
		if (!only_names)
			print_row(&listing->names[i]);
		print_escaped(stdout, listing->names[i].name);
		putchar('\n');
	}
}

static void print_json(const struct listing *listing)
{
	struct json json = { .out = stdout };

	json_begin_object(&json, NULL);
	json_begin_array(&json, "buffers");
	for (size_t i = 0; i < listing->count; i++) {
		const struct pinbuf_kept *kept = &listing->names[i];

		json_begin_object(&json, NULL);
		json_string(&json, "name", kept->name);
		json_string(&json, "tag", kept->tag);
		json_uint(&json, "size", kept->size);
		json_string(&json, "guarantee", pinbuf_guarantee_name(kept->guarantee));
		json_uint(&json, "owner", kept->owner);
		json_double(&json, "age", (double)kept->age_ns / 1e9);
		json_bool(&json, "writable", kept->flags & PINBUF_KEEP_WRITABLE);
		json_bool(&json, "filling", kept->flags & PINBUF_KEEP_FILLING);
		if (kept->flags & PINBUF_KEEP_PRIVATE)
			json_bool(&json, "private", true);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "names", no_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	struct listing listing = { 0 };
	int option, format = 0, status = EXIT_SUCCESS;

	while ((option = next_option(argc, argv, options)) != -1)
		format = option;
	refuse_operands(argc, argv);

	if (pinbuf_list_kept(collect, &listing, NULL))
		status = failure("%s", pinbuf_last_error());
	else if (format == 'j')
		print_json(&listing);
	else
		print_table(&listing, format == 'n');
	free(listing.names);
	return status;
}

const struct command kept_command = {
	.name = "kept",
	.arguments = "[--names | --json]",
	.summary = "list the keeper's names",
	.help = "Prints the size, guarantee, state, owner and age of each.\n"
		"\n"
		"  --names  print the names alone, one a line\n"
		"  --json   print the list as one JSON object\n",
	.run = run,
};

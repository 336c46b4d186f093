// SPDX-License-Identifier: MIT
/* pinbuf list: who holds how much, against the caps. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "../commands.h"
#include "list.h"

#define CLEAR_SCREEN "\033[H\033[J"

static int report(bool json, const char *heading)
{
	struct census census;
	struct totals totals;
	int err = take_census(&census);

	if (err)
		return failure("cannot read /proc: %s; mount it", strerror(-err));
	add_up(&census.distinct, &totals);
	fputs(heading, stdout);
	(json ? print_list_json : print_list)(&census, &totals);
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

// SPDX-License-Identifier: MIT
/* pinbuf run: start a program with libpinbuf-preload under it. */
#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "../preload/range.h"
#include "array.h"
#include "commands.h"

/* As in a shell. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* In the build tree, in an installed tree wherever it was moved, or where the loader looks. */
static bool find_preload(char path[PATH_MAX])
{
	static const char *const folders[] = { ".", ("../lib/" MULTIARCH), "../lib64", "../lib" };
	char self[PATH_MAX], guess[2 * PATH_MAX];
	struct link_map *map;
	void *library;

	if (realpath("/proc/self/exe", self)) {
		const char *home = dirname(self);

		for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
			snprintf(guess, sizeof(guess), "%s/%s/" PRELOAD_SONAME, home, folders[i]);
			if (realpath(guess, path))
				return true;
		}
	}
	library = dlopen(PRELOAD_SONAME, RTLD_LAZY);
	return library && !dlinfo(library, RTLD_DI_LINKMAP, &map) && realpath(map->l_name, path);
}

static int prepend(const char *variable, const char *item)
{
	const char *old = getenv(variable) ?: "";
	char *list;
	int err;

	if (asprintf(&list, "%s%s%s", item, *old ? ":" : "", old) < 0)
		return -1;
	err = setenv(variable, list, 1);
	free(list);
	return err;
}

static int add_preload(void)
{
	char path[PATH_MAX];
	int err;

	if (!find_preload(path))
		return failure("cannot find " PRELOAD_SONAME
			       "; install it, or add its directory to LD_LIBRARY_PATH");
	if (strpbrk(path, ":;"))
		return failure("the loader cannot take %s; move it to a path without ':' or ';'",
			       path);
	/* LD_PRELOAD is split at spaces too, and LD_LIBRARY_PATH is not. */
	if (strchr(path, ' '))
		err = prepend("LD_PRELOAD", PRELOAD_SONAME) ?:
			      prepend("LD_LIBRARY_PATH", dirname(path));
	else
		err = prepend("LD_PRELOAD", path);
	return err ? failure("cannot set the environment: %m") : EXIT_SUCCESS;
}

/* What could never work is refused now, rather than reported from inside the program. */
static int check_settings(void)
{
	struct pinbuf_settings settings = { .struct_size = sizeof(settings) };
	const char *text = getenv(RANGE_VARIABLE) ?: "";
	struct size_range range;
	const char *fault = *text ? parse_size_range(text, &range) : NULL;
	void *probe;

	if (fault)
		return failure(RANGE_VARIABLE "=%s: %s", text, fault);
	if (pinbuf_get_settings(&settings))
		return failure("%s", pinbuf_last_error());
	if (!guarantee_is_required() && !getenv("PINBUF_REGISTER"))
		return EXIT_SUCCESS;

	accept_any_memory();
	probe = pinbuf_malloc(1);
	if (!probe)
		return failure("%s", pinbuf_last_error());
	pinbuf_free(probe);
	return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "range", required_argument, NULL, 'r' },
		{ "stats", no_argument, NULL, 's' },
		{ "strict", no_argument, NULL, 'S' },
		{},
	};
	struct size_range range;
	int option, status;

	while ((option = next_option(argc, argv, options)) != -1) {
		const char *fault = option == 'r' ? parse_size_range(optarg, &range) : NULL;

		if (fault)
			return usage_error("--range %s: %s", optarg, fault);
		if (option == 'r' ?
			    setenv(RANGE_VARIABLE, optarg, 1) :
			    setenv(option == 's' ? STATS_VARIABLE : STRICT_VARIABLE, "on", 1))
			return failure("cannot set the environment: %m");
	}
	if (optind == argc)
		return usage_error("which command?");
	status = check_settings() ?: add_preload();
	if (status)
		return status;

	execvp(argv[optind], argv + optind);
	status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	failure("cannot run %s: %m", argv[optind]);
	return status;
}

const struct command run_command = {
	.name = "run",
	.arguments = "[--range LOW:HIGH] [--stats] [--strict] -- COMMAND [ARGUMENT]...",
	.summary = "give an unmodified program pinned memory",
	.help = "Runs COMMAND, and its children, with malloc() and new served from the pinned heap for\n"
		"sizes in a range. If that runs out, they go on with the system's memory and say so once.\n"
		"The exit status is COMMAND's, or 126 if it cannot run, or 127 if it is not found.\n"
		"\n"
		"  --range LOW:HIGH  the least and greatest size, such as 4m:1g or 1: (default 2m:)\n"
		"  --stats           have each process print a summary when it exits\n"
		"  --strict          fail an allocation that pinned memory cannot serve\n",
	.wraps_command = true,
	.run = run,
};

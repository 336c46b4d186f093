// SPDX-License-Identifier: MIT
/* pinbuf verify: runs the experiments on this machine, and reports them against the promises. */
#include <stdio.h>
#include <unistd.h>

#include "../commands.h"
#include "experiments.h"
#include "../json.h"
#include "../text.h"

static const char *const answer_names[] = { "yes", "no", "unknown" };

static bool is_promised(const struct subject *subject, size_t experiment)
{
	return subject->guarantee >= experiments[experiment].promised_from;
}

static void print_outcomes(const struct subject *subject, const struct outcome *outcomes)
{
	const char *guarantee = pinbuf_guarantee_name(subject->guarantee);

	printf("%-20s %s\n", "guarantee", guarantee);
	for (size_t i = 0; i < EXPERIMENTS; i++) {
		printf("%-20s %-8s ", experiments[i].name, answer_names[outcomes[i].answer]);
		print_escaped(stdout, outcomes[i].detail);
		if (outcomes[i].answer != ANSWER_UNKNOWN && !is_promised(subject, i))
			printf(" (not promised for %s memory)", guarantee);
		putchar('\n');
	}
}

static void print_json(const struct subject *subject, const struct outcome *outcomes)
{
	struct json json = { .out = stdout };

	json_begin_object(&json, NULL);
	json_string(&json, "guarantee", pinbuf_guarantee_name(subject->guarantee));
	json_begin_array(&json, "checks");
	for (size_t i = 0; i < EXPERIMENTS; i++) {
		json_begin_object(&json, NULL);
		json_string(&json, "name", experiments[i].name);
		json_string(&json, "answer", answer_names[outcomes[i].answer]);
		json_bool(&json, "promised", is_promised(subject, i));
		json_string(&json, "detail", outcomes[i].detail);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}

static int run_experiments(struct subject *subject, bool json)
{
	struct outcome outcomes[EXPERIMENTS];
	int status = EXIT_SUCCESS;

	if (subject->guarantee == PINBUF_PAGEABLE)
		warning("the memory is pageable; \"pinbuf doctor\" says why");
	for (size_t i = 0; i < EXPERIMENTS; i++) {
		experiments[i].run(&experiments[i], subject, &outcomes[i]);
		if (outcomes[i].answer == ANSWER_NO && is_promised(subject, i))
			status = failure("%s does not hold, though it is promised",
					 experiments[i].name);
	}
	if (json)
		print_json(subject, outcomes);
	else
		print_outcomes(subject, outcomes);
	return status;
}

static int verify(int argc, char **argv)
{
	static const struct option options[] = {
		{ "dir", required_argument, NULL, 'd' },
		{ "json", no_argument, NULL, 'j' },
		{},
	};
	struct subject subject = { .directory = access(".", W_OK) ? "/var/tmp" : "." };
	int option, status;
	bool json = false;

	while ((option = next_option(argc, argv, options)) != -1) {
		if (option == 'j')
			json = true;
		else if (!access(optarg, W_OK))
			subject.directory = optarg;
		else
			return failure("cannot write to %s: %m", optarg);
	}
	refuse_operands(argc, argv);

	accept_any_memory();
	status = prepare_subject(&subject) ?: run_experiments(&subject, json);
	free_subject(&subject);
	return status;
}

const struct command verify_command = {
	.name = "verify",
	.arguments = "[--dir DIRECTORY] [--json]",
	.summary = "test whether pages stay put here, and O_DIRECT works",
	.help = "Asks the kernel to move and to swap out some of the library's memory, beside ordinary\n"
		"memory, and does direct I/O with it. It fails if the memory's guarantee is broken. As\n"
		"root it also compacts the machine's memory, which may stall other programs briefly.\n"
		"\n"
		"  --dir DIRECTORY  where to make a temporary file (default: here, or else /var/tmp)\n"
		"  --json           print one JSON object\n",
	.run = verify,
};

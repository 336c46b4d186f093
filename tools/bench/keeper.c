// SPDX-License-Identifier: MIT
/* A restart: attaching 1 GiB that the keeper holds, beside loading it from the page cache. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "harness/bench.h"

#define SIZE ((size_t)1 << 30)
#define WORDS (SIZE / sizeof(uint64_t))
#define SAMPLE_STEP 509

static int write_words(struct pinbuf *buf, void *file)
{
	uint64_t *words = pinbuf_data(buf);

	for (size_t i = 0; i < WORDS; i++)
		words[i] = ~i;
	return pinbuf_save_fd(*(int *)file, 0, &buf, 1, NULL) ?: fsync(*(int *)file) ? -errno : 0;
}

static double finish(struct pinbuf *buf, double start)
{
	double seconds = bench_now() - start;
	const uint64_t *words;

	if (!buf)
		bench_fail("%s", pinbuf_last_error());
	if (pinbuf_guarantee_of(buf) == PINBUF_PAGEABLE)
		bench_fail("the memory is pageable; unset PINBUF_REQUIRE");
	words = pinbuf_data(buf);
	for (size_t i = 0; i < WORDS; i += SAMPLE_STEP) {
		if (words[i] != ~i)
			bench_fail("word %zu is wrong", i);
	}
	pinbuf_unref(buf);
	pinbuf_trim();
	return seconds * 1e3;
}

static double run_attach(void *unused)
{
	double start = bench_now();

	return finish(pinbuf_attach("model", NULL), start);
}

static double run_load(void *file)
{
	double start = bench_now();

	return finish(pinbuf_load_fd(*(int *)file, 0, SIZE, NULL), start);
}

static pid_t start_keeper(void)
{
	char text[4096];
	pid_t keeper;

	snprintf(text, sizeof(text), "%s/pinbuf-bench-%d", getenv("TMPDIR") ?: "/tmp", getpid());
	setenv("PINBUF_KEEPER", text, 1);
	snprintf(text, sizeof(text), "%s/pinbuf", getenv("PINBUF_BUILD") ?: "build");
	keeper = fork();
	if (!keeper) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		execl(text, "pinbuf", "keep", NULL);
		_exit(127);
	}
	while (pinbuf_withdraw("model", NULL) == -ECONNREFUSED) {
		if (waitpid(keeper, NULL, WNOHANG))
			bench_fail("%s keep did not start", text);
		usleep(1000);
	}
	return keeper;
}

int main(int argc, char **argv)
{
	int file = open(getenv("TMPDIR") ?: "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	struct pinbuf_keep_opts opts = { sizeof(opts), .fill = write_words, .size = SIZE,
					 .context = &file };
	struct pinbuf *buf;
	bool is_locked;
	pid_t keeper;

	bench_init(argc, argv);
	keeper = start_keeper();
	opts.flags = PINBUF_KEEP_BEST_EFFORT;
	buf = pinbuf_attach("model", &opts);
	if (!buf)
		bench_fail("%s", pinbuf_last_error());
	is_locked = pinbuf_guarantee_of(buf) != PINBUF_PAGEABLE;
	pinbuf_unref(buf);

	if (is_locked)
		bench_run(&(struct bench_row){
			.name = "keeper/attach",
			.title =
				"1 GiB after a restart: attached, beside loaded from the page cache",
			.unit = "ms",
			.rounds = 5,
			.speedup = 20,
			.entries = { { .name = "pinbuf_attach", .run = run_attach },
				     { .name = "pinbuf_load", .run = run_load, .context = &file } },
		});
	else
		bench_skip("keeper/attach", "needs root, or ulimit -l unlimited");
	kill(keeper, SIGTERM);
	waitpid(keeper, NULL, 0);
	return 0;
}

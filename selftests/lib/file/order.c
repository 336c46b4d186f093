// SPDX-License-Identifier: GPL-2.0
/* Pending saves: their order among saves and loads, their number, and the end of the process. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "common/library.h"
#include "lib/file/support/files.h"

static sem_t go_on;

static int pause_at_start(uint64_t done, uint64_t total, void *context)
{
	return done ? 0 : sem_wait(&go_on);
}

static int dawdle_at_start(uint64_t done, uint64_t total, void *context)
{
	return done ? 0 : usleep(50000);
}

#define PAUSED SAVE(.progress = pause_at_start)
#define SLOW(...) SAVE(.progress = dawdle_at_start, __VA_ARGS__)

/* Version N of a file is N bytes of the pattern from N on. */
static struct pinbuf *version(size_t number)
{
	struct pinbuf *buf = pinbuf_new(number, OPTS(pinbuf_opts, .flags = PINBUF_NEW_PAGEABLE));

	filled(pinbuf_data(buf), number, number);
	return buf;
}

static void save(const char *path, size_t number)
{
	struct pinbuf *buf = version(number);

	CHECK(!pinbuf_save(path, &buf, 1, NULL));
	pinbuf_unref(buf);
}

static struct pinbuf_fence *start(const char *path, size_t number, struct pinbuf_save_opts *opts)
{
	struct pinbuf *buf = version(number);
	struct pinbuf_fence *fence = pinbuf_save_async(path, &buf, 1, opts);

	CHECK(fence);
	pinbuf_unref(buf);
	return fence;
}

static int finish(struct pinbuf_fence *fence)
{
	int err = pinbuf_fence_wait(fence, PINBUF_FOREVER);

	pinbuf_fence_unref(fence);
	return err;
}

static size_t load(const char *path, enum pinbuf_file_mode mode)
{
	struct pinbuf *buf = pinbuf_load(path, 0, PINBUF_TO_END, LOAD(.mode = mode));
	size_t number = pinbuf_size(buf);

	CHECK(buf && consume_pattern(buf, number, number));
	return number;
}

/* Four ways to name the file "model" of a directory. */
static const char *const names[] = { "model", "latest", "here/model", "here/./best" };

static void enter_new_directory(const char *name)
{
	CHECK(!mkdir(test_path(name), 0755) && !chdir(test_path(name)));
	CHECK(!symlink("model", "latest") && !symlink(".", "here") && !symlink("latest", "best"));
	CHECK(!pinbuf_set_threads(1) && !sem_init(&go_on, 0, 0));
}

TEST(saves_end_in_order_and_fail_through_their_fences)
{
	struct progress_log log = { .cancel_at = 1 };
	struct pinbuf_fence *fences[4];

	enter_new_directory("fences");
	ASSERT_EQ(0, pinbuf_set_threads(4));
	fences[0] = start("model", 1, PAUSED);
	fences[1] = start("model", 2, NULL);
	EXPECT_EQ(-ETIMEDOUT, pinbuf_fence_wait(fences[1], 10000000));
	sem_post(&go_on);
	fences[2] = start("model", 3, SAVE(.progress = record_progress, .context = &log));
	fences[3] = start("none/model", 4, NULL);

	EXPECT_EQ(-ENOENT, finish(fences[3]));
	EXPECT_ERROR_SAYS("none/model");
	EXPECT_EQ(-ECANCELED, pinbuf_fence_poll(fences[2]));
	EXPECT_EQ(0, pinbuf_fence_poll(fences[1]) || pinbuf_fence_poll(fences[0]));
	EXPECT_EQ(2, load("model", 0));
	for (size_t i = 0; i < 3; i++)
		pinbuf_fence_unref(fences[i]);
}

TEST(saves_and_loads_wait_for_their_file_by_any_name)
{
	enter_new_directory("names");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *other = names[(i + 1) % ARRAY_SIZE(names)];
		struct pinbuf_fence *older;

		unlink("model");
		pinbuf_fence_unref(start(names[i], 1, SLOW()));
		EXPECT_EQ(1, load(other, i));
		older = start(names[i], 2, SLOW());
		save(other, 3);
		EXPECT_EQ(0, finish(older));
		EXPECT_EQ(3, load("model", 0));
	}
	pinbuf_fence_unref(start("other", 4, SLOW()));
	pinbuf_wait_for_saves("here/");
	EXPECT_EQ(0, access("other", F_OK));
}

TEST(other_files_do_not_wait_and_a_save_keeps_its_aim)
{
	struct pinbuf_fence *fences[2];

	enter_new_directory("aim");
	fences[0] = start("notes", 1, PAUSED);
	fences[1] = start("latest", 2, NULL);
	ASSERT_EQ(0, unlink("latest") || symlink("other", "latest"));
	save("latest", 3);
	ASSERT_EQ(0, mkdir("elsewhere", 0755) || chdir("elsewhere"));
	save("model", 4);
	EXPECT_EQ(4, load("model", 0));
	sem_post(&go_on);
	EXPECT_EQ(0, finish(fences[0]) | finish(fences[1]));
	EXPECT_EQ(2, load("../model", 0));
	EXPECT_EQ(3, load("../other", 0));
}

TEST(link_that_is_about_to_be_replaced_is_not_followed)
{
	enter_new_directory("replaced");
	save("model", 1);
	pinbuf_fence_unref(start("latest", 2, SLOW(.flags = PINBUF_FILE_REPLACE_LINK)));
	pinbuf_fence_unref(start("best", 3, NULL));
	EXPECT_EQ(3, load("latest", 0));
	EXPECT_EQ(1, load("model", 0));
}

TEST(third_save_waits_while_two_are_pending)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(NULL);

	enter_new_directory("third");
	for (int i = 0; i < 5; i++) {
		pinbuf_fence_unref(start("model", KiB(100), SLOW(.heap = heap)));
		EXPECT_LE(stats_of(heap).live_blocks, 2);
	}
	pinbuf_wait_for_saves(NULL);
	EXPECT_EQ(0, pinbuf_heap_destroy(heap, NULL, NULL));
}

static void *save_third(void *unused)
{
	return start("third", 3, NULL);
}

/* Takes both places in the queue, one inside the other, and lets a third save wait for them. */
static int fill_queue(size_t index, struct pinbuf *buf, void *third)
{
	static int depth;

	if (depth++ == 2)
		return pthread_create(third, NULL, save_third, NULL) || usleep(50000);
	pinbuf_fence_unref(pinbuf_save_async("model", (struct pinbuf *[]){ NULL }, 1,
					     SAVE(.fill = fill_queue, .context = third,
						  .sizes = (size_t[]){ 1 })));
	return 0;
}

static int pause_once_read(uint64_t done, uint64_t total, void *context)
{
	return done && (sem_wait(&go_on) || sem_post(&go_on));
}

TEST(waiting_save_needs_no_free_worker)
{
	struct pinbuf_piece piece = { .path = "input", .size = 1 };
	struct pinbuf_fence *loaded;
	struct pinbuf *buf;
	pthread_t third;
	void *saved;

	enter_new_directory("busy");
	save("input", 1);
	ASSERT_EQ(0, pinbuf_load_pieces_async(&piece, 1, &buf, &loaded,
					      LOAD(.progress = pause_once_read)));
	fill_queue(0, NULL, &third);
	pthread_join(third, &saved);
	sem_post(&go_on);
	EXPECT_EQ(0, finish(loaded) | finish(saved));
	pinbuf_unref(buf);
}

static int use_own_file(uint64_t done, uint64_t total, void *context)
{
	if (!done)
		pinbuf_fence_unref(start("model", load("model", 0) + 2, NULL));
	return 0;
}

TEST(callback_does_not_wait_for_its_own_save)
{
	enter_new_directory("own");
	save("model", 1);
	EXPECT_EQ(0, finish(start("model", 2, SAVE(.progress = use_own_file))));
	EXPECT_EQ(3, load("model", 0));
}

static struct pinbuf_file_report report = { .struct_size = sizeof(report) };

static int never(uint64_t done, uint64_t total, void *context)
{
	_exit(1);
}

static void save_last(void)
{
	CHECK(!report.buffered_bytes && !access("model", F_OK));
	pinbuf_fence_unref(start("last", 3, SLOW()));
}

static int wait_and_leave(uint64_t done, uint64_t total, void *context)
{
	exit(sem_wait(&go_on));
}

TEST(exit_finishes_saves_without_their_callbacks)
{
	pid_t child;

	enter_new_directory("exit");
	child = fork();
	if (!child) {
		atexit(save_last);
		pinbuf_fence_unref(start("first", 1, SAVE(.progress = wait_and_leave)));
		pinbuf_fence_unref(start("model", 2, SAVE(.progress = never, .report = &report)));
		sem_post(&go_on);
		pause();
	}
	EXPECT_EQ(0, test_wait(child));
	EXPECT_EQ(1, load("first", 0));
	EXPECT_EQ(2, load("model", 0));
	EXPECT_EQ(3, load("last", 0));
}

TEST(exit_finishes_saves_before_later_handlers_run)
{
	pid_t child;

	enter_new_directory("main");
	child = fork();
	if (!child) {
		pinbuf_fence_unref(start("model", 2, SLOW()));
#ifdef __GLIBC__
		atexit(save_last);
#endif
		exit(0);
	}
	EXPECT_EQ(0, test_wait(child));
	EXPECT_EQ(2, load("model", 0));
}

#define SAVERS 2
/* A saver's versions grow by a multiple of this, and so name their writer. */
#define STEP (SAVERS * 1021)

/* Shared by all processes of the race. */
static struct race {
	struct {
		atomic_size_t begun;
		size_t loaded; /* no later load may give an older version */
	} savers[SAVERS];
	atomic_bool over;
} * race;

/* Names of a saver's own file; or for the number SAVERS, of the one that all of them write. */
static const char *random_name(size_t saver, uint64_t *state)
{
	static char path[64];

	snprintf(path, sizeof(path), "../%zu/%s", saver,
		 names[test_random_below(state, ARRAY_SIZE(names))]);
	return path;
}

static void run_saver(size_t saver, uint64_t state, bool is_killed)
{
	size_t last = race->savers[saver].loaded;

	for (int steps = 1 + test_random_below(&state, 12); steps--;) {
		bool is_own = test_random_below(&state, 4);
		const char *path = random_name(is_own ? saver : SAVERS, &state);
		size_t number = atomic_fetch_add(&race->savers[saver].begun, STEP) + STEP;

		if (test_random_below(&state, 4))
			pinbuf_fence_unref(start(path, number, NULL));
		else
			save(path, number);
		last = is_own ? number : last;
		if (test_random_below(&state, 3))
			continue;
		CHECK(load(random_name(saver, &state), test_random_below(&state, 5)) == last);
		race->savers[saver].loaded = last;
	}
	if (is_killed) {
		usleep(test_random_below(&state, 1000));
		raise(SIGKILL);
	}
	race->savers[saver].loaded = last;
	exit(0);
}

static void run_loader(uint64_t state)
{
	size_t seen[SAVERS] = { 0 };

	while (!race->over && !usleep(200)) {
		size_t file = test_random_below(&state, SAVERS + 1);
		size_t number = load(random_name(file, &state), test_random_below(&state, 5));
		size_t saver = number % SAVERS;

		CHECK(number % STEP == saver && number <= race->savers[saver].begun);
		if (file == SAVERS)
			continue;
		CHECK(saver == file && number >= seen[file]);
		seen[file] = number;
	}
	_exit(0);
}

TEST(racing_loads_get_whole_versions_and_the_last_save_remains)
{
	uint64_t state = test_seed();
	pid_t loader, savers[SAVERS];

	race = mmap(NULL, sizeof(*race), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (size_t i = 0; i <= SAVERS; i++) {
		enter_new_directory((char[]){ '0' + i, 0 });
		race->savers[i % SAVERS].begun = race->savers[i % SAVERS].loaded =
			STEP + i % SAVERS;
		save("model", STEP + i % SAVERS);
	}
	loader = fork();
	if (!loader)
		run_loader(state);
	for (int round = 0; round < (test_is_slow() ? 4 : 24); round++) {
		uint64_t kills = test_random(&state);

		for (size_t i = 0; i < SAVERS; i++) {
			uint64_t seed = test_random(&state);

			savers[i] = fork();
			if (!savers[i])
				run_saver(i, seed, kills >> i & 1);
		}
		for (size_t i = 0; i < SAVERS; i++) {
			bool was_killed = kills >> i & 1;
			size_t number;

			EXPECT_EQ(was_killed ? 128 + SIGKILL : 0, test_wait(savers[i]));
			number = load(random_name(i, &state), 0);
			EXPECT_LE(race->savers[i].loaded, number);
			EXPECT_LE(number, was_killed ? atomic_load(&race->savers[i].begun) :
						       race->savers[i].loaded);
			race->savers[i].loaded = number;
		}
	}
	race->over = true;
	EXPECT_EQ(0, test_wait(loader));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: MIT
/*
 * Pending saves run one at a time, in order. Whoever waits for one that has not begun runs it, since
 * every worker may be busy with a load that waits too.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/save.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/workers.h"
#include "file/pending.h"

/* One that is being written, and the next. Each holds a snapshot. */
#define MAX_PENDING 2
#define ALL UINT64_MAX

static void work_off_queue(struct pb_work *work);

static struct {
	struct pb_lock lock; /* guards the rest */
	struct pb_cond changed;
	struct pb_list saves;
	uint64_t last_number;
	atomic_uint places; /* reserved or filled; also read without the lock */
	bool running; /* @runner has begun the first save */
	pthread_t runner;
	bool has_worker;
	struct pb_work work;
	bool watches_exit, watches_main_thread;
	atomic_bool exiting; /* also read without the lock */
} queue = { .saves = PB_LIST_INIT(queue.saves), .work.run = work_off_queue };

/* The saves are the parent's. */
static void forget_in_child(void)
{
	pb_list_init(&queue.saves);
	queue.places = 0;
	queue.running = false;
	queue.has_worker = false;
}

PB_ON_FORK(PB_FORK_FILE, NULL, NULL, forget_in_child);

/* This and the next three need the lock. */
static struct pb_pending *first(void)
{
	return pb_list_empty(&queue.saves) ?
		       NULL :
		       container_of(queue.saves.next, struct pb_pending, link);
}

/* As in a save's callback, which would wait for itself. */
static bool is_runner(void)
{
	return queue.running && pthread_equal(queue.runner, pthread_self());
}

/* Runs the first save if nobody does, and else waits for a change. */
static void advance(void)
{
	struct pb_pending *save = first();
	int cancel_state;

	if (queue.running || !save) {
		pb_cond_wait(&queue.changed, &queue.lock, PB_FOREVER);
		return;
	}
	queue.running = true;
	queue.runner = pthread_self();
	pb_unlock(&queue.lock);
	/* The end of this thread would strand every later save. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	save->run(save);
	pb_lock(&queue.lock);
	pb_list_del(&save->link);
	pb_unlock(&queue.lock);
	free(save);
	pthread_setcancelstate(cancel_state, NULL);
	pb_lock(&queue.lock);
	queue.running = false;
	queue.places--;
	pb_cond_wake_all(&queue.changed);
}

static void finish_up_to(uint64_t number)
{
	while (first() && first()->number <= number && !is_runner())
		advance();
}

static void work_off_queue(struct pb_work *work)
{
	pb_lock(&queue.lock);
	finish_up_to(ALL);
	queue.has_worker = false;
	pb_unlock(&queue.lock);
}

static void finish_at_exit(void)
{
	queue.exiting = true;
	pb_lock(&queue.lock);
	if (is_runner())
		queue.running = false;
	finish_up_to(ALL);
	pb_unlock(&queue.lock);
}

bool pb_exit_has_begun(void)
{
	return queue.exiting;
}

/* glibc's call for the destructors of thread_local objects. */
extern int __cxa_thread_atexit_impl(void (*run)(void *), void *argument, void *library)
	__attribute__((__weak__));

static void end_main_thread(void *unused)
{
	finish_at_exit();
}

/*
 * The program's later atexit() handlers run before ours, and may free what a callback uses. Only the
 * exiting thread's destructors come sooner, and those of the main thread run at no other time.
 */
static int watch_exit(void)
{
	bool is_main = gettid() == getpid(), watched, watched_main;

	pb_lock(&queue.lock);
	watched = queue.watches_exit;
	watched_main = queue.watches_main_thread;
	queue.watches_main_thread |= is_main;
	pb_unlock(&queue.lock);
	if (is_main && !watched_main && __cxa_thread_atexit_impl)
		__cxa_thread_atexit_impl(end_main_thread, NULL, &queue);
	return watched || !atexit(finish_at_exit) ? 0 : pb_fail_metadata();
}

int pb_pending_reserve(void)
{
	if (watch_exit())
		return pb_errno();
	pb_lock(&queue.lock);
	queue.watches_exit = true;
	while (queue.places >= MAX_PENDING && !is_runner() && !queue.exiting)
		advance();
	queue.places++;
	pb_unlock(&queue.lock);
	return 0;
}

void pb_pending_unreserve(void)
{
	pb_lock(&queue.lock);
	queue.places--;
	pb_unlock(&queue.lock);
	pb_cond_wake_all(&queue.changed);
}

void pb_pending_add(struct pb_pending *save)
{
	bool needs_worker;

	pb_lock(&queue.lock);
	save->number = ++queue.last_number;
	pb_list_add_tail(&save->link, &queue.saves);
	pb_cond_wake_all(&queue.changed);
	if (queue.exiting)
		finish_up_to(ALL);
	needs_worker = first() && !queue.has_worker;
	queue.has_worker |= needs_worker;
	pb_unlock(&queue.lock);
	if (needs_worker)
		pb_work_submit(&queue.work);
}

static bool is_same(const struct stat *a, const struct stat *b)
{
	return a->st_mode && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/*
 * The number of the last save of the entry @name in the directory @where; or with no name, of the
 * file @where or of any in it. 0 if there is none.
 */
static uint64_t last_save_of(const struct stat *where, const char *name)
{
	struct pb_pending *save;
	uint64_t number = 0;

	pb_lock(&queue.lock);
	pb_list_for_each(save, &queue.saves, link) {
		bool is_inside = is_same(&save->directory, where);

		if (name ? is_inside && !strcmp(save->entry.name, name) :
			   is_inside || is_same(&save->file, where))
			number = save->number;
	}
	pb_unlock(&queue.lock);
	return number;
}

static uint64_t last_save_at(const struct pb_entry *entry)
{
	struct stat directory;

	return fstat(entry->directory, &directory) ? ALL : last_save_of(&directory, entry->name);
}

/* A link that a pending save is about to replace leads nowhere after that. */
static bool stays_a_link(const struct pb_entry *entry, void *follow_links)
{
	return *(bool *)follow_links && !last_save_at(entry);
}

int pb_pending_aim(struct pb_pending *save, const char *path, bool follow_links)
{
	struct pb_entry *entry = &save->entry;

	if (!pb_entry_find(entry, path, stays_a_link, &follow_links) ||
	    fstat(entry->directory, &save->directory))
		return -errno;
	/* One that is written in place changes under all its names. */
	if (fstatat(entry->directory, entry->name, &save->file,
		    entry->in_proc ? 0 : AT_SYMLINK_NOFOLLOW))
		save->file.st_mode = 0;
	return 0;
}

static bool note_last_save(const struct pb_entry *entry, void *context)
{
	uint64_t *number = context;

	*number = pb_max(*number, last_save_at(entry));
	return true;
}

static uint64_t last_save_behind(const char *path)
{
	struct pb_entry entry;
	struct stat file;
	uint64_t number = stat(path, &file) ? 0 : last_save_of(&file, NULL);

	/* A path that leads nowhere is not being saved. After any other failure, it may be. */
	if (!pb_entry_find(&entry, path, note_last_save, &number) && errno != ENOENT)
		number = ALL;
	pb_entry_close(&entry);
	return number;
}

void pinbuf_wait_for_saves(const char *path)
{
	uint64_t number;

	if (!pb_acquire(&queue.places))
		return;
	number = path ? last_save_behind(path) : ALL;
	pb_lock(&queue.lock);
	finish_up_to(pb_min(number, queue.last_number));
	pb_unlock(&queue.lock);
}

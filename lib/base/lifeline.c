// SPDX-License-Identifier: MIT
/* Lifelines, and those of forks: each locks the byte at its time, in one empty file. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/figures.h"
#include "base/fork.h"
#include "base/lifeline.h"
#include "base/lock.h"

static _Atomic(uint64_t) fork_clock;

/* Guards the rest, and is held over a fork that has a lifeline. */
static struct pb_lock lock;
static int file = -1; /* open only while a descendant may live */
static struct stat identity;
static uint64_t first_in_file;
static uint64_t first_lost = UINT64_MAX, last_lost; /* of these forks, nothing can be known */
static void *newest;

static struct flock bytes(uint64_t first, uint64_t count, short type)
{
	return (struct flock){ .l_type = type, .l_start = (off_t)first, .l_len = (off_t)count };
}

bool pb_lifeline_lock(int fd, uint64_t first, uint64_t count, bool locked)
{
	struct flock range = bytes(first, count, locked ? F_RDLCK : F_UNLCK);

	return !fcntl(fd, F_OFD_SETLK, &range);
}

void *pb_lifeline_map(int fd)
{
	void *page = mmap(NULL, pb_page_size(), PROT_NONE, MAP_SHARED, fd, 0);

	return page == MAP_FAILED ? NULL : page;
}

int pb_lifeline_probe(int fd, uint64_t first, uint64_t count)
{
	struct flock range = bytes(first, count, F_WRLCK);

	return fcntl(fd, F_OFD_GETLK, &range) ? pb_errno() : range.l_type != F_UNLCK;
}

void pb_bequests_drop(struct pb_bequest **list)
{
	for (struct pb_bequest *first; (first = *list); free(first)) {
		*list = first->next;
		if (first->page)
			munmap(first->page, pb_page_size());
	}
}

uint64_t pb_fork_clock(void)
{
	return fork_clock;
}

static void lose_track_since(uint64_t first)
{
	first_lost = first < first_lost ? first : first_lost;
	last_lost = fork_clock;
}

/* The program may have closed it, and through another file everyone would look dead. */
static bool have_file(void)
{
	struct stat now;

	if (file >= 0 &&
	    (fstat(file, &now) || now.st_ino != identity.st_ino || now.st_dev != identity.st_dev)) {
		lose_track_since(first_in_file);
		file = -1;
	}
	return file >= 0;
}

static void close_file(void)
{
	pb_close(file);
	file = -1;
}

static void *new_lifeline(uint64_t time)
{
	void *page;
	int fd;

	if (!have_file()) {
		file = memfd_create("pinbuf-lifelines", MFD_CLOEXEC);
		first_in_file = time;
		if (file >= 0 && fstat(file, &identity))
			close_file();
	}
	fd = file < 0 ? -1 : open(pb_fd_path(file).text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	page = pb_lifeline_lock(fd, time, 1, true) ? pb_lifeline_map(fd) : NULL;
	pb_close(fd);
	return page;
}

uint64_t pb_lifeline_cast(void)
{
	int cancellation;

	pb_lock(&lock);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	newest = new_lifeline(fork_clock + 1);
	pthread_setcancelstate(cancellation, NULL);
	fork_clock++;
	if (!newest)
		lose_track_since(fork_clock);
	return fork_clock;
}

void pb_lifeline_hand_over(void)
{
	if (newest)
		munmap(newest, pb_page_size());
	fork_clock++;
	pb_unlock(&lock);
}

bool pb_descendants_live(uint64_t first, uint64_t last)
{
	int code = errno;
	bool live;

	if (first == last && !(first & 1))
		return false;
	pb_lock(&lock);
	live = have_file() && pb_lifeline_probe(file, first, last - first + 1);
	if (!live && file >= 0 && !pb_lifeline_probe(file, 0, fork_clock))
		close_file();
	live |= first <= last_lost && last >= first_lost;
	pb_unlock(&lock);
	errno = code;
	return live;
}

/* The child keeps the mappings, and hands them down. Its own forks get a file of their own. */
static void in_child(void)
{
	if (have_file())
		close_file();
	fork_clock += fork_clock & 1;
}

PB_ON_FORK(PB_FORK_BASE, NULL, NULL, in_child);

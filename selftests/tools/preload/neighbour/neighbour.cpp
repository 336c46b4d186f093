// SPDX-License-Identifier: GPL-2.0
/* A C++ library that starts before libpinbuf-preload, and allocates in its fork handlers. */
#include <mutex>
#include <new>
#include <pthread.h>

#include "neighbour.h"

static std::mutex lock;
static char *kept;
static int forks;

char *neighbour_new(size_t size)
{
	return new char[size];
}

void *neighbour_new_aligned(size_t size, size_t alignment)
{
	return operator new(size, std::align_val_t(alignment));
}

void neighbour_delete(char *ptr)
{
	delete[] ptr;
}

bool neighbour_new_throws(size_t size)
{
	try {
		kept = new char[size];
	} catch (const std::bad_alloc &) {
		return true;
	}
	return false;
}

static void replace_kept(size_t size)
{
	delete[] kept;
	kept = new char[size];
}

void neighbour_allocate_under_lock(size_t size)
{
	std::lock_guard<std::mutex> guard(lock);

	replace_kept(size);
}

int neighbour_forks(void)
{
	return forks;
}

static void before_fork()
{
	lock.lock();
	replace_kept(300000);
	forks++;
}

static void after_fork()
{
	replace_kept(200000);
	lock.unlock();
}

__attribute__((constructor)) static void start()
{
	pthread_atfork(before_fork, after_fork, after_fork);
}

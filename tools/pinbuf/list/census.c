// SPDX-License-Identifier: MIT
/* Going through all processes, and counting each region once. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../array.h"
#include "list.h"
#include "../procfs.h"

static int compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int by_identity(const void *left, const void *right)
{
	const struct holding *a = left, *b = right;

	return compare(b->backend == PINBUF_BACKEND_DEVICE, a->backend == PINBUF_BACKEND_DEVICE) ?:
		       compare(a->id, b->id);
}

static int by_size(const void *left, const void *right)
{
	const struct holding *a = left, *b = right;

	return compare(b->size, a->size) ?: by_identity(a, b);
}

static int by_bytes(const void *left, const void *right)
{
	const struct process *a = left, *b = right;

	return compare(b->bytes, a->bytes) ?: compare((uint64_t)a->pid, (uint64_t)b->pid);
}

static void merge_repeats(struct holdings *holdings)
{
	struct holding *items = holdings->items, *kept = items;

	if (!holdings->count)
		return;
	qsort(items, holdings->count, sizeof(*items), by_identity);
	for (const struct holding *next = items + 1; next < items + holdings->count; next++) {
		if (by_identity(kept, next)) {
			*++kept = *next;
			continue;
		}
		if (next->size > kept->size)
			kept->size = next->size;
		if (next->backend == PINBUF_BACKEND_URING)
			kept->backend = next->backend;
		if (!kept->address)
			kept->address = next->address;
	}
	holdings->count = (size_t)(kept - items) + 1;
	qsort(items, holdings->count, sizeof(*items), by_size);
}

static void describe(int directory, struct process *process)
{
	FILE *comm = open_in(directory, "comm");
	uint64_t uid = 0, locked_kib = 0;

	if (comm) {
		size_t length = fread(process->command, 1, sizeof(process->command), comm);

		process->command[length ? length - 1 : 0] = '\0';
		fclose(comm);
	}
	read_number(directory, "status", "Uid:", &uid);
	read_number(directory, "status", "VmLck:", &locked_kib);
	read_number(directory, "limits", "Max locked memory", &process->lock_limit);
	process->uid = (uid_t)uid;
	process->locked = locked_kib << 10;
}

static void visit(struct census *census, int directory, pid_t pid)
{
	struct process process = { .pid = pid };

	find_mapped(directory, &process.holdings);
	find_open(directory, &process.holdings);
	if (!process.holdings.count)
		return;
	merge_repeats(&process.holdings);
	measure_fallback(directory, &process.holdings);
	describe(directory, &process);
	/* What was read of a process that has ended meanwhile is patchy. */
	if (faccessat(directory, "status", F_OK, 0)) {
		free(process.holdings.items);
		return;
	}

	for (size_t i = 0; i < process.holdings.count; i++) {
		process.bytes += process.holdings.items[i].size;
		add_holding(&census->distinct, &process.holdings.items[i]);
	}
	census->processes = grow_array(census->processes, census->count, sizeof(process));
	census->processes[census->count++] = process;
}

int take_census(struct census *census)
{
	struct dirent *entry;
	DIR *proc;

	*census = (struct census){ 0 };
	proc = access("/proc/self", F_OK) ? NULL : opendir("/proc");
	if (!proc)
		return -errno;
	while ((entry = readdir(proc))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		/* This stays with the process, even if its ID is used again. */
		int directory = pid ? openat(dirfd(proc), entry->d_name,
					     O_RDONLY | O_DIRECTORY | O_CLOEXEC) :
				      -1;

		if (directory >= 0) {
			visit(census, directory, pid);
			close(directory);
		}
	}
	closedir(proc);

	merge_repeats(&census->distinct);
	if (census->count)
		qsort(census->processes, census->count, sizeof(*census->processes), by_bytes);
	return 0;
}

void free_census(struct census *census)
{
	for (size_t i = 0; i < census->count; i++)
		free(census->processes[i].holdings.items);
	free(census->processes);
	free(census->distinct.items);
}

/* SPDX-License-Identifier: MIT */
/* What /proc shows of the regions and pins that processes hold. */
#ifndef TOOLS_PINBUF_LIST_H
#define TOOLS_PINBUF_LIST_H

#include <sys/types.h>

#include <linux/pinbuf.h>
#include <pinbuf/settings.h>

/* On several nodes, or not known. */
#define NO_NODE (-1)

enum holding_kind {
	HOLDING_SHARED,
	HOLDING_PRIVATE, /* a private region, or memory that is pinned in place */
};

struct holding {
	enum pinbuf_backend backend;
	enum holding_kind kind;
	uint64_t id; /* the module's, or the inode number of a memfd */
	uint64_t address; /* of the fallback's memory, if it is mapped */
	uint64_t size, huge;
	int node;
	uid_t charged; /* by the module */
	enum pinbuf_guarantee guarantee;
	char name[PINBUF_NAME_SIZE];
};

struct holdings {
	struct holding *items;
	size_t count;
};

struct process {
	pid_t pid;
	uid_t uid;
	char command[32];
	uint64_t bytes;
	uint64_t locked, lock_limit;
	struct holdings holdings;
};

struct census {
	struct process *processes; /* those that hold something, the largest first */
	size_t count;
	struct holdings distinct; /* each region once, however many hold it */
};

struct user {
	uid_t uid;
	uint64_t bytes;
};

struct totals {
	bool has_module;
	uint64_t total, total_limit, user_limit; /* the module's own figures */
	uint64_t unlisted; /* the part of its total that no process shows */
	uint64_t bytes, fallback_bytes;
	struct user *users;
	size_t user_count;
};

/* Returns 0, or -errno if /proc cannot be read. Processes that it hides are left out. */
int take_census(struct census *census);
void free_census(struct census *census);

void add_holding(struct holdings *holdings, const struct holding *holding);

/* Each adds to @holdings from the /proc/PID directory @process. A region may come up repeatedly. */
void find_mapped(int process, struct holdings *holdings);
void find_open(int process, struct holdings *holdings);

/* Fills in the 2 MiB pages, node and guarantee of the fallback's memory. */
void measure_fallback(int process, struct holdings *holdings);

/* The caller frees totals->users. */
void add_up(const struct holdings *distinct, struct totals *totals);

void print_list(const struct census *census, const struct totals *totals);
void print_list_json(const struct census *census, const struct totals *totals);

#endif

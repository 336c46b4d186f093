/* SPDX-License-Identifier: MIT */
/* Turning ranges into jobs of one system call each: large ones are cut, and neighbours joined. */
#ifndef PB_FILE_SCHEDULE_H
#define PB_FILE_SCHEDULE_H

#include <pinbuf/file.h>

#include "base/lock.h"

/* Below this, a copy costs less than a system call. */
#define PB_SMALL_TRANSFER (64 * PB_KIB)
/* The span of a staged job: it should still be in the CPU's cache when it is handed out. */
#define PB_STAGE_SIZE (256 * PB_KIB)
#define PB_JOB_SIZE PB_HUGE_SIZE
#define PB_JOB_PIECES 64

struct pb_piece {
	uint64_t offset;
	char *data;
	uint32_t size;
	bool straight; /* the kernel can write to @data itself, and that is worth a system call */
};

/*
 * A span of the file. It goes to a stage, from which the pieces are copied, or else straight to
 * them: they are adjacent then, and PB_JOB_PIECES at most.
 */
struct pb_job {
	uint64_t offset;
	size_t size;
	const struct pb_piece *pieces;
	size_t count;
	bool staged;
};

struct pb_schedule {
	struct pb_piece *pieces; /* by offset */
	size_t count, room;
	uint64_t bytes;
	size_t block; /* jobs start and end at multiples of this, in the file and in memory */
	struct pb_lock lock; /* guards @next */
	size_t next;
};

/* Returns 0 or -ENOMEM. Destroy the schedule in either case. */
int pb_schedule_init(struct pb_schedule *schedule, const struct pinbuf_file_read *reads,
		     size_t count, size_t block);
void pb_schedule_destroy(struct pb_schedule *schedule);

/* False when none is left. A staged job is at most PB_STAGE_SIZE plus two blocks. */
bool pb_schedule_take(struct pb_schedule *schedule, struct pb_job *job);

#endif

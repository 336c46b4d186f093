// SPDX-License-Identifier: MIT
/* Turning ranges into jobs. This only does arithmetic. */
#include <stdlib.h>

#include "base/error.h"
#include "file/read/schedule.h"
#include "file/split.h"

/* Reading this much for nothing is cheaper than another system call. */
#define LARGEST_GAP (8 * PB_KIB)

static int add_piece(struct pb_schedule *schedule, struct pb_piece piece)
{
	if (schedule->count == schedule->room) {
		size_t room = pb_max(2 * schedule->room, 16);
		struct pb_piece *pieces = reallocarray(schedule->pieces, room, sizeof(*pieces));

		if (!pieces)
			return pb_fail_books();
		schedule->pieces = pieces;
		schedule->room = room;
	}
	schedule->pieces[schedule->count++] = piece;
	schedule->bytes += piece.size;
	return 0;
}

static int add_span(struct pb_schedule *schedule, const struct pinbuf_file_read *read, size_t from,
		    size_t to, bool straight)
{
	size_t limit = straight ? PB_JOB_SIZE : PB_STAGE_SIZE;

	while (from < to) {
		uint64_t offset = read->offset + from;
		size_t size = to - from <= limit ? to - from : limit - offset % limit;
		int err = add_piece(schedule, (struct pb_piece){ offset, (char *)read->data + from,
								 (uint32_t)size, straight });

		if (err)
			return err;
		from += size;
	}
	return 0;
}

static int add_read(struct pb_schedule *schedule, const struct pinbuf_file_read *read)
{
	size_t block = schedule->block;
	struct pb_split whole = pb_split(read->offset, read->size, block);
	size_t middle = whole.end - whole.start;
	bool in_step = ((uintptr_t)read->data - read->offset) % block == 0;
	bool whole_blocks = block > 1 && middle == read->size;
	int err;

	if (!in_step || (middle < PB_SMALL_TRANSFER && !whole_blocks))
		return add_span(schedule, read, 0, read->size, false);
	err = add_span(schedule, read, 0, whole.start, false);
	if (!err)
		err = add_span(schedule, read, whole.start, whole.end, true);
	if (!err)
		err = add_span(schedule, read, whole.end, read->size, false);
	return err;
}

static int by_offset(const void *left, const void *right)
{
	const struct pb_piece *a = left, *b = right;

	return (a->offset > b->offset) - (a->offset < b->offset);
}

int pb_schedule_init(struct pb_schedule *schedule, const struct pinbuf_file_read *reads,
		     size_t count, size_t block)
{
	*schedule = (struct pb_schedule){ .block = block };
	for (size_t i = 0; i < count; i++) {
		int err = add_read(schedule, &reads[i]);

		if (err)
			return err;
	}
	if (count > 1 && schedule->count > 1)
		qsort(schedule->pieces, schedule->count, sizeof(*schedule->pieces), by_offset);
	return 0;
}

void pb_schedule_destroy(struct pb_schedule *schedule)
{
	free(schedule->pieces);
}

static bool can_join(const struct pb_job *job, const struct pb_piece *piece)
{
	size_t distance = piece->offset - job->offset;

	if (piece->straight == job->staged)
		return false;
	if (job->staged)
		return distance <= job->size + LARGEST_GAP &&
		       distance + piece->size <= PB_STAGE_SIZE;
	return distance == job->size && distance + piece->size <= PB_JOB_SIZE &&
	       job->count < PB_JOB_PIECES;
}

static void gather(struct pb_schedule *schedule, struct pb_job *job)
{
	const struct pb_piece *piece = &schedule->pieces[schedule->next];
	const struct pb_piece *end = &schedule->pieces[schedule->count];

	*job = (struct pb_job){ piece->offset, piece->size, piece, 1, !piece->straight };
	while (++piece < end && can_join(job, piece)) {
		job->size = pb_max(job->size, piece->offset + piece->size - job->offset);
		job->count++;
	}
	schedule->next += job->count;
}

bool pb_schedule_take(struct pb_schedule *schedule, struct pb_job *job)
{
	uint64_t end;
	bool found;

	pb_lock(&schedule->lock);
	found = schedule->next < schedule->count;
	if (found)
		gather(schedule, job);
	pb_unlock(&schedule->lock);
	if (!found)
		return false;

	if (job->count == 1 && schedule->block == 1)
		job->staged = false;
	end = pb_align_up(job->offset + job->size, schedule->block);
	job->offset = pb_align_down(job->offset, schedule->block);
	job->size = end - job->offset;
	return true;
}

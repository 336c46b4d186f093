// SPDX-License-Identifier: MIT
/* Turning reads into segments, and segments into requests. */
#include <stdlib.h>

#include "file/read/schedule.h"
#include "file/split.h"

void pb_schedule_init(struct pb_schedule *schedule, struct pb_file *source, size_t direct_request)
{
	*schedule = (struct pb_schedule){
		.source = source,
		.direct_request = direct_request,
		.probed_window = UINT64_MAX,
	};
	if (source->descriptor)
		pb_descriptor_refresh(source->descriptor);
}

void pb_schedule_destroy(struct pb_schedule *schedule)
{
	free(schedule->segments);
}

static size_t largest_request(const struct pb_schedule *schedule, const struct pb_segment *segment)
{
	if (segment->direct)
		return schedule->direct_request;
	return segment->staged ? PB_STAGED_REQUEST : PB_CACHED_REQUEST;
}

/* Reading this much for nothing is cheaper than another request. */
static size_t largest_gap(const struct pb_segment *segment)
{
	return segment->direct ? PB_SMALL_TRANSFER : 8 * PB_KIB;
}

/* Looks at the far end, since the kernel's read-ahead brings in the start of what is cold. */
static bool goes_direct(struct pb_schedule *schedule, uint64_t offset, size_t size)
{
	uint64_t last = offset + pb_min(size, PB_CACHED_REQUEST) - 1;

	if (schedule->probed_window != last / PB_STAGED_REQUEST) {
		schedule->probed_window = last / PB_STAGED_REQUEST;
		schedule->probed_direct = pb_file_reads_directly(schedule->source, last);
	}
	return schedule->probed_direct;
}

/* As many narrow rows as one staged request holds. False if they are better read one by one. */
static bool shape_rows(const struct pb_schedule *schedule, struct pb_segment *segment,
		       const struct pb_read *read, size_t left)
{
	size_t limit = largest_request(schedule, segment);

	if (read->width >= PB_SMALL_TRANSFER || read->pitch - read->width > largest_gap(segment) ||
	    read->pitch > limit)
		return false;
	segment->width = (uint32_t)read->width;
	segment->pitch = (uint32_t)read->pitch;
	segment->rows = (uint32_t)pb_min(left / read->width, limit / read->pitch);
	return true;
}

/* The start of @size adjacent bytes: a partial page, or else as much as a request takes. */
static void shape_run(const struct pb_schedule *schedule, struct pb_segment *segment, size_t size,
		      bool is_large)
{
	size_t block = segment->direct ? pb_page_size() : 1, limit;
	struct pb_split whole = pb_split(segment->offset, size, block);
	size_t middle = whole.end - whole.start;
	bool in_step = ((uintptr_t)segment->data - segment->offset) % block == 0;

	if (in_step && middle && (is_large || (segment->direct && middle == size))) {
		segment->staged = whole.start;
		size = segment->staged ? whole.start : middle;
	}
	limit = largest_request(schedule, segment);
	segment->width = (uint32_t)(size <= limit ? size : limit - segment->offset % limit);
}

static int append(struct pb_schedule *schedule, const struct pb_segment *segment)
{
	if (schedule->count == schedule->room) {
		size_t room = pb_max(2 * schedule->room, 16);
		struct pb_segment *more = reallocarray(schedule->segments, room, sizeof(*more));

		if (!more)
			return pb_fail_metadata();
		schedule->segments = more;
		schedule->room = room;
	}
	if (schedule->count && segment->offset < schedule->segments[schedule->count - 1].offset)
		schedule->unsorted = true;
	schedule->segments[schedule->count++] = *segment;
	return 0;
}

int pb_schedule_add(struct pb_schedule *schedule, const struct pb_read *read)
{
	bool is_large = (read->width ? read->width : read->size) >= PB_SMALL_TRANSFER;

	for (size_t at = 0, size; at < read->size; at += size) {
		size_t run = pb_read_run(read, at);
		struct pb_segment segment = {
			.offset = pb_read_offset(read, at),
			.data = read->data + at,
			.rows = 1,
			.staged = true,
		};

		segment.direct = goes_direct(schedule, segment.offset, run);
		if (!read->width || run < read->width ||
		    !shape_rows(schedule, &segment, read, read->size - at))
			shape_run(schedule, &segment, run, is_large);
		if (append(schedule, &segment))
			return -ENOMEM;
		size = (size_t)segment.rows * segment.width;
		schedule->bytes += size;
		schedule->direct_bytes += segment.direct ? size : 0;
	}
	return 0;
}

static int by_offset(const void *left, const void *right)
{
	const struct pb_segment *a = left, *b = right;

	return (a->offset > b->offset) - (a->offset < b->offset);
}

void pb_schedule_sort(struct pb_schedule *schedule)
{
	if (schedule->unsorted)
		qsort(schedule->segments, schedule->count, sizeof(*schedule->segments), by_offset);
}

static bool can_join(const struct pb_schedule *schedule, const struct pb_request *request,
		     const struct pb_segment *segment)
{
	if (segment->staged != request->staged || segment->direct != request->direct ||
	    pb_segment_end(segment) - request->offset > largest_request(schedule, segment))
		return false;
	if (request->staged)
		return segment->offset <= request->needed_end + largest_gap(segment);
	return segment->offset == request->needed_end && request->count < PB_REQUEST_SEGMENTS;
}

static void gather(struct pb_schedule *schedule, struct pb_request *request)
{
	const struct pb_segment *segment = &schedule->segments[schedule->next];

	*request = (struct pb_request){
		.offset = segment->offset,
		.segments = segment,
		.staged = segment->staged,
		.direct = segment->direct,
	};
	do {
		request->needed_end = pb_max(request->needed_end, pb_segment_end(segment++));
		request->count++;
	} while (++schedule->next < schedule->count && can_join(schedule, request, segment));
}

bool pb_schedule_take(struct pb_schedule *schedule, struct pb_request *request)
{
	size_t block;
	bool found;

	pb_lock(&schedule->lock);
	found = schedule->next < schedule->count;
	if (found)
		gather(schedule, request);
	pb_unlock(&schedule->lock);
	if (!found)
		return false;

	if (!request->direct && request->count == 1 && request->segments->rows == 1)
		request->staged = false;
	block = request->direct ? pb_page_size() : 1;
	request->offset = pb_align_down(request->offset, block);
	request->size = pb_align_up(request->needed_end, block) - request->offset;
	request->needed_end = pb_min(request->needed_end, schedule->source->size);
	return true;
}

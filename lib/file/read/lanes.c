// SPDX-License-Identifier: MIT
/* Lanes, and the memory that their requests read into. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <pinbuf/copy.h>

#include "base/addresses.h"
#include "file/read/lanes.h"

struct pb_lanes *pb_lanes_new(size_t count, size_t size)
{
	struct pb_lanes *lanes = pb_zalloc(sizeof(*lanes) + count * sizeof(*lanes->all));

	if (!lanes)
		return NULL;
	lanes->aio = count > 1 ? pb_aio_get() : NULL;
	lanes->stage_size = size + 2 * pb_page_size();
	lanes->count = count;
	for (size_t i = 1; i < count; i++)
		lanes->all[i - 1].next_idle = &lanes->all[i];
	lanes->idle = lanes->all;
	return lanes;
}

void pb_lanes_free(struct pb_lanes *lanes)
{
	if (lanes->aio)
		pb_aio_put(lanes->aio);
	if (lanes->count == 1)
		free(lanes->stages);
	else if (lanes->stages)
		munmap(lanes->stages, lanes->count * lanes->stage_size);
	free(lanes);
}

/* A disk fills huge pages several times faster, since a request then has few scattered parts. */
static char *map_stages(size_t size)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
	char *stages = pb_reserve_aligned(size, pb_huge_size());

	if (!stages)
		return NULL;
	if (mmap(stages, size, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) {
		munmap(stages, size);
		return NULL;
	}
	madvise(stages, size, MADV_HUGEPAGE);
	return stages;
}

int pb_lane_aim(struct pb_lanes *lanes, struct pb_lane *lane)
{
	const struct pb_request *request = &lane->request;

	lane->done = 0;
	lane->first = 0;
	lane->count = request->staged ? 1 : (int)request->count;
	if (!request->staged) {
		for (int i = 0; i < lane->count; i++)
			lane->iov[i] = (struct iovec){ request->segments[i].data,
						       request->segments[i].width };
		return 0;
	}
	if (!lanes->stages && lanes->count == 1)
		lanes->stages = aligned_alloc(pb_page_size(), lanes->stage_size);
	else if (!lanes->stages)
		lanes->stages = map_stages(lanes->count * lanes->stage_size);
	if (!lanes->stages)
		return pb_fail_metadata();
	lane->stage = lanes->stages + (size_t)(lane - lanes->all) * lanes->stage_size;
	lane->iov[0] = (struct iovec){ lane->stage, request->size };
	return 0;
}

void pb_lane_advance(struct pb_lane *lane, size_t bytes)
{
	lane->done += bytes;
	while (bytes) {
		struct iovec *iov = &lane->iov[lane->first];
		size_t step = pb_min(bytes, iov->iov_len);

		iov->iov_base = (char *)iov->iov_base + step;
		iov->iov_len -= step;
		bytes -= step;
		if (!iov->iov_len)
			lane->first++;
	}
}

/* The strided copy refuses only what overlaps or overflows, which a stage's rows cannot. */
static void copy_rows(const struct pb_segment *segment, const char *from)
{
	ptrdiff_t pitch = segment->pitch;
	size_t rows = segment->rows;

	if (rows == 1)
		memcpy(segment->data, from, segment->width);
	else
		pinbuf_copy_strided(segment->data, NULL, from, &pitch, &rows, 1, segment->width);
}

size_t pb_lane_deliver(const struct pb_lane *lane)
{
	const struct pb_request *request = &lane->request;
	size_t bytes = 0;

	for (size_t i = 0; i < request->count; i++) {
		const struct pb_segment *segment = &request->segments[i];

		if (request->staged)
			copy_rows(segment, lane->stage + (segment->offset - request->offset));
		bytes += (size_t)segment->rows * segment->width;
	}
	return bytes;
}

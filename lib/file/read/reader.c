// SPDX-License-Identifier: MIT
/*
 * Running a schedule of reads on the worker threads. Each keeps several direct requests in flight,
 * and makes the others as it meets them. Either way finish() completes a request with plain reads,
 * and is the one place that deals with short reads and errors.
 */
#include <inttypes.h>
#include <pthread.h>

#include "base/workers.h"
#include "file/read/lanes.h"
#include "file/read/reader.h"
#include "file/read/spool.h"

/* Less in flight leaves a disk idle while its thread clears memory; more gains nothing. */
#define DEFAULT_DEPTH 16
#define DEFAULT_READ_SIZE PB_MIB

/* One schedule under way. */
struct run {
	struct pb_reader *reader;
	struct pb_schedule *schedule;
	struct pb_file *source;
	bool deep; /* it has enough direct requests to keep some in flight */
};

void pb_reader_init(struct pb_reader *reader, size_t depth, size_t read_size)
{
	*reader = (struct pb_reader){
		.tally.caller = pthread_self(),
		.depth = depth ? depth : DEFAULT_DEPTH,
		.read_size = pb_align_up(read_size ? read_size : DEFAULT_READ_SIZE, pb_page_size()),
	};
}

static void free_lanes(struct pb_lanes *lanes)
{
	for (struct pb_lanes *next; lanes; lanes = next) {
		next = lanes->next;
		pb_lanes_free(lanes);
	}
}

void pb_reader_destroy(struct pb_reader *reader)
{
	int saved = errno;

	free_lanes(reader->single_lanes);
	free_lanes(reader->deep_lanes);
	pb_error_clear(&reader->error);
	errno = saved;
}

void pb_reader_fail(struct pb_reader *reader)
{
	if (!atomic_exchange(&reader->failed, true))
		pb_error_save(&reader->error);
}

int pb_reader_result(struct pb_reader *reader)
{
	return atomic_exchange(&reader->failed, false) ? pb_error_restore(&reader->error) : 0;
}

static struct pb_descriptor *descriptor_for(const struct run *run, const struct pb_lane *lane)
{
	struct pb_file *source = run->source;

	return lane->request.direct && source->bypass ? source->bypass : source->descriptor;
}

static void advance(const struct run *run, struct pb_lane *lane, size_t bytes)
{
	pb_tally_transfer(&run->reader->tally, bytes,
			  atomic_load(&descriptor_for(run, lane)->direct), lane->request.staged);
	pb_lane_advance(lane, bytes);
}

static int fail_at_early_end(const struct pb_file *source, uint64_t offset)
{
	return pb_fail(EIO,
		       "%s ends at byte %" PRIu64 " or before, but had %" PRIu64
		       " bytes when it was opened; load it when nothing is changing it",
		       source->name, offset, source->size);
}

static int go_buffered(struct pb_file *source, struct pb_descriptor *descriptor, uint64_t end)
{
	/* A file that shrank leaves the rest of a read unaligned, which gives the same error. */
	int err = pb_file_check_shrinkage(source, end);

	if (err)
		return err;
	if (source->must_be_direct)
		return pb_fail_not_direct(source->name);
	if (!pb_descriptor_set_direct(descriptor, false))
		return pb_fail(EINVAL, "%s has O_DIRECT, but refuses such reads; open it without",
			       source->name);
	return 0;
}

static int read_rest(const struct run *run, struct pb_lane *lane)
{
	struct pb_descriptor *descriptor = descriptor_for(run, lane);
	uint64_t end = lane->request.needed_end;
	struct pb_file *source = run->source;
	int err = 0;

	pb_read_ahead(&source->ahead, lane->request.offset, lane->request.size);
	while (!err && lane->request.offset + lane->done < end) {
		uint64_t offset = lane->request.offset + lane->done;
		bool direct = atomic_load(&descriptor->direct);
		ssize_t got;

		/* Another user of the descriptor has met a refusal. */
		if (source->must_be_direct && !direct)
			return pb_fail_not_direct(source->name);
		got = preadv(descriptor->fd, &lane->iov[lane->first], lane->count - lane->first,
			     (off_t)offset);
		if (got > 0)
			advance(run, lane, (size_t)got);
		else if (!got)
			err = fail_at_early_end(source, offset);
		else if (direct && pb_direct_was_refused(descriptor, source->must_be_direct))
			err = go_buffered(source, descriptor, end);
		else if (errno != EINTR)
			err = pb_fail_file(errno, "read", source->name);
	}
	return err;
}

static void finish(const struct run *run, struct pb_lane *lane)
{
	struct pb_reader *reader = run->reader;

	if (!pb_load(&reader->failed) &&
	    (read_rest(run, lane) ||
	     pb_tally_advance(&reader->tally, pb_lane_deliver(lane), run->source->name)))
		pb_reader_fail(reader);
}

static bool launch(const struct run *run, struct pb_lanes *lanes, struct pb_lane *lane)
{
	struct pb_descriptor *descriptor = descriptor_for(run, lane);

	return lanes->aio && atomic_load(&descriptor->direct) &&
	       pb_aio_start(lanes->aio, descriptor->fd, lane->iov, lane->count,
			    lane->request.offset, (unsigned int)(lane - lanes->all));
}

/* Works on until all lanes are in flight, or nothing is left. Returns how many it has launched. */
static size_t fill_lanes(const struct run *run, struct pb_lanes *lanes)
{
	size_t launched = 0;

	while (lanes->idle && !pb_load(&run->reader->failed) &&
	       pb_schedule_take(run->schedule, &lanes->idle->request)) {
		struct pb_lane *lane = lanes->idle;

		if (pb_lane_aim(lanes, lane)) {
			pb_reader_fail(run->reader);
		} else if (launch(run, lanes, lane)) {
			lanes->idle = lane->next_idle;
			launched++;
		} else {
			finish(run, lane);
		}
	}
	return launched;
}

/* False if reads may still be in flight. */
static bool work_lanes(const struct run *run, struct pb_lanes *lanes)
{
	for (size_t in_flight = 0; (in_flight += fill_lanes(run, lanes)); in_flight--) {
		struct pb_lane *lane;
		unsigned int tag;
		size_t bytes;

		if (!pb_aio_wait(lanes->aio, &tag, &bytes)) {
			pb_set_file_error(errno, "wait for a read of", run->source->name);
			return false;
		}
		lane = &lanes->all[tag];
		if (bytes)
			advance(run, lane, bytes);
		finish(run, lane);
		lane->next_idle = lanes->idle;
		lanes->idle = lane;
	}
	return true;
}

static void run_on_thread(void *context, size_t index)
{
	const struct run *run = context;
	struct pb_reader *reader = run->reader;
	struct pb_lanes **unused = run->deep ? &reader->deep_lanes : &reader->single_lanes;
	struct pb_lanes *lanes;

	pb_lock(&reader->lock);
	lanes = *unused;
	if (lanes)
		*unused = lanes->next;
	pb_unlock(&reader->lock);
	if (!lanes)
		lanes = pb_lanes_new(run->deep ? reader->depth : 1,
				     pb_max(reader->read_size, PB_STAGED_REQUEST));
	if (!lanes || !work_lanes(run, lanes)) {
		pb_reader_fail(reader);
		if (lanes)
			pb_lanes_free(lanes);
		return;
	}
	pb_lock(&reader->lock);
	lanes->next = *unused;
	*unused = lanes;
	pb_unlock(&reader->lock);
}

void pb_reader_add(struct pb_reader *reader, struct pb_schedule *schedule,
		   const struct pb_read *read)
{
	if (pb_load(&reader->failed))
		return;
	if (!schedule->source->sized)
		pb_spool_copy(schedule->source, read);
	else if (pb_schedule_add(schedule, read))
		pb_reader_fail(reader);
}

void pb_reader_run_part(struct pb_reader *reader, struct pb_schedule *schedule)
{
	/* One read has up to three segments: its unaligned ends and its middle. */
	bool deep = schedule->direct_bytes > (schedule->count > 3 ? 0 : reader->read_size / 2);
	struct run run = { reader, schedule, schedule->source, deep };
	/* A segment costs about as much as 4 KiB, however small it is. */
	size_t shares = (schedule->bytes + schedule->count * 4 * PB_KIB) / PB_CACHED_REQUEST;
	int cancel_state;

	if (schedule->count) {
		pb_schedule_sort(schedule);
		/* The kernel writes to the caller's memory until the last read has ended. */
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		pb_parallel(shares > 1 ? pb_min(shares, pb_parallelism()) : 1, run_on_thread, &run);
		pthread_setcancelstate(cancel_state, NULL);
	}
	pb_schedule_destroy(schedule);
}

void pb_reader_run(struct pb_reader *reader, struct pb_schedule *schedule)
{
	pb_reader_run_part(reader, schedule);
	if (!pb_load(&reader->failed) && pb_file_check_version(schedule->source))
		pb_reader_fail(reader);
}

void pb_reader_read(struct pb_reader *reader, struct pb_file *source, const struct pb_read *reads,
		    size_t count)
{
	struct pb_schedule schedule;

	pb_schedule_init(&schedule, source, reader->read_size);
	for (size_t i = 0; i < count; i++)
		pb_reader_add(reader, &schedule, &reads[i]);
	pb_reader_run(reader, &schedule);
}

int pb_read_range(struct pb_file *source, uint64_t offset, size_t size, void *data)
{
	struct pb_read read = { .offset = offset, .size = size, .data = data };
	struct pb_reader reader;
	int err;

	pb_reader_init(&reader, 0, 0);
	pb_reader_read(&reader, source, &read, 1);
	err = pb_reader_result(&reader);
	pb_reader_destroy(&reader);
	return err;
}

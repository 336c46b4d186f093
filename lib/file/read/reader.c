// SPDX-License-Identifier: MIT
/*
 * Running a schedule of reads. Buffered jobs are copies, so they go to the worker threads; direct
 * ones are the device's work, so one thread keeps many in flight. Either way finish() completes a
 * job with plain reads, and is the one place that deals with short reads and errors.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/workers.h"
#include "file/read/aio.h"
#include "file/read/reader.h"
#include "file/read/schedule.h"

struct reader {
	struct pb_file *source;
	struct pb_tally *tally;
	struct pb_schedule schedule;
	pthread_t caller;
	uint64_t told; /* the progress that the caller last heard of */
	atomic_bool failed; /* whoever sets it first fills in @error */
	struct pb_error error;
};

/* One job under way. */
struct lane {
	struct pb_job job;
	size_t done;
	void *stage; /* made on first need */
	struct iovec iov[PB_JOB_PIECES]; /* from @first to @count is still to be filled */
	int first, count;
};

static void give_up(struct reader *reader)
{
	if (!atomic_exchange(&reader->failed, true))
		pb_error_save(&reader->error);
}

/* False if there is no job left for @lane, or the read has failed. */
static bool begin(struct reader *reader, struct lane *lane)
{
	const struct pb_job *job = &lane->job;
	size_t page = pb_page_size();

	if (pb_load(&reader->failed) || !pb_schedule_take(&reader->schedule, &lane->job))
		return false;
	lane->done = 0;
	lane->first = 0;
	lane->count = job->staged ? 1 : (int)job->count;
	if (!job->staged) {
		for (int i = 0; i < lane->count; i++)
			lane->iov[i] = (struct iovec){ job->pieces[i].data, job->pieces[i].size };
		return true;
	}
	if (!lane->stage)
		lane->stage = aligned_alloc(page, PB_STAGE_SIZE + 2 * page);
	if (!lane->stage) {
		(void)pb_fail_books();
		give_up(reader);
		return false;
	}
	lane->iov[0] = (struct iovec){ lane->stage, job->size };
	return true;
}

static void advance(struct reader *reader, struct lane *lane, size_t bytes)
{
	pb_tally_transfer(reader->tally, bytes, atomic_load(&reader->source->descriptor->direct),
			  lane->job.staged);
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

/* What the job must deliver: all but the padding after its last piece, or after the file. */
static uint64_t needed_end(const struct reader *reader, const struct pb_job *job)
{
	uint64_t end = 0;

	for (size_t i = 0; i < job->count; i++)
		end = pb_max(end, job->pieces[i].offset + job->pieces[i].size);
	return pb_min(end, reader->source->size);
}

static int fail_at_early_end(const struct pb_file *source, uint64_t offset)
{
	return pb_fail(EIO,
		       "%s ends at byte %" PRIu64 " or before, but had %" PRIu64
		       " bytes when it was opened; load it when nothing is changing it",
		       source->name, offset, source->size);
}

static int go_buffered(struct pb_file *source, uint64_t end)
{
	/* A file that shrank leaves the rest of a read unaligned, which gives the same error. */
	int err = pb_file_check_shrinkage(source, end);

	if (err)
		return err;
	if (source->must_be_direct)
		return pb_fail_not_direct(source->name);
	if (!pb_descriptor_set_direct(source->descriptor, false))
		return pb_fail(EINVAL, "%s has O_DIRECT, but refuses such reads; open it without",
			       source->name);
	return 0;
}

static int read_rest(struct reader *reader, struct lane *lane)
{
	struct pb_file *source = reader->source;
	uint64_t end = needed_end(reader, &lane->job);
	int err = 0;

	while (!err && lane->job.offset + lane->done < end) {
		uint64_t offset = lane->job.offset + lane->done;
		bool direct = atomic_load(&source->descriptor->direct);
		ssize_t got;

		/* Another user of the descriptor has met a refusal. */
		if (source->must_be_direct && !direct)
			return pb_fail_not_direct(source->name);
		got = preadv(source->descriptor->fd, &lane->iov[lane->first],
			     lane->count - lane->first, (off_t)offset);
		if (got > 0)
			advance(reader, lane, (size_t)got);
		else if (!got)
			err = fail_at_early_end(source, offset);
		else if (direct &&
			 pb_direct_was_refused(source->descriptor, source->must_be_direct))
			err = go_buffered(source, end);
		else if (errno != EINTR)
			err = pb_fail_file(errno, "read", source->name);
	}
	return err;
}

static int tell_caller(struct reader *reader)
{
	uint64_t done = pb_load(&reader->tally->done);

	if (!pthread_equal(pthread_self(), reader->caller) || done - reader->told < PB_JOB_SIZE)
		return 0;
	reader->told = done;
	return pb_tally_tell(reader->tally, reader->source->name);
}

static void finish(struct reader *reader, struct lane *lane)
{
	const struct pb_job *job = &lane->job;
	size_t bytes = 0;

	if (pb_load(&reader->failed))
		return;
	if (read_rest(reader, lane)) {
		give_up(reader);
		return;
	}
	for (size_t i = 0; i < job->count; i++) {
		const struct pb_piece *piece = &job->pieces[i];

		if (job->staged)
			memcpy(piece->data, (char *)lane->stage + (piece->offset - job->offset),
			       piece->size);
		bytes += piece->size;
	}
	pb_tally_add(&reader->tally->done, bytes);
	if (tell_caller(reader))
		give_up(reader);
}

static void run_on_thread(void *context, size_t index)
{
	struct reader *reader = context;
	struct lane lane;

	lane.stage = NULL;
	while (begin(reader, &lane))
		finish(reader, &lane);
	free(lane.stage);
}

/* Gives the lane its next job. True if that is now in flight. */
static bool launch(struct reader *reader, struct pb_aio *aio, struct lane *lanes, unsigned int tag)
{
	struct pb_descriptor *descriptor = reader->source->descriptor;
	struct lane *lane = &lanes[tag];

	while (begin(reader, lane)) {
		if (atomic_load(&descriptor->direct) &&
		    pb_aio_start(aio, descriptor->fd, lane->iov, lane->count, lane->job.offset,
				 tag))
			return true;
		finish(reader, lane);
	}
	return false;
}

static void keep_in_flight(struct reader *reader, struct pb_aio *aio, struct lane *lanes)
{
	unsigned int in_flight = 0, tag;
	size_t bytes;

	while (in_flight < PB_AIO_DEPTH && launch(reader, aio, lanes, in_flight))
		in_flight++;
	while (in_flight) {
		if (!pb_aio_wait(aio, &tag, &bytes)) {
			pb_set_file_error(errno, "wait for a read of", reader->source->name);
			give_up(reader);
			return;
		}
		if (bytes)
			advance(reader, &lanes[tag], bytes);
		finish(reader, &lanes[tag]);
		if (!launch(reader, aio, lanes, tag))
			in_flight--;
	}
}

/* False, with nothing done, if the kernel has no asynchronous reads for us. */
static bool run_async(struct reader *reader)
{
	struct lane *lanes = calloc(PB_AIO_DEPTH, sizeof(*lanes));
	struct pb_aio *aio = lanes ? pb_aio_get() : NULL;

	if (!aio) {
		free(lanes);
		return false;
	}
	keep_in_flight(reader, aio, lanes);
	pb_aio_put(aio);
	for (size_t i = 0; i < PB_AIO_DEPTH; i++)
		free(lanes[i].stage);
	free(lanes);
	return true;
}

static void run(struct reader *reader)
{
	const struct pb_schedule *schedule = &reader->schedule;
	/* A piece costs about as much as a page, however small it is. */
	size_t shares = (schedule->bytes + schedule->count * 4 * PB_KIB) / PB_JOB_SIZE;

	/* One range has up to three pieces: its unaligned ends and its middle. */
	if (schedule->block > 1 && (schedule->count > 3 || shares > 1) && run_async(reader))
		return;
	pb_parallel(shares > 1 ? pb_min(shares, pb_parallelism()) : 1, run_on_thread, reader);
}

int pb_read_ranges(struct pb_file *source, const struct pinbuf_file_read *reads, size_t count,
		   struct pb_tally *tally)
{
	size_t block = pb_descriptor_is_still_direct(source->descriptor) ? pb_page_size() : 1;
	struct pb_tally unused = { 0 };
	struct reader reader = {
		.source = source,
		.tally = tally ? tally : &unused,
		.caller = pthread_self(),
	};
	int cancel_state, err;

	err = pb_schedule_init(&reader.schedule, reads, count, block);
	if (!err) {
		/* The kernel writes to the caller's memory until the last read has ended. */
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		run(&reader);
		pthread_setcancelstate(cancel_state, NULL);
	}
	if (pb_load(&reader.failed))
		err = pb_error_restore(&reader.error);
	pb_schedule_destroy(&reader.schedule);
	return err;
}

// SPDX-License-Identifier: MIT
/* Counting a call's transfers. */
#include "base/error.h"
#include "base/fence.h"
#include "base/sized.h"
#include "file/tally.h"

#define PROGRESS_STEP (2 * PB_MIB)

void pb_tally_transfer(struct pb_tally *tally, size_t bytes, bool direct, bool staged)
{
	pb_tally_add(&tally->transfers, 1);
	pb_tally_add(direct ? &tally->direct_bytes : &tally->buffered_bytes, bytes);
	if (staged)
		pb_tally_add(&tally->staged_bytes, bytes);
}

static int check_cancel(const struct pb_tally *tally, const char *name)
{
	if (tally->cancel && !pb_fence_is_pending(tally->cancel))
		return pb_fail(ECANCELED, "its cancel fence ended the load of %s", name);
	return 0;
}

int pb_tally_tell(struct pb_tally *tally, const char *name)
{
	/* The padding of a direct read can carry the count past the total. */
	uint64_t done = pb_min(pb_load(&tally->done), tally->total);

	if (tally->progress && tally->progress(done, tally->total, tally->context))
		return pb_fail(ECANCELED, "the progress callback cancelled the transfer of %s",
			       name);
	return check_cancel(tally, name);
}

int pb_tally_advance(struct pb_tally *tally, size_t bytes, const char *name)
{
	int err = 0;

	pb_tally_add(&tally->done, bytes);
	if (!tally->progress)
		return check_cancel(tally, name);
	if (!tally->in_background && !pthread_equal(pthread_self(), tally->caller)) {
		pb_cond_wake_all(&tally->moved);
	} else if (!atomic_exchange(&tally->telling, true)) {
		if (pb_load(&tally->done) - tally->told >= PROGRESS_STEP) {
			tally->told = pb_load(&tally->done);
			err = pb_tally_tell(tally, name);
		}
		pb_publish(&tally->telling, false);
	}
	return err ?: check_cancel(tally, name);
}

int pb_tally_report(struct pb_tally *tally, struct pinbuf_file_report *report)
{
	struct pinbuf_file_report ours = {
		.direct_bytes = pb_load(&tally->direct_bytes),
		.buffered_bytes = pb_load(&tally->buffered_bytes),
		.staged_bytes = pb_load(&tally->staged_bytes),
		.transfers = pb_load(&tally->transfers),
	};

	return report ? pb_sized_out(report, &ours, "pinbuf_file_report") : 0;
}

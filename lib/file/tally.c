// SPDX-License-Identifier: MIT
/* Counting a call's transfers. */
#include "base/error.h"
#include "base/sized.h"
#include "file/tally.h"

void pb_tally_transfer(struct pb_tally *tally, size_t bytes, bool direct, bool staged)
{
	pb_tally_add(&tally->transfers, 1);
	pb_tally_add(direct ? &tally->direct_bytes : &tally->buffered_bytes, bytes);
	if (staged)
		pb_tally_add(&tally->staged_bytes, bytes);
}

int pb_tally_tell(struct pb_tally *tally, const char *name)
{
	/* The padding of a direct read can carry the count past the total. */
	uint64_t done = pb_min(pb_load(&tally->done), tally->total);

	if (tally->progress && tally->progress(done, tally->total, tally->context))
		return pb_fail(ECANCELED, "the progress callback cancelled the transfer of %s",
			       name);
	return 0;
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

// SPDX-License-Identifier: MIT
/* What "pinbuf load" says about the buffers that it got. */
#include <inttypes.h>
#include <math.h>

#include "../crc32.h"
#include "../json.h"
#include "report.h"
#include "../text.h"

/* Asking the kernel is slow, so one answer serves all the buffers in a row that share memory. */
struct huge_answer {
	const void *base;
	double share;
};

static double huge_share_around(struct pinbuf *buf, struct huge_answer *last)
{
	struct pinbuf_region_info region = { .struct_size = sizeof(region) };
	struct pinbuf_info block = { .struct_size = sizeof(block) };
	size_t huge;

	if (pinbuf_region_of(pinbuf_data(buf), &region)) {
		if (pinbuf_lookup(pinbuf_data(buf), &block))
			return NAN;
		region.base = block.base;
		region.size = block.size;
	}
	if (region.base != last->base) {
		last->base = region.base;
		last->share = pinbuf_huge_bytes(region.base, region.size, &huge) ?
				      NAN :
				      (double)huge / (double)region.size;
	}
	return last->share;
}

void examine_buffers(struct load_report *report, struct pinbuf *const *bufs)
{
	struct huge_answer last = { 0 };
	double huge_bytes = 0;

	for (size_t i = 0; i < report->ranges; i++)
		report->crc = crc32_update(report->crc, pinbuf_data(bufs[i]), pinbuf_size(bufs[i]));

	/* By now the pages of a map have been touched, and can be counted. */
	report->guarantee = pinbuf_guarantee_of(bufs[0]);
	for (size_t i = 0; i < report->ranges; i++) {
		enum pinbuf_guarantee guarantee = pinbuf_guarantee_of(bufs[i]);
		size_t size = pinbuf_size(bufs[i]);

		if (!size)
			continue;
		if (!report->size || guarantee < report->guarantee)
			report->guarantee = guarantee;
		report->size += size;
		huge_bytes += (double)size * huge_share_around(bufs[i], &last);
	}
	report->huge_share = report->size ? huge_bytes / (double)report->size : 0;
}

static uint64_t bytes_a_second(const struct load_report *report)
{
	return report->seconds > 0 ? (uint64_t)((double)report->size / report->seconds) : 0;
}

void print_load_report(FILE *out, const struct load_report *report)
{
	for (size_t i = 0; i < report->file_count; i++) {
		fputs("file         ", out);
		print_escaped(out, report->files[i]);
		fputc('\n', out);
	}
	fprintf(out, "size         %s (%" PRIu64 " bytes", format_size(report->size).text,
		report->size);
	if (report->ranges > report->file_count)
		fprintf(out, " in %zu ranges", report->ranges);
	fprintf(out, ")\nmode         %s\n", report->mode);
	fprintf(out, "guarantee    %s\n", pinbuf_guarantee_name(report->guarantee));
	if (isnan(report->huge_share))
		fputs("2 MiB pages  unknown\n", out);
	else
		fprintf(out, "2 MiB pages  %.0f%%\n", 100 * report->huge_share);
	fprintf(out, "time         %.1f ms\n", 1e3 * report->seconds);
	fprintf(out, "rate         %s/s\n", format_size(bytes_a_second(report)).text);
	fprintf(out, "crc32        %08" PRIx32 "\n", report->crc);
}

void print_load_report_json(FILE *out, const struct load_report *report)
{
	struct json json = { .out = out };
	char crc[9];

	snprintf(crc, sizeof(crc), "%08" PRIx32, report->crc);
	json_begin_object(&json, NULL);
	json_string(&json, "file", report->files[0]);
	json_begin_array(&json, "files");
	for (size_t i = 0; i < report->file_count; i++)
		json_string(&json, NULL, report->files[i]);
	json_end_array(&json);
	json_uint(&json, "size", report->size);
	json_uint(&json, "ranges", report->ranges);
	json_string(&json, "mode", report->mode);
	json_bool(&json, "direct", report->direct);
	json_string(&json, "guarantee", pinbuf_guarantee_name(report->guarantee));
	json_double(&json, "huge_share", report->huge_share);
	json_double(&json, "seconds", report->seconds);
	json_uint(&json, "bytes_per_second", bytes_a_second(report));
	json_string(&json, "crc32", crc);
	json_end_object(&json);
}

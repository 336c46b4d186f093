// SPDX-License-Identifier: MIT
/* Loading pieces in place. Neighbours in a file make a run, which is one map and one region. */
#include <sys/mman.h>

#include "alloc/alloc.h"
#include "base/settings.h"
#include "file/map/map.h"
#include "file/map/pieces.h"
#include "file/options.h"
#include "region/fill/room.h"
#include "region/mapped.h"

#define ROOM_SAMPLES 32

struct run {
	const struct pb_piece *pieces;
	size_t count, alignment;
	struct pinbuf_file_range span;
	const struct pinbuf_load_opts *opts;
	struct pinbuf_heap *heap;
	struct pb_mapped mapped;
	struct pb_file *source;
	uint64_t read_end; /* how far it has been read in */
	struct pb_tally *tally;
	uint64_t untold; /* of the bytes of its pieces, which are what progress counts */
};

static bool can_be_mapped(const struct pb_piece *piece)
{
	const struct pb_read *read = &piece->read;

	return read->size && !read->data && !read->width &&
	       read->offset % pb_max(piece->alignment, 1) == 0;
}

size_t pb_set_copies_apart(struct pb_manifest *manifest, const struct pinbuf_load_opts *opts)
{
	struct pb_piece *pieces = manifest->pieces;
	size_t copies = 0;

	for (size_t i = 0; i < manifest->count; i++) {
		struct pb_piece piece = pieces[i];

		piece.alignment = piece.alignment ?: opts->alignment;
		pieces[i] = piece;
		if (!can_be_mapped(&piece)) {
			pieces[i] = pieces[copies];
			pieces[copies++] = piece;
		}
	}
	pb_sort_pieces(pieces + copies, manifest->count - copies);
	return copies;
}

/* A gap costs a plain map nothing. A pin takes in those that may lie within one huge page. */
static void gather(struct run *run, const struct pb_piece *last)
{
	uint64_t widest_gap = run->opts->flags & PINBUF_FILE_PIN ? pb_huge_size() : INT64_MAX;
	uint64_t start = run->pieces->read.offset, end = start;

	for (const struct pb_piece *piece = run->pieces;
	     piece <= last && piece->input == run->pieces->input &&
	     piece->read.offset <= end + widest_gap;
	     piece++) {
		end = pb_max(end, piece->read.offset + piece->read.size);
		run->alignment = pb_max(run->alignment, piece->alignment);
		run->untold += piece->read.size;
		run->count++;
	}
	run->span = (struct pinbuf_file_range){ start, end - start };
}

static int advance(const struct pb_mapped *mapped, size_t bytes)
{
	struct run *run = container_of(mapped, struct run, mapped);

	run->read_end += bytes;
	pb_read_ahead(&run->source->ahead, run->read_end, 0);
	bytes = pb_min(bytes, run->untold);
	run->untold -= bytes;
	return pb_tally_advance(run->tally, bytes, mapped->name);
}

/* Spares reading a file that cannot fit. What is cached may fit: another process may hold it. */
static int check_room(const struct pb_mapping *mapping)
{
	size_t step = pb_align_up(mapping->length / ROOM_SAMPLES, pb_huge_size()), cold = 0;
	struct pb_cache_probe probe = { .view = mapping->base };
	struct pb_room room;

	for (size_t at = step; at < mapping->length; at += step)
		cold += pb_is_cached(&probe, at) ? 0 : step;
	if (!cold || !pb_checks_room())
		return 0;
	room = pb_room(cold, NULL);
	return cold <= room.spare ? 0 : pb_room_fail(&room, mapping->length);
}

/* The flags of PB_REGION_LAX_FLAGS that the caller has asked for, in either way. */
static unsigned int laxity(const struct run *run)
{
	return (run->heap->style.flags & PB_REGION_LAX_FLAGS) |
	       (run->opts->flags & PINBUF_FILE_PAGEABLE ? PINBUF_REGION_BEST_EFFORT : 0);
}

/* As hold(), for a mapping that has its region. */
static int tell_hooks(const struct run *run, struct pb_mapping *mapping)
{
	struct pb_span_order order = { .request.size = mapping->length, .region = mapping->region };
	struct pinbuf_settings settings;

	mapping->span = pb_request_span(run->heap, &order);
	if (!mapping->span)
		return pb_errno();
	pb_block_count(run->heap, mapping->length, true);
	if (laxity(run) ||
	    (!pb_settings(&settings) && pb_region_guarantee(mapping->region) >= settings.require))
		return 0;
	pb_mapping_close(mapping);
	return pb_fail(ENODEV, "no hook has pinned %s for PINBUF_REQUIRE; require less, or copy it",
		       mapping->source->name);
}

/* On failure, the mapping is closed. */
static int hold(struct run *run, struct pb_mapping *mapping)
{
	/* After a write to a private view, a device would read the old page. */
	bool for_hooks = !(mapping->flags & PINBUF_FILE_MAP_PRIVATE);
	unsigned int flags = laxity(run);
	int err = check_room(mapping);

	if (!err && for_hooks)
		err = pb_register_if_asked(run->heap);
	if (err) {
		pb_mapping_close(mapping);
		return err;
	}
	if (for_hooks && run->heap->pinning_hooks)
		flags |= PINBUF_REGION_BEST_EFFORT;
	run->mapped = (struct pb_mapped){ mapping->base, mapping->length, mapping->source->name,
					  !for_hooks, advance };
	run->source = mapping->source;
	run->read_end = mapping->offset;
	pb_read_ahead(&run->source->ahead, run->read_end, 0);
	mapping->region = pb_region_of_mapped(&run->mapped, flags);
	if (!mapping->region)
		return pb_errno();
	return for_hooks ? tell_hooks(run, mapping) : 0;
}

static int open_mapping(const struct run *run, struct pb_mapping *mapping)
{
	size_t alignment = pb_max(run->alignment, pb_page_size());
	bool is_long = mapping->length >= pb_huge_size();
	int err;

	if (is_long)
		alignment = pb_max(alignment, pb_huge_size());
	err = pb_mapping_open(mapping, alignment, mapping->offset & (alignment - 1));
	/* With this, a fault reads a whole huge page into the cache, and starts on the next. */
	if (!err && is_long)
		madvise(mapping->base, mapping->length, MADV_HUGEPAGE);
	return err;
}

static struct pinbuf *map_run(struct run *run, struct pb_file *source)
{
	struct pb_mapping mapping = pb_mapping_for(source, run->span, run->opts), plain = mapping;
	int err;

	pb_drop_header(source->descriptor->fd, run->span.offset, run->span.offset + run->span.size,
		       source->size);
	err = open_mapping(run, &mapping);
	if (!err && (mapping.flags & PINBUF_FILE_PIN))
		err = hold(run, &mapping);
	if (err == -ENOMEM && laxity(run)) {
		mapping = plain;
		err = open_mapping(run, &mapping);
	}
	return err ? NULL : pb_map_adopt(&mapping, run->span);
}

int pb_map_pieces(const struct pb_manifest *manifest, size_t first,
		  const struct pinbuf_load_opts *opts, struct pb_tally *tally, struct pinbuf **bufs)
{
	struct pinbuf_heap *heap = opts->heap ?: pinbuf_default_heap(PINBUF_MEMORY_SHARED);
	struct pb_file *source = NULL;
	int err = 0;

	for (size_t at = first; !err && at < manifest->count;) {
		struct run run = {
			.pieces = &manifest->pieces[at], .opts = opts, .heap = heap, .tally = tally
		};

		source = source ?: pb_manifest_open(manifest, run.pieces);
		if (!source)
			return pb_errno();
		gather(&run, &manifest->pieces[manifest->count - 1]);
		err = pb_map_cut(map_run(&run, source), run.span.offset, run.pieces, run.count, bufs) ?:
			      pb_tally_advance(tally, run.untold, source->name);
		at += run.count;
		if (err || at == manifest->count ||
		    manifest->pieces[at].input != run.pieces->input) {
			pb_file_close(source);
			pb_file_put(source);
			source = NULL;
		}
	}
	return err;
}

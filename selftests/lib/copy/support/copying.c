// SPDX-License-Identifier: GPL-2.0
/* What the tests of copies share. */
#include <stdlib.h>

#include "common/data.h"
#include "copy/cpu.h"
#include "copying.h"

static void shuffle(struct iovec *regions, size_t count, uint64_t *seed)
{
	for (size_t i = count; i > 1; i--) {
		size_t other = test_random_below(seed, i);
		struct iovec region = regions[other];

		regions[other] = regions[i - 1];
		regions[i - 1] = region;
	}
}

static size_t total(const struct iovec *regions, size_t count)
{
	size_t bytes = 0;

	while (count--)
		bytes += regions[count].iov_len;
	return bytes;
}

/* Deals pieces of the arena out to the two sides, apart or mixed. */
static void deal(struct random_copy *copy, char *arena, size_t size, uint64_t *seed)
{
	size_t unit = (size_t)1 << test_random_below(seed, 8);
	size_t longest = test_random_size(seed, 1, size / 4 / unit);
	bool mixed = test_random_below(seed, 2), equal = !test_random_below(seed, 3);

	copy->ndst = 0;
	copy->nsrc = 0;
	for (size_t at = 0; at < size;) {
		size_t length = unit * (equal ? longest : test_random_below(seed, longest + 1));
		struct iovec region = { arena + at, pb_min(length, size - at) };
		bool to_dst = mixed ? test_random_below(seed, 2) : at < size / 2;

		if (to_dst && copy->ndst < MOST_REGIONS)
			copy->dst[copy->ndst++] = region;
		else if (!to_dst && copy->nsrc < MOST_REGIONS)
			copy->src[copy->nsrc++] = region;
		else
			at += size / 64;
		at += length + unit * !test_random_below(seed, 4);
	}
}

void random_copy(struct random_copy *copy, char *arena, size_t size, uint64_t *seed)
{
	do {
		deal(copy, arena, size, seed);
	} while (!copy->ndst || !copy->nsrc);
	for (size_t repeats = test_random_below(seed, 3); repeats; repeats--)
		copy->src[test_random_below(seed, copy->nsrc)] = copy->src[0];
	if (!test_random_below(seed, 3)) {
		struct iovec *grown = test_random_below(seed, 2) ?
					      &copy->dst[test_random_below(seed, copy->ndst)] :
					      &copy->src[test_random_below(seed, copy->nsrc)];

		grown->iov_len += (char *)grown->iov_base + grown->iov_len < arena + size;
	}
	if (test_random_below(seed, 4))
		shuffle(copy->dst, copy->ndst, seed);
	if (test_random_below(seed, 4))
		shuffle(copy->src, copy->nsrc, seed);
	copy->bytes = pb_min(total(copy->dst, copy->ndst), total(copy->src, copy->nsrc));
	if (test_random_below(seed, 2))
		copy->bytes -= test_random_below(seed, copy->bytes / 8 + 1);
}

/* The arena's offset of each of the first @bytes bytes. */
static size_t *spell_out(const struct iovec *region, size_t bytes, const char *arena)
{
	size_t *offsets = calloc(bytes + 1, sizeof(*offsets));

	for (size_t done = 0; done < bytes; region++)
		for (size_t i = 0; i < region->iov_len && done < bytes; i++)
			offsets[done++] = (const char *)region->iov_base + i - arena;
	return offsets;
}

bool model_copy(const struct random_copy *copy, const char *arena, char *model, size_t size)
{
	size_t *to = spell_out(copy->dst, copy->bytes, arena);
	size_t *from = spell_out(copy->src, copy->bytes, arena);
	bool *written = calloc(size, sizeof(*written)), valid = true;

	for (size_t i = 0; i < copy->bytes; i++) {
		valid &= !written[to[i]];
		written[to[i]] = true;
	}
	for (size_t i = 0; i < copy->bytes; i++)
		valid &= !written[from[i]];
	for (size_t i = 0; valid && i < copy->bytes; i++)
		model[to[i]] = model[from[i]];
	free(written);
	free(from);
	free(to);
	return valid;
}

const char *use_variant(size_t number)
{
	if (!number)
		return "ordinary";
	for (const struct pb_vectors *const *vectors = pb_all_vectors; *vectors; vectors++) {
		if (!(*vectors)->usable() || --number)
			continue;
		pinbuf_set_threads(2);
		pb_copy_tuning = (struct pb_copy_tuning){
			.large = 1,
			.turn = 3001,
			.stream_from = 1,
			.vectors = *vectors,
		};
		return (*vectors)->name;
	}
	return NULL;
}

int finish(struct pinbuf_fence *fence)
{
	int err = fence ? pinbuf_fence_wait(fence, PINBUF_FOREVER) : -errno;

	pinbuf_fence_unref(fence);
	return err;
}

static void count_release(void *data, size_t size, void *releases)
{
	free(data);
	atomic_fetch_add((atomic_int *)releases, 1);
}

struct pinbuf *counted_buffer(size_t size, uint64_t start, atomic_int *releases)
{
	void *data = malloc(size);

	test_fill(data, size, start);
	return pinbuf_wrap(data, size, count_release, releases);
}

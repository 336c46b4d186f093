// SPDX-License-Identifier: MIT
/* The main job: load a file, slice it, scatter it over blocks and gather it again. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/pinbuf.h>

#define BLOCKS 64

static void check(bool worked)
{
	if (!worked)
		errx(EXIT_FAILURE, "%s", pinbuf_last_error());
}

static struct iovec bytes_of(struct pinbuf *buf)
{
	return (struct iovec){ pinbuf_data(buf), pinbuf_size(buf) };
}

/* The second half of the file, which outlives our reference to the whole. */
static struct pinbuf *load_half(const char *path, size_t *offset)
{
	struct pinbuf *whole = pinbuf_load(path, 0, PINBUF_TO_END, NULL), *half;
	struct pinbuf_info info = { .struct_size = sizeof(info) };

	check(whole);
	printf("loaded     %zu bytes into %s memory\n", pinbuf_size(whole),
	       pinbuf_guarantee_name(pinbuf_guarantee_of(whole)));

	*offset = pinbuf_size(whole) / 2;
	half = pinbuf_slice(whole, *offset, pinbuf_size(whole) - *offset);
	check(half);
	pinbuf_unref(whole);
	printf("sliced     the last %zu, without a copy\n", pinbuf_size(half));

	check(!pinbuf_lookup(pinbuf_data(half), &info));
	printf("looked up  its address: %td bytes into a block of %zu\n",
	       (char *)pinbuf_data(half) - (char *)info.base, info.size);
	return half;
}

static void scatter(struct iovec blocks[BLOCKS], struct pinbuf *from)
{
	const struct iovec source = bytes_of(from);
	size_t left = source.iov_len;

	for (size_t i = 0; i < BLOCKS; i++) {
		blocks[i].iov_len = i + 1 < BLOCKS ? left / (BLOCKS - i + i % 3) : left;
		blocks[i].iov_base = pinbuf_malloc(blocks[i].iov_len);
		check(blocks[i].iov_base);
		left -= blocks[i].iov_len;
	}
	check(!pinbuf_copyv(blocks, BLOCKS, &source, 1, source.iov_len));
	printf("scattered  it over %d blocks of unequal size\n", BLOCKS);
}

static struct pinbuf *gather(const struct iovec blocks[BLOCKS], size_t size)
{
	struct pinbuf *to = pinbuf_new(size, NULL);
	struct iovec target;

	check(to);
	target = bytes_of(to);
	check(!pinbuf_copyv(&target, 1, blocks, BLOCKS, size));
	printf("gathered   them into a new buffer\n");
	return to;
}

static void compare_with_file(struct pinbuf *buf, const char *path, size_t offset)
{
	const unsigned char *bytes = pinbuf_data(buf);
	FILE *file = fopen(path, "re");

	if (!file || fseeko(file, offset, SEEK_SET))
		err(EXIT_FAILURE, "cannot read the file again");
	for (size_t i = 0; i < pinbuf_size(buf); i++)
		if (getc_unlocked(file) != bytes[i])
			errx(EXIT_FAILURE, "byte %zu differs from the file's", offset + i);
	fclose(file);
	printf("checked    all %zu bytes against the file\n", pinbuf_size(buf));
}

int main(int argc, char **argv)
{
	static const char *const meanings[] = {
		[PINBUF_PAGEABLE] =
			"ordinary memory; \"build/pinbuf doctor\" says how to get better",
		[PINBUF_LOCKED] = "never swapped; with the module it would never move either",
		[PINBUF_PINNED] = "never swapped, never moved",
	};
	const char *required = getenv("PINBUF_REQUIRE");
	enum pinbuf_guarantee weakest;
	struct iovec blocks[BLOCKS];
	struct pinbuf *half, *copy;
	size_t offset;

	if (argc != 2)
		errx(2, "usage: demo FILE");
	/* Take the best there is, rather than fail under a low "ulimit -l". */
	if (!required || !*required)
		pinbuf_set_require(PINBUF_PAGEABLE);

	half = load_half(argv[1], &offset);
	scatter(blocks, half);
	copy = gather(blocks, pinbuf_size(half));
	compare_with_file(copy, argv[1], offset);

	weakest = pinbuf_guarantee_of(half);
	if (pinbuf_guarantee_of(copy) < weakest)
		weakest = pinbuf_guarantee_of(copy);
	printf("guarantee  %s: %s\n", pinbuf_guarantee_name(weakest), meanings[weakest]);

	for (size_t i = 0; i < BLOCKS; i++)
		pinbuf_free(blocks[i].iov_base);
	pinbuf_unref(copy);
	pinbuf_unref(half);
	return EXIT_SUCCESS;
}

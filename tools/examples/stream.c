// SPDX-License-Identifier: MIT
/*
 * Streams a file of any size through 4 MiB of pinned memory, and prints its CRC-32. The checksum
 * stands for the real work, such as an upload to a GPU: the next chunks are read meanwhile.
 *
 *	stream FILE
 */
#include <inttypes.h>
#include <stdio.h>

#include <pinbuf/pinbuf.h>

static uint32_t table[256];

static void make_table(void)
{
	for (uint32_t byte = 0; byte < 256; byte++) {
		table[byte] = byte;
		for (int bit = 0; bit < 8; bit++)
			table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
	}
}

static uint32_t checksum(uint32_t crc, const unsigned char *bytes, size_t size)
{
	crc = ~crc;
	while (size--)
		crc = crc >> 8 ^ table[(crc ^ *bytes++) & 0xff];
	return ~crc;
}

int main(int argc, char **argv)
{
	struct pinbuf_stream_opts opts = {
		.struct_size = sizeof(opts),
		.buffers = 4,
		.buffer_size = 1 << 20,
	};
	struct pinbuf_file_range whole = { 0, PINBUF_TO_END };
	struct pinbuf_chunk chunk = { .struct_size = sizeof(chunk) };
	enum pinbuf_guarantee guarantee = PINBUF_PAGEABLE;
	struct pinbuf_stream *stream;
	uint64_t size = 0;
	uint32_t crc = 0;
	int err;

	if (argc != 2) {
		fputs("usage: stream FILE\n", stderr);
		return 2;
	}
	stream = pinbuf_stream_open(argv[1], &whole, 1, &opts);
	if (!stream) {
		fprintf(stderr, "stream: %s\n", pinbuf_last_error());
		return 1;
	}

	make_table();
	for (;;) {
		err = pinbuf_stream_next(stream, &chunk, PINBUF_FOREVER);
		if (err || !chunk.buf)
			break;
		crc = checksum(crc, pinbuf_data(chunk.buf), pinbuf_size(chunk.buf));
		size += pinbuf_size(chunk.buf);
		guarantee = pinbuf_guarantee_of(chunk.buf);
		/* For work that is still running, pinbuf_stream_release() takes a fence. */
		pinbuf_unref(chunk.buf);
	}
	if (err)
		fprintf(stderr, "stream: %s\n", pinbuf_last_error());
	else
		printf("%" PRIu64 " bytes through %s memory, crc32 %08" PRIx32 "\n", size,
		       pinbuf_guarantee_name(guarantee), crc);
	pinbuf_stream_close(stream);
	return err ? 1 : 0;
}

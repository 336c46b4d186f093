/* SPDX-License-Identifier: MIT */
/*
 * Transposes a tile. A vector is LANES lanes of 16 bytes, and items move only within a lane, which
 * is cheap on every CPU; the loads and stores put each lane in its place.
 *
 * The file that includes this one defines TARGET, LANES, the type VECTOR, and:
 *
 *	load(at, gap), store(at, gap, v)	lane l lies at @at + l * @gap
 *	zip_low(a, b, size), zip_high()		items of a and b in turn, from one half of each lane
 *	pick(v, table)				byte i of each lane is its byte table[i], or 0 for NONE
 */
#include <string.h>

#define LANE ((size_t)16)
#define NONE 0x80
#define CACHE_WAYS 8

/* The next start of a window of @width in @length. The last window overlaps the one before. */
static pb_inline size_t slide(size_t at, size_t width, size_t length)
{
	return at + width == length ? length : pb_min(at + width, length - width);
}

/* A square of n by n items is transposed by log2(n) perfect shuffles of its rows. */
static pb_inline TARGET void shuffle_square(VECTOR *rows, size_t size)
{
	const size_t n = LANE / size;

#pragma GCC unroll 4
	for (size_t round = 1; round < n; round *= 2) {
		VECTOR next[LANE];

#pragma GCC unroll 8
		for (size_t i = 0; i < n / 2; i++) {
			next[2 * i] = zip_low(rows[i], rows[i + n / 2], size);
			next[2 * i + 1] = zip_high(rows[i], rows[i + n / 2], size);
		}
#pragma GCC unroll 16
		for (size_t i = 0; i < n; i++)
			rows[i] = next[i];
	}
}

/* The lanes take squares that start @apart columns from each other. */
static pb_inline TARGET void squares_apart(struct pb_tile tile, size_t size, size_t apart)
{
	const size_t n = LANE / size, width = n + (LANES - 1) * apart;
	/* Rows may share a set of the cache. If a square's fill it, fetch the next tile instead. */
	const uintptr_t ahead = n < CACHE_WAYS ? CACHE_WAYS * tile.src_pitch : tile.columns * size;

	for (size_t row = 0; row < tile.rows; row = slide(row, n, tile.rows)) {
		for (size_t at = 0; at < tile.columns; at = slide(at, width, tile.columns)) {
			uintptr_t src = tile.first.src + row * tile.src_pitch + at * size;
			uintptr_t dst = tile.first.dst + at * tile.dst_pitch + row * size;
			VECTOR rows[LANE];

#pragma GCC unroll 16
			for (size_t i = 0; i < n; i++, src += tile.src_pitch) {
				__builtin_prefetch((const void *)(src + ahead));
				rows[i] = load(src, apart * size);
			}
			shuffle_square(rows, size);
#pragma GCC unroll 16
			for (size_t i = 0; i < n; i++, dst += tile.dst_pitch)
				store(dst, apart * tile.dst_pitch, rows[i]);
		}
	}
}

static pb_inline TARGET void squares(const struct pb_tile *tile, size_t size)
{
	if (LANES == 1 || tile->columns * size >= LANES * LANE)
		squares_apart(*tile, size, LANE / size);
	else
		squares_apart(*tile, size, 0);
}

/* A few planes, such as an image's colours, and the same items packed pixel by pixel. */
struct weave {
	uintptr_t packed, planes, pitch;
	size_t plane_bytes;
	bool packs; /* the direction */
	/* What output vector [i] takes from input vector [j]. */
	uint8_t tables[LANE - 1][LANE - 1][LANE];
};

static void fill_tables(struct weave *weave, size_t planes, size_t size)
{
	memset(weave->tables, NONE, planes * sizeof(weave->tables[0]));
	for (size_t plane = 0; plane < planes; plane++) {
		for (size_t byte = 0; byte < LANE; byte++) {
			size_t packed =
				(byte & -size) * planes + plane * size + (byte & (size - 1));

			if (weave->packs)
				weave->tables[packed / LANE][plane][packed % LANE] = byte;
			else
				weave->tables[plane][packed / LANE][byte] = packed % LANE;
		}
	}
}

static pb_inline TARGET void run_weave(const struct weave *weave, size_t planes, bool packs)
{
	const size_t bytes = weave->plane_bytes, pitch = weave->pitch;

	for (size_t at = 0; at < bytes; at = slide(at, LANES * LANE, bytes)) {
		uintptr_t plane = weave->planes + at, packed = weave->packed + at * planes;
		VECTOR in[LANE - 1];

#pragma GCC unroll 3
		for (size_t i = 0; i < planes; i++)
			in[i] = packs ? load(plane + i * pitch, LANE) :
					load(packed + i * LANE, planes * LANE);
#pragma GCC unroll 3
		for (size_t i = 0; i < planes; i++) {
			VECTOR out = { 0 };

#pragma GCC unroll 3
			for (size_t j = 0; j < planes; j++)
				out |= pick(in[j], weave->tables[i][j]);
			if (packs)
				store(packed + i * LANE, planes * LANE, out);
			else
				store(plane + i * pitch, LANE, out);
		}
	}
}

/* For a tile with too few rows, or columns, for a square. That side must be packed. */
static TARGET bool weave_planes(const struct pb_tile *tile, bool packs)
{
	size_t planes = packs ? tile->rows : tile->columns;
	struct weave weave;

	weave.packs = packs;
	weave.packed = packs ? tile->first.dst : tile->first.src;
	weave.planes = packs ? tile->first.src : tile->first.dst;
	weave.pitch = packs ? tile->src_pitch : tile->dst_pitch;
	weave.plane_bytes = (packs ? tile->columns : tile->rows) * tile->first.size;
	if (weave.plane_bytes < LANES * LANE ||
	    (packs ? tile->dst_pitch : tile->src_pitch) != planes * tile->first.size)
		return false;
	fill_tables(&weave, planes, tile->first.size);
	/* With the count known, the vectors stay in registers. */
	if (planes == 3)
		run_weave(&weave, 3, packs);
	else
		run_weave(&weave, planes, packs);
	return true;
}

static TARGET bool transpose(const struct pb_tile *tile)
{
	size_t size = tile->first.size;

	if (size > 8 || size & (size - 1))
		return false;
	if (pb_min(tile->rows, tile->columns) * size < LANE)
		return weave_planes(tile, tile->rows < tile->columns);
	if (size == 1)
		squares(tile, 1);
	else if (size == 2)
		squares(tile, 2);
	else if (size == 4)
		squares(tile, 4);
	else
		squares(tile, 8);
	return true;
}

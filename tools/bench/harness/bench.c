// SPDX-License-Identifier: MIT
/* Takes interleaved samples, and prints them for tools/bench/run. */
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench.h"

#define DEFAULT_ROUNDS 7
#define MAX_ROUNDS 101

static char **prefixes;
static int prefix_count;

void bench_init(int argc, char **argv)
{
	prefixes = argv + 1;
	prefix_count = argc - 1;
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool row_wanted(const char *name)
{
	for (int i = 0; i < prefix_count; i++)
		if (starts_with(name, prefixes[i]))
			return true;
	return !prefix_count;
}

bool bench_wanted(const char *name)
{
	for (int i = 0; i < prefix_count; i++)
		if (starts_with(prefixes[i], name))
			return true;
	return row_wanted(name);
}

void bench_fail(const char *format, ...)
{
	va_list args;

	fprintf(stderr, "%s: ", program_invocation_short_name);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	exit(EXIT_FAILURE);
}

double bench_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void print_text(const char *before, const char *key, const char *text)
{
	printf("%s\"%s\": \"", before, key);
	for (; text && *text; text++) {
		if ((unsigned char)*text < ' ' || strchr("\"\\", *text))
			printf("\\u%04x", *text);
		else
			putchar(*text);
	}
	putchar('"');
}

void bench_skip(const char *name, const char *reason)
{
	if (!bench_wanted(name))
		return;
	print_text("{", "name", name);
	print_text(", ", "skipped", reason);
	puts("}");
	fflush(stdout);
}

static void print_row(const struct bench_row *row, size_t entries, size_t rounds,
		      double samples[][MAX_ROUNDS])
{
	print_text("{", "name", row->name);
	print_text(", ", "title", row->title);
	print_text(", ", "unit", row->unit);
	printf(", \"speedup\": %g, \"slowdown\": %g, \"at_most\": %g, \"entries\": [", row->speedup,
	       row->slowdown, row->at_most);
	for (size_t i = 0; i < entries; i++) {
		print_text(i ? ", {" : "{", "name", row->entries[i].name);
		printf(", \"aside\": %s, \"samples\": [", row->entries[i].aside ? "true" : "false");
		for (size_t round = 0; round < rounds; round++)
			printf("%s%.6g", round ? ", " : "", samples[i][round]);
		printf("]}");
	}
	puts("]}");
	fflush(stdout);
}

static double take_sample(const struct bench_row *row, const struct bench_entry *entry)
{
	double sample = entry->run(entry->context);

	if (!isfinite(sample) || sample < 0)
		bench_fail("%s: %s measured %g", row->name, entry->name, sample);
	return sample;
}

void bench_run(const struct bench_row *row)
{
	size_t rounds = row->rounds ? row->rounds : DEFAULT_ROUNDS;
	double samples[BENCH_MAX_ENTRIES][MAX_ROUNDS];
	size_t entries = 0;

	if (!row_wanted(row->name))
		return;
	if (rounds > MAX_ROUNDS)
		bench_fail("%s: a row has %d rounds at most", row->name, MAX_ROUNDS);
	while (entries < BENCH_MAX_ENTRIES && row->entries[entries].run)
		take_sample(row, &row->entries[entries++]);
	/* Each round starts with another entry, so that none always gets the same turn. */
	for (size_t round = 0; round < rounds; round++) {
		for (size_t turn = 0; turn < entries; turn++) {
			size_t i = (round + turn) % entries;

			samples[i][round] = take_sample(row, &row->entries[i]);
		}
	}
	print_row(row, entries, rounds, samples);
}

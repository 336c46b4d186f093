// SPDX-License-Identifier: MIT
/* What the program's user is told. Nothing here allocates, or touches the program's streams. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "report.h"

/* Out of the way of the numbers that shell scripts pick. */
#define SPARE_DESCRIPTOR 100

struct tally {
	_Atomic uint64_t blocks, bytes;
};

static struct tally pinned, missed;
static atomic_bool seen[PINBUF_PINNED + 1];
static atomic_flag told = ATOMIC_FLAG_INIT;

/* A copy of standard error, which many programs close as they exit; -1 for no summary. */
static _Atomic int summary_fd = -1;
static struct stat summary_file;

__attribute__((format(printf, 2, 0))) static void write_line(int fd, const char *format,
							     va_list args)
{
	const int saved_errno = errno;
	char line[1024];
	size_t length = snprintf(line, sizeof(line), "pinbuf[%d]: ", getpid());

	length += vsnprintf(line + length, sizeof(line) - length, format, args);
	if (length >= sizeof(line))
		length = sizeof(line) - 1;
	line[length++] = '\n';
	while (write(fd, line, length) < 0 && errno == EINTR)
		continue;
	errno = saved_errno;
}

void report(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	write_line(STDERR_FILENO, format, args);
	va_end(args);
}

__attribute__((format(printf, 1, 2))) static void summarise(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	write_line(summary_fd, format, args);
	va_end(args);
}

void report_and_abort(const char *message)
{
	report("%s", message);
	abort();
}

static void count(struct tally *tally, size_t size)
{
	tally->blocks++;
	tally->bytes += size;
}

void report_pinned(const void *ptr, size_t size)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };

	if (summary_fd < 0)
		return;
	count(&pinned, size);
	if (!pinbuf_lookup(ptr, &info))
		seen[info.guarantee] = true;
}

void report_miss(size_t size)
{
	count(&missed, size);
	if (!atomic_flag_test_and_set(&told))
		report("going on with pageable memory: %s", pinbuf_last_error());
}

void report_refusal(void)
{
	if (!atomic_flag_test_and_set(&told))
		report("failing an allocation: %s", pinbuf_last_error());
}

void report_at_exit(void)
{
	if (fstat(STDERR_FILENO, &summary_file))
		return;
	summary_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, SPARE_DESCRIPTOR);
	if (summary_fd < 0)
		summary_fd = STDERR_FILENO;
}

void report_reset(void)
{
	pinned.blocks = pinned.bytes = missed.blocks = missed.bytes = 0;
	for (int guarantee = PINBUF_PAGEABLE; guarantee <= PINBUF_PINNED; guarantee++)
		seen[guarantee] = false;
}

static const char *weakest_guarantee(void)
{
	for (int guarantee = PINBUF_PAGEABLE; guarantee <= PINBUF_PINNED; guarantee++)
		if (seen[guarantee])
			return pinbuf_guarantee_name(guarantee);
	return "none";
}

/* The program may have closed the copy, and reused its number for a file of its own. */
static bool is_summary_file(int fd)
{
	struct stat file;

	return !fstat(fd, &file) && file.st_dev == summary_file.st_dev &&
	       file.st_ino == summary_file.st_ino;
}

/* Not from getrusage(), whose peak is kept across exec(). 0 without /proc. */
static uint64_t peak_resident_bytes(void)
{
	int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
	char status[4096] = "";
	const char *line;

	if (fd < 0)
		return 0;
	line = read(fd, status, sizeof(status) - 1) > 0 ? strstr(status, "\nVmHWM:") : NULL;
	close(fd);
	return line ? strtoull(line + strlen("\nVmHWM:"), NULL, 10) << 10 : 0;
}

/* If some of what the heap holds is pageable, as in a forked child, none of it counts. */
static unsigned int pinned_percent(uint64_t held, uint64_t resident)
{
	if (!resident || seen[PINBUF_PAGEABLE] || !(seen[PINBUF_LOCKED] || seen[PINBUF_PINNED]))
		return 0;
	return held < resident ? held * 100 / resident : 100;
}

__attribute__((destructor)) static void finish(void)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };
	uint64_t resident;

	if (summary_fd >= 0 && !is_summary_file(summary_fd))
		summary_fd = STDERR_FILENO;
	if (summary_fd < 0 || !is_summary_file(summary_fd) || pinbuf_get_stats(NULL, &stats))
		return;
	resident = peak_resident_bytes();
	summarise("blocks=%" PRIu64 " bytes=%" PRIu64 " guarantee=%s peak_held_bytes=%" PRIu64
		  " missed_blocks=%" PRIu64 " missed_bytes=%" PRIu64 " peak_resident_bytes=%" PRIu64
		  " pinned_percent=%u",
		  pinned.blocks, pinned.bytes, weakest_guarantee(), stats.peak_held_bytes,
		  missed.blocks, missed.bytes, resident,
		  pinned_percent(stats.peak_held_bytes, resident));
}

void report_early_end(const char *reason)
{
	atomic_flag_test_and_set(&told);
	if (summary_fd < 0)
		return;
	report("%s", reason);
	finish();
	summary_fd = -1;
}

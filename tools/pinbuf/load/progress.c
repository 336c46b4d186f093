// SPDX-License-Identifier: MIT
/* A progress bar that needs no more of a terminal than a carriage return. */
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include <pinbuf/base.h>

#include "progress.h"
#include "../text.h"

#define CELLS 30
#define REDRAW_SECONDS 0.1

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

struct progress_bar progress_begin(const char *label)
{
	return (struct progress_bar){ .label = isatty(STDERR_FILENO) ? label : NULL };
}

/* A line that wrapped could not be drawn over. */
static int usable_columns(void)
{
	struct winsize window;

	return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) || !window.ws_col ? 79 : window.ws_col - 1;
}

static void compose(char *line, size_t room, const char *label, uint64_t done, uint64_t total)
{
	double share = total ? (double)done / (double)total : 1;
	char cells[CELLS + 1] = "";

	if (total == PINBUF_UNLIMITED) {
		snprintf(line, room, "%s %s", label, format_size(done).text);
		return;
	}
	memset(cells, '#', (size_t)(share * CELLS));
	snprintf(line, room, "%s %3d%% [%-*s] %s of %s", label, (int)(share * 100), CELLS, cells,
		 format_size(done).text, format_size(total).text);
}

int progress_show(uint64_t done, uint64_t total, void *context)
{
	struct progress_bar *bar = context;
	char line[128];

	if (!bar->label ||
	    (bar->width && done < total && seconds_now() - bar->drawn_at < REDRAW_SECONDS))
		return 0;
	compose(line, sizeof(line), bar->label, done, total);
	bar->width = fprintf(stderr, "\r%-*.*s", bar->width, usable_columns(), line) - 1;
	bar->drawn_at = seconds_now();
	return 0;
}

void progress_end(struct progress_bar *bar)
{
	int saved = errno;

	if (bar->width > 0)
		fprintf(stderr, "\r%*s\r", bar->width, "");
	bar->width = 0;
	errno = saved;
}

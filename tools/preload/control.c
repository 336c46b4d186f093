// SPDX-License-Identifier: MIT
/* Which sizes get pinned memory: the environment's choice, and the calls that change it. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/preload.h>

#include "bypass.h"
#include "control.h"
#include "driver.h"
#include "range.h"
#include "report.h"

/* These order nothing: a call that races with a change may see either bound old or new. */
static atomic_bool is_enabled = true;
static _Atomic uint64_t least = 2 << 20;
static _Atomic uint64_t greatest = PINBUF_UNLIMITED;

/* Set once the library's own constructors have run. */
static atomic_bool started;
static bool strict;

bool wants_pinned(size_t size)
{
	return size >= least && size <= greatest && !bypass_depth && is_enabled && started &&
	       !is_inside_driver();
}

bool is_strict(void)
{
	return strict;
}

bool pinbuf_preload_set_enabled(bool enabled)
{
	return atomic_exchange(&is_enabled, enabled);
}

bool pinbuf_preload_get_enabled(void)
{
	return is_enabled;
}

int pinbuf_preload_set_range(uint64_t low, uint64_t high)
{
	if (low > high)
		return -EINVAL;
	least = low;
	greatest = high;
	return 0;
}

void pinbuf_preload_get_range(uint64_t *low, uint64_t *high)
{
	if (low)
		*low = least;
	if (high)
		*high = greatest;
}

/* An empty variable counts as unset. */
static const char *variable(const char *name)
{
	const char *text = secure_getenv(name);

	return text && *text ? text : NULL;
}

static bool read_switch(const char *name, bool fallback)
{
	const char *text = variable(name);

	if (!text)
		return fallback;
	if (!strcmp(text, "on") || !strcmp(text, "1"))
		return true;
	if (strcmp(text, "off") && strcmp(text, "0"))
		report("%s must be on or off; taking it as off", name);
	return false;
}

/* It has no priority, so it runs after the library's constructors, which have. */
__attribute__((constructor)) static void start(void)
{
	const char *text = variable(RANGE_VARIABLE);
	struct size_range range = { least, greatest };
	const char *fault = text ? parse_size_range(text, &range) : NULL;

	pinbuf_preload_set_range(range.low, range.high);
	if (fault)
		report(RANGE_VARIABLE ": %s; interception is off", fault);
	if (fault || !read_switch(SWITCH_VARIABLE, true))
		is_enabled = false;
	if (read_switch(STATS_VARIABLE, false))
		report_at_exit();
	strict = read_switch(STRICT_VARIABLE, false);
	if (variable("PINBUF_REGISTER") && strcasecmp(variable("PINBUF_REGISTER"), "none") != 0)
		watch_for_driver();
	threads_are_wanted = variable("PINBUF_THREADS");
	started = true;
}

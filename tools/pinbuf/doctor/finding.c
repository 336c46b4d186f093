// SPDX-License-Identifier: MIT
/* Writing down a finding of "pinbuf doctor". */
#include <stdarg.h>
#include <stdio.h>

#include "finding.h"

void conclude(struct finding *finding, enum severity severity, const char *format, ...)
{
	va_list args;

	finding->severity = severity;
	va_start(args, format);
	vsnprintf(finding->detail, sizeof(finding->detail), format, args);
	va_end(args);
}

void prescribe(struct finding *finding, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(finding->remedy, sizeof(finding->remedy), format, args);
	va_end(args);
}

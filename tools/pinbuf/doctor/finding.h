/* SPDX-License-Identifier: MIT */
/* What "pinbuf doctor" has found about one topic. */
#ifndef TOOLS_PINBUF_FINDING_H
#define TOOLS_PINBUF_FINDING_H

enum severity {
	SEVERITY_OK,
	SEVERITY_WARNING, /* the library works, but with less than it could */
	SEVERITY_ERROR, /* it does not work as the environment asks */
};

struct finding {
	const char *topic;
	enum severity severity;
	char detail[1024];
	char remedy[1024]; /* a shell command, or empty */
};

__attribute__((format(printf, 3, 4))) void conclude(struct finding *finding, enum severity severity,
						    const char *format, ...);
__attribute__((format(printf, 2, 3))) void prescribe(struct finding *finding, const char *format,
						     ...);

#endif

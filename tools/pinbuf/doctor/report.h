/* SPDX-License-Identifier: MIT */
/* The findings of "pinbuf doctor", as text and as JSON. */
#ifndef TOOLS_PINBUF_DOCTOR_REPORT_H
#define TOOLS_PINBUF_DOCTOR_REPORT_H

#include "facts.h"
#include "finding.h"

void print_findings(const struct finding *findings, size_t count);
void print_findings_json(const struct facts *facts, const struct finding *findings, size_t count);

#endif

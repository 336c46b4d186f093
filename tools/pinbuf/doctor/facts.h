/* SPDX-License-Identifier: MIT */
/* What "pinbuf doctor" learns of the machine, before it draws any conclusion. */
#ifndef TOOLS_PINBUF_DOCTOR_FACTS_H
#define TOOLS_PINBUF_DOCTOR_FACTS_H

#include <pinbuf/pinbuf.h>

/* As much as a heap takes at first. */
#define TRIAL_SIZE (2 << 20)

/* What one trial allocation got. */
struct trial {
	bool worked, huge;
	struct pinbuf_region_info region;
};

struct facts {
	struct pinbuf_settings settings;
	struct pinbuf_device_info device;
	struct pinbuf_room room; /* limited by NULL if the settings allow nothing */
	int settings_err, device_err;
	struct trial shared, private;
	char settings_error[512], trial_error[512];
	char uring_error[512]; /* why io_uring would not pin, if the device does not open */
	bool in_container;
	uint64_t huge_size;
	uint64_t memlock; /* the limit, or PINBUF_UNLIMITED */
	uint64_t memory; /* the machine's */
};

/* @facts is zeroed. */
void gather_facts(struct facts *facts);

/* Whether both trials worked, and if so the weaker of their guarantees. */
bool allocates(const struct facts *facts);
enum pinbuf_guarantee guarantee(const struct facts *facts);

bool uses_device(const struct facts *facts);

#endif

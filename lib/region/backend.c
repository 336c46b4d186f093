// SPDX-License-Identifier: MIT
/* Choosing a back end. */
#include <pthread.h>

#include "base/error.h"
#include "base/settings.h"
#include "region/backend.h"

static int choose(struct pb_source *source, bool hook_pins)
{
	struct pinbuf_settings settings;
	int err = pb_settings(&settings);
	int device;

	if (err)
		return err;
	*source = (struct pb_source){
		.backend = &pb_fallback_backend,
		.device = -1,
		.least = hook_pins ? PINBUF_PAGEABLE : settings.require,
	};

	if (settings.backend == PINBUF_BACKEND_FALLBACK) {
		if (source->least == PINBUF_PINNED)
			return pb_fail(
				ENODEV,
				"PINBUF_BACKEND=fallback cannot meet PINBUF_REQUIRE=pinned; change one of them");
		return 0;
	}

	device = pb_device_open();
	if (device >= 0) {
		source->backend = &pb_device_backend;
		source->device = device;
		return 0;
	}
	if (settings.backend == PINBUF_BACKEND_DEVICE)
		return pb_device_fail(device, "PINBUF_BACKEND=device");
	if (source->least == PINBUF_PINNED)
		return pb_device_fail(device, "PINBUF_REQUIRE=pinned");
	return 0;
}

int pb_source_open(struct pb_source *source, bool hook_pins)
{
	int cancel_state;
	int err;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	err = choose(source, hook_pins);
	source->cancel_state = cancel_state;
	if (err)
		pthread_setcancelstate(cancel_state, NULL);
	return err;
}

void pb_source_close(struct pb_source *source)
{
	if (source->device >= 0)
		pb_close(source->device);
	pthread_setcancelstate(source->cancel_state, NULL);
}

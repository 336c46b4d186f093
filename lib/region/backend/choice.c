// SPDX-License-Identifier: MIT
/* Choosing a back end. */
#include <pthread.h>

#include "base/error.h"
#include "base/settings.h"
#include "region/backend/backend.h"
#include "region/backend/module.h"
#include "region/backend/uring.h"

/* Whether an error from pb_device_open() says nothing of the next try. */
static bool may_pass(int err)
{
	return (err == -EMFILE || err == -ENFILE || err == -ENOMEM || err == -EINTR) &&
	       !access(PINBUF_DEVICE_PATH, R_OK | W_OK);
}

static int use_uring(struct pb_source *source, const char *need, const char *other)
{
	source->backend = &pb_uring_backend;
	return pb_uring_check(need, other);
}

/* Only for those who require it: io_uring's limits would surprise the others. */
static int pin_without_device(struct pb_source *source, int err)
{
	const char *need = "PINBUF_REQUIRE=pinned needs " PINBUF_DEVICE_PATH ", or else";

	if (source->stopgap)
		return pb_device_fail(err, "PINBUF_REQUIRE=pinned");
	if (!use_uring(source, need, pb_device_remedy(-err)))
		return 0;
	errno = err == -EACCES ? EACCES : ENODEV;
	return pb_errno();
}

static int choose_auto_or_device(struct pb_source *source, enum pinbuf_backend choice)
{
	int device = pb_device_open();

	if (device >= 0) {
		source->backend = &pb_device_backend;
		source->device = device;
		return 0;
	}
	if (choice == PINBUF_BACKEND_DEVICE)
		return pb_device_fail(device, "PINBUF_BACKEND=device");
	source->stopgap = may_pass(device);
	return source->least == PINBUF_PINNED ? pin_without_device(source, device) : 0;
}

static int choose(struct pb_source *source, enum pinbuf_backend choice)
{
	if (choice == PINBUF_BACKEND_URING)
		return use_uring(source, "PINBUF_BACKEND=uring needs", "unset PINBUF_BACKEND");
	if (choice != PINBUF_BACKEND_FALLBACK)
		return choose_auto_or_device(source, choice);
	if (source->least == PINBUF_PINNED)
		return pb_fail(
			ENODEV,
			"PINBUF_BACKEND=fallback cannot meet PINBUF_REQUIRE=pinned; change one of them");
	return 0;
}

static int choose_for_memfd(struct pb_source *source, enum pinbuf_backend choice)
{
	if (choice == PINBUF_BACKEND_URING)
		return choose(source, choice);
	if (choice != PINBUF_BACKEND_AUTO || source->least != PINBUF_PINNED)
		return 0;
	return use_uring(source, "a memfd meets PINBUF_REQUIRE=pinned only through",
			 "let the sender use the module");
}

static int open_source(struct pb_source *source, unsigned int flags,
		       int (*pick)(struct pb_source *source, enum pinbuf_backend choice))
{
	struct pinbuf_settings settings;
	int err = pb_settings(&settings);

	if (err)
		return err;
	*source = (struct pb_source){
		.backend = &pb_fallback_backend,
		.device = -1,
		.least = flags & PB_REGION_LAX_FLAGS ? PINBUF_PAGEABLE : settings.require,
	};
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &source->cancel_state);
	err = flags & PINBUF_REGION_NO_PIN ? 0 : pick(source, settings.backend);
	if (err)
		pb_source_close(source);
	return err;
}

int pb_source_open(struct pb_source *source, unsigned int flags)
{
	return open_source(source, flags, choose);
}

int pb_source_open_for_memfd(struct pb_source *source)
{
	return open_source(source, 0, choose_for_memfd);
}

void pb_source_close(struct pb_source *source)
{
	if (source->device >= 0)
		pb_close(source->device);
	pthread_setcancelstate(source->cancel_state, NULL);
}

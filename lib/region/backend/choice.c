// SPDX-License-Identifier: MIT
/* Choosing a back end. */
#include <pthread.h>

#include "base/error.h"
#include "base/settings.h"
#include "region/backend/backend.h"
#include "region/backend/hold.h"
#include "region/backend/module.h"

/* Whether an error from pb_device_open() says nothing of the next try. */
static bool may_pass(int err)
{
	return (err == -EMFILE || err == -ENFILE || err == -ENOMEM || err == -EINTR) &&
	       !access(PINBUF_DEVICE_PATH, R_OK | W_OK);
}

static int use_uring(struct pb_choice *choice, const char *need, const char *other)
{
	choice->backend = &pb_uring_backend;
	return pb_uring_check(need, other);
}

static int try_device(struct pb_choice *choice, enum pinbuf_backend setting)
{
	const char *need = "PINBUF_REQUIRE=pinned needs " PINBUF_DEVICE_PATH ", or else";
	int device = pb_device_open();

	if (device >= 0) {
		choice->backend = &pb_device_backend;
		choice->device = device;
		return 0;
	}
	if (setting == PINBUF_BACKEND_DEVICE)
		return pb_device_fail(device, "PINBUF_BACKEND=device");
	choice->stopgap = may_pass(device);
	/* io_uring is only for those who require a pin: its limits would surprise the others. */
	if (choice->least != PINBUF_PINNED)
		return 0;
	if (choice->stopgap)
		return pb_device_fail(device, "PINBUF_REQUIRE=pinned");
	if (!use_uring(choice, need, pb_device_remedy(-device)))
		return 0;
	errno = device == -EACCES ? EACCES : ENODEV;
	return pb_errno();
}

static int pick(struct pb_choice *choice, enum pinbuf_backend setting, bool for_memfd)
{
	if (setting == PINBUF_BACKEND_URING)
		return use_uring(choice, "PINBUF_BACKEND=uring needs", "unset PINBUF_BACKEND");
	if (setting != PINBUF_BACKEND_FALLBACK && !for_memfd)
		return try_device(choice, setting);
	if (choice->least != PINBUF_PINNED)
		return 0;
	if (setting == PINBUF_BACKEND_AUTO)
		return use_uring(choice, "a memfd meets PINBUF_REQUIRE=pinned only through",
				 "let the sender use the module");
	return pb_fail(
		ENODEV, "%s",
		for_memfd ?
			"this back end cannot pin a memfd for PINBUF_REQUIRE=pinned; let the sender use the module, or leave PINBUF_BACKEND unset" :
			"PINBUF_BACKEND=fallback cannot meet PINBUF_REQUIRE=pinned; change one of them");
}

int pb_choose(struct pb_choice *choice, unsigned int flags)
{
	struct pinbuf_settings settings;
	int err = pb_settings(&settings);

	if (err)
		return err;
	*choice = (struct pb_choice){
		.backend = &pb_fallback_backend,
		.device = -1,
		.least = flags & PB_REGION_LAX_FLAGS ? PINBUF_PAGEABLE : settings.require,
	};
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &choice->cancel_state);
	if (!(flags & PINBUF_REGION_NO_PIN))
		err = pick(choice, settings.backend, flags & PB_FOR_MEMFD);
	if (err)
		pb_choice_end(choice);
	return err;
}

void pb_choice_end(struct pb_choice *choice)
{
	if (choice->device >= 0)
		pb_close(choice->device);
	pthread_setcancelstate(choice->cancel_state, NULL);
}

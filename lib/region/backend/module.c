// SPDX-License-Identifier: MIT
/* Opening the device, and asking the module for its figures. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>

#include <pinbuf/region.h>

#include "base/error.h"
#include "base/sized.h"
#include "region/backend/module.h"
#include "region/backend/refusal.h"

int pb_device_open(void)
{
	int fd = open(PINBUF_DEVICE_PATH, O_RDWR | O_CLOEXEC);

	return fd < 0 ? pb_errno() : fd;
}

static bool is_absent(int code)
{
	return code == ENOENT || code == ENODEV || code == ENXIO;
}

const char *pb_device_remedy(int code)
{
	/* EPERM is from a cgroup's list of devices. */
	if (code == EPERM || (is_absent(code) && !access("/sys/module/pinbuf", F_OK)))
		return pb_remedy(PB_PASS_DEVICE);
	if (code == EACCES || is_absent(code))
		return pb_remedy(code == EACCES ? PB_JOIN_GROUP : PB_LOAD_MODULE);
	return code == EMFILE ? "close some descriptors, or raise \"ulimit -n\"" :
				"run \"pinbuf doctor\"";
}

int pb_device_fail(int err, const char *need)
{
	const char *remedy = pb_device_remedy(-err);

	if (is_absent(-err))
		return pb_fail(ENODEV, "%s needs " PINBUF_DEVICE_PATH ", which is not there; %s",
			       need, remedy);
	return pb_fail(-err, "%s needs " PINBUF_DEVICE_PATH ": %m; %s", need, remedy);
}

int pb_device_query(struct pinbuf_ioc_device_info *info, uint64_t cgroup)
{
	int device, err, cancel_state;

	*info = (struct pinbuf_ioc_device_info){ .struct_size = sizeof(*info), .cgroup = cgroup };
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	device = pb_device_open();
	pthread_setcancelstate(cancel_state, NULL);
	if (device < 0)
		return device;
	err = ioctl(device, PINBUF_IOC_DEVICE_INFO, info) ? pb_errno() : 0;
	pb_close(device);
	return err;
}

int pinbuf_get_device_info(struct pinbuf_device_info *info)
{
	struct pinbuf_device_info ours = { 0 };
	struct pinbuf_ioc_device_info raw;
	int err = pb_device_query(&raw, 0);

	if (err)
		return pb_device_fail(err, "pinned memory");
	ours.total_limit = raw.max_total_bytes;
	ours.total_bytes = raw.total_bytes;
	ours.user_limit = raw.max_user_bytes;
	ours.user_bytes = raw.user_bytes;
	return pb_sized_out(info, &ours, "pinbuf_device_info");
}

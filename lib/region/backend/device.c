// SPDX-License-Identifier: MIT
/* The device back end: regions and pins from /dev/pinbuf. */
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/error.h"
#include "region/backend/backend.h"
#include "region/backend/hold.h"
#include "region/backend/module.h"
#include "region/fill/fill.h"

/* After a request has failed with errno. */
static int explain_refusal(const struct pinbuf_ioc_refusal *refusal, size_t size)
{
	struct pb_room room = { .kind = refusal->limit,
				.limit = refusal->value,
				.used = refusal->used };

	if (!refusal->limit || refusal->limit > PINBUF_REFUSED_SIZE)
		return pb_fail(errno, "the module refused %zu bytes: %m; %s", size,
			       pb_device_remedy(errno));
	return pb_room_fail(&room, size);
}

static int pin_pages(int device, void *start, size_t size, unsigned int flags, const char *name,
		     void **anchor)
{
	struct pinbuf_ioc_pin pin = { .struct_size = sizeof(pin),
				      .flags = flags,
				      .address = (uintptr_t)start,
				      .size = size };
	int fd;

	memcpy(pin.name, name, strlen(name));
	fd = ioctl(device, PINBUF_IOC_PIN, &pin);
	/* A module before 1.2 knows no flags. */
	if (fd < 0 && flags && (errno == EINVAL || errno == EOPNOTSUPP))
		return -EOPNOTSUPP;
	if (fd < 0 && (errno == EFAULT || errno == EOPNOTSUPP))
		return pb_fail(
			EFAULT,
			"cannot pin %zu bytes at %p; pass writable anonymous or shmem memory, and load a file with PINBUF_FILE_PIN instead",
			size, start);
	if (fd < 0)
		return explain_refusal(&pin.refusal, size);

	*anchor = pb_anchor(fd);
	return *anchor ? 0 : pb_fail(errno, "cannot map a pin: %m; raise vm.max_map_count");
}

int pb_device_pin_file(int device, void *start, size_t size, void **anchor)
{
	return pin_pages(device, start, size, PINBUF_PIN_READ_ONLY, "file", anchor);
}

/* The module waits for lingering pages itself. */
static void device_narrow(const struct pb_choice *choice, struct pb_room *room)
{
	struct pinbuf_ioc_device_info info = { .struct_size = sizeof(info) };

	if (ioctl(choice->device, PINBUF_IOC_DEVICE_INFO, &info))
		return;
	pb_room_narrow(room, PB_LIMIT_TOTAL_CAP, info.max_total_bytes,
		       pb_less(info.total_bytes, info.lingering_bytes), 0);
	pb_room_narrow(room, PB_LIMIT_USER_CAP, info.max_user_bytes,
		       pb_less(info.user_bytes, info.lingering_bytes), 0);
}

static int map_private(const struct pb_choice *choice, const struct pb_region_request *request,
		       struct pb_region *region)
{
	struct pb_room caps = { .spare = UINT64_MAX };
	int err;

	/* Spares filling a region that the module will not pin. */
	device_narrow(choice, &caps);
	if (caps.spare < region->size)
		return pb_room_fail(&caps, region->size);
	err = pb_region_map(region, -1, request->alignment, PROT_READ | PROT_WRITE);
	return err ? err : pb_region_populate(region, request->filler, false);
}

static unsigned int create_flags(unsigned int flags)
{
	return (flags & PINBUF_REGION_HUGE ? PINBUF_CREATE_HUGE : 0) |
	       (flags & PINBUF_REGION_CONTIGUOUS ? PINBUF_CREATE_CONTIGUOUS : 0) |
	       (flags & PINBUF_REGION_BELOW_4G ? PINBUF_CREATE_BELOW_4G : 0) |
	       (flags & PINBUF_REGION_NODE_PREFERRED ? PINBUF_CREATE_NODE_PREFERRED : 0) |
	       (flags & PINBUF_REGION_NODE_STRICT ? PINBUF_CREATE_NODE_STRICT : 0);
}

struct job {
	struct pb_fill fill;
	int device;
	struct pinbuf_ioc_create create; /* holds the refusal of the first request to fail */
	atomic_bool failed;
};

/* Sets the region's descriptor. It has the form of an @add, to serve as one for an older module. */
static int create(struct pb_fill *fill, size_t offset, size_t size)
{
	struct job *job = container_of(fill, struct job, fill);

	fill->region->fd = ioctl(job->device, PINBUF_IOC_CREATE, &job->create);
	return fill->region->fd < 0 ? pb_errno() : 0;
}

static int fill_portion(struct pb_fill *fill, size_t offset, size_t size)
{
	struct pinbuf_ioc_fill request = { .struct_size = sizeof(request),
					   .offset = offset,
					   .size = size };
	struct job *job = container_of(fill, struct job, fill);

	if (!ioctl(fill->region->fd, PINBUF_IOC_FILL, &request))
		return 0;
	if (!atomic_exchange(&job->failed, true))
		job->create.refusal = request.refusal;
	return pb_errno();
}

static int create_shared(int device, size_t alignment, struct pb_region *region)
{
	struct job job = { .fill = { .region = region, .add = fill_portion }, .device = device };
	int err = 0;

	job.create = (struct pinbuf_ioc_create){
		.struct_size = sizeof(job.create),
		.flags = create_flags(region->style.flags) | PINBUF_CREATE_EMPTY,
		.size = region->size,
		.node = region->style.node,
	};
	memcpy(job.create.name, region->style.name, sizeof(region->style.name));
	job.fill.err = create(&job.fill, 0, 0);
	/* To a module from before 1.2, the whole region is one portion. */
	if (job.fill.err == -EINVAL) {
		job.create.flags &= ~PINBUF_CREATE_EMPTY;
		job.fill = (struct pb_fill){ .region = region,
					     .add = create,
					     .portion = region->size };
	}
	if (!job.fill.err)
		err = pb_fill(&job.fill);
	if (job.fill.err) {
		errno = -job.fill.err;
		return errno == ENODEV ? pb_node_fail(region->style.node) :
					 explain_refusal(&job.create.refusal, region->size);
	}

	if (!err)
		err = pb_region_map(region, region->fd, alignment, PROT_READ | PROT_WRITE);
	/* The OOM killer counts these pages against the process only once they are mapped. */
	if (!err && pb_fault_in(region->base, region->size))
		err = pb_fail(ENOMEM, "no memory to map %zu bytes; free some, or raise memory.max",
			      region->size);
	return err;
}

static int device_create(const struct pb_choice *choice, const struct pb_region_request *request,
			 struct pb_region *region)
{
	bool hugetlb = region->style.flags & PINBUF_REGION_HUGETLB;
	int err;

	region->backing.by_module = true;
	if (region->style.memory == PINBUF_MEMORY_SHARED && !hugetlb)
		return create_shared(choice->device, request->alignment, region);
	err = hugetlb ? pb_hugetlb_map(region, request->alignment) :
			map_private(choice, request, region);
	if (err)
		return err;
	return pin_pages(choice->device, region->base, region->size, 0, region->style.name,
			 &region->backing.anchor);
}

static int device_pin(const struct pb_choice *choice, struct pb_backing *backing)
{
	backing->by_module = true;
	return pin_pages(choice->device, backing->start, pb_backing_size(backing), 0, "in place",
			 &backing->anchor);
}

const struct pb_backend pb_device_backend = {
	.id = PINBUF_BACKEND_DEVICE,
	.create = device_create,
	.pin = device_pin,
	.narrow = device_narrow,
};

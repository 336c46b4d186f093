// SPDX-License-Identifier: MIT
/* The device back end: regions and pins from /dev/pinbuf. */
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <linux/pinbuf.h>

#include "base/error.h"
#include "base/sized.h"
#include "region/backend/anchor.h"
#include "region/backend/backend.h"
#include "region/backend/hugetlb.h"
#include "region/backend/remedy.h"
#include "region/fill/mapping.h"
#include "region/fill/promise.h"

#define PARAMETERS "/sys/module/pinbuf/parameters/"

int pb_device_open(void)
{
	int fd = open(PINBUF_DEVICE_PATH, O_RDWR | O_CLOEXEC);

	return fd < 0 ? pb_errno() : fd;
}

static const char *remedy_for(int code)
{
	return code == EMFILE ? "close some descriptors, or raise \"ulimit -n\"" :
				"run \"pinbuf doctor\"";
}

int pb_device_fail(int err, const char *need)
{
	if (err == -ENOENT || err == -ENODEV || err == -ENXIO)
		return pb_fail(ENODEV, "%s needs " PINBUF_DEVICE_PATH ", which is not there; %s",
			       need, pb_remedy(PB_LOAD_MODULE));
	/* The second is from a container's list of devices. */
	if (err == -EACCES || err == -EPERM)
		return pb_fail(-err,
			       "%s needs " PINBUF_DEVICE_PATH ", which this user may not open; %s",
			       need, pb_remedy(PB_JOIN_GROUP));
	return pb_fail(-err, "%s needs " PINBUF_DEVICE_PATH ": %m; %s", need, remedy_for(-err));
}

static int explain_refusal(const struct pinbuf_ioc_refusal *refusal, size_t size)
{
	static const struct {
		const char *limit, *remedy;
	} texts[] = {
		[PINBUF_REFUSED_TOTAL] = { "the module's total cap",
					   "raise " PARAMETERS "max_total_bytes" },
		[PINBUF_REFUSED_USER] = { "the module's cap for each user",
					  "raise " PARAMETERS "max_user_bytes" },
		[PINBUF_REFUSED_MEMORY] = { "the machine's memory", "free some, or ask for less" },
		[PINBUF_REFUSED_CGROUP] = { "the cgroup's limit", NULL },
		[PINBUF_REFUSED_PLACEMENT] = { "the free memory that meets the placement flags",
					       "drop a flag, or write 1 to /proc/sys/vm/compact_memory" },
		[PINBUF_REFUSED_SIZE] = { "the largest such region", "split the request" },
	};
	unsigned int limit = refusal->limit;

	if (limit >= ARRAY_SIZE(texts) || !texts[limit].limit)
		return pb_fail(errno, "the module refused %zu bytes: %m; %s", size,
			       remedy_for(errno));
	return pb_fail(ENOMEM, "%zu more bytes exceed %s, %ju bytes with %ju in use; %s", size,
		       texts[limit].limit, (uintmax_t)refusal->value, (uintmax_t)refusal->used,
		       texts[limit].remedy ?: pb_remedy(PB_RAISE_CGROUP));
}

static int pin_pages(int device, uintptr_t start, size_t size, const char *name, void **anchor)
{
	struct pinbuf_ioc_pin pin = { .struct_size = sizeof(pin), .address = start, .size = size };
	int fd;

	memcpy(pin.name, name, strlen(name));
	fd = ioctl(device, PINBUF_IOC_PIN, &pin);
	if (fd < 0 && (errno == EFAULT || errno == EOPNOTSUPP))
		return pb_fail(
			EFAULT,
			"cannot pin %zu bytes at %#jx; pass writable anonymous or shmem memory, and lock a file map instead",
			size, (uintmax_t)start);
	if (fd < 0)
		return explain_refusal(&pin.refusal, size);

	*anchor = pb_anchor(fd);
	return *anchor ? 0 : pb_fail(errno, "cannot map a pin: %m; raise vm.max_map_count");
}

static int query(int device, struct pinbuf_ioc_device_info *info)
{
	*info = (struct pinbuf_ioc_device_info){ .struct_size = sizeof(*info) };
	return ioctl(device, PINBUF_IOC_DEVICE_INFO, info) ? pb_errno() : 0;
}

static bool fits(const struct pinbuf_ioc_refusal *cap, size_t size, uint64_t lingering)
{
	return cap->used + size <= cap->value || cap->used + size - cap->value <= lingering;
}

/* Spares filling a region that the module will not pin. It waits for lingering pages itself. */
static int check_caps(int device, size_t size)
{
	struct pinbuf_ioc_device_info info;
	struct pinbuf_ioc_refusal refusal;

	if (query(device, &info))
		return 0;
	refusal = (struct pinbuf_ioc_refusal){ .limit = PINBUF_REFUSED_TOTAL,
					       .value = info.max_total_bytes,
					       .used = info.total_bytes };
	if (fits(&refusal, size, info.lingering_bytes))
		refusal = (struct pinbuf_ioc_refusal){ .limit = PINBUF_REFUSED_USER,
						       .value = info.max_user_bytes,
						       .used = info.user_bytes };
	if (fits(&refusal, size, info.lingering_bytes))
		return 0;
	return explain_refusal(&refusal, size);
}

static int create_private(int device, const struct pb_region_request *request,
			  struct pb_region *region)
{
	int err = check_caps(device, region->size);

	if (!err)
		err = pb_region_map(region, -1, request->alignment, PROT_READ | PROT_WRITE);
	if (!err)
		err = pb_region_bind(region);
	/* Pinned pages cannot be collapsed later. */
	if (!err)
		err = pb_region_populate(region, request->filler, false);
	if (err)
		return err;
	return pin_pages(device, (uintptr_t)region->base, region->size, region->style.name,
			 &region->anchor);
}

static int create_hugetlb(int device, size_t alignment, struct pb_region *region)
{
	int err = pb_hugetlb_map(region, alignment);

	if (err)
		return err;
	return pin_pages(device, (uintptr_t)region->base, region->size, region->style.name,
			 &region->anchor);
}

static unsigned int create_flags(unsigned int flags)
{
	return (flags & PINBUF_REGION_HUGE ? PINBUF_CREATE_HUGE : 0) |
	       (flags & PINBUF_REGION_CONTIGUOUS ? PINBUF_CREATE_CONTIGUOUS : 0) |
	       (flags & PINBUF_REGION_BELOW_4G ? PINBUF_CREATE_BELOW_4G : 0) |
	       (flags & PINBUF_REGION_NODE_PREFERRED ? PINBUF_CREATE_NODE_PREFERRED : 0) |
	       (flags & PINBUF_REGION_NODE_STRICT ? PINBUF_CREATE_NODE_STRICT : 0);
}

static int create_shared(int device, size_t alignment, struct pb_region *region)
{
	struct pinbuf_ioc_create create = {
		.struct_size = sizeof(create),
		.flags = create_flags(region->style.flags),
		.size = region->size,
		.node = region->style.node,
	};
	int err;

	memcpy(create.name, region->style.name, sizeof(region->style.name));
	region->fd = ioctl(device, PINBUF_IOC_CREATE, &create);
	if (region->fd < 0 && errno == ENODEV)
		return pb_node_fail(create.node);
	if (region->fd < 0)
		return explain_refusal(&create.refusal, region->size);

	err = pb_region_map(region, region->fd, alignment, PROT_READ | PROT_WRITE);
	/* The OOM killer counts these pages against the process only once they are mapped. */
	if (!err && pb_fault_in(region->base, region->size))
		err = pb_fail(ENOMEM, "no memory to map %zu bytes; free some, or raise memory.max",
			      region->size);
	return err;
}

static int device_create(const struct pb_source *source, const struct pb_region_request *request,
			 struct pb_region *region)
{
	int err;

	region->own_guarantee = PINBUF_PINNED;
	if (region->style.flags & PINBUF_REGION_HUGETLB)
		return create_hugetlb(source->device, request->alignment, region);
	err = pb_promise(source->device, region->size, &region->overtook);
	if (!err && region->style.memory == PINBUF_MEMORY_SHARED)
		err = create_shared(source->device, request->alignment, region);
	else if (!err)
		err = create_private(source->device, request, region);
	pb_promise_end(source->device);
	return err;
}

static int device_pin(const struct pb_source *source, struct pb_pin *pin)
{
	const struct pb_range *range = &pin->backing.range;
	int err = pin_pages(source->device, range->start, range->end - range->start, "in place",
			    &pin->anchor);

	if (!err)
		pb_store(&pin->backing.guarantee, PINBUF_PINNED);
	return err;
}

const struct pb_backend pb_device_backend = {
	.id = PINBUF_BACKEND_DEVICE,
	.create = device_create,
	.pin = device_pin,
};

int pinbuf_get_device_info(struct pinbuf_device_info *info)
{
	struct pinbuf_device_info ours = { 0 };
	struct pinbuf_ioc_device_info raw;
	int device = pb_device_open();
	int err;

	if (device < 0)
		return pb_device_fail(device, "pinned memory");
	err = query(device, &raw);
	pb_close(device);
	if (err)
		return pb_device_fail(err, "pinned memory");

	ours.total_limit = raw.max_total_bytes;
	ours.total_bytes = raw.total_bytes;
	ours.user_limit = raw.max_user_bytes;
	ours.user_bytes = raw.user_bytes;
	return pb_sized_out(info, &ours, "pinbuf_device_info");
}

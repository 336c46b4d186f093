// SPDX-License-Identifier: MIT
/*
 * The copy of edu.c as an ordinary user, behind an IOMMU. A hook maps each region for the device
 * once, and keeps the I/O address as its cookie.
 *
 *	vfio /dev/vfio/GROUP PCI-ADDRESS
 *
 * Root first binds the device to vfio-pci and gives the user its group. VFIO counts what it maps
 * against "ulimit -l", with the module or without.
 */
#include <fcntl.h>
#include <linux/vfio.h>
#include <stdatomic.h>
#include <sys/ioctl.h>

#include "edu.h"

#define IO_ALIGNMENT (UINT64_C(2) << 20)

struct iommu {
	int container;
	/* Never reused. A driver that runs for long needs an allocator of the IOMMU's valid ranges. */
	_Atomic(uint64_t) next_address;
};

static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	struct iommu *iommu = context;
	struct vfio_iommu_type1_dma_map map = {
		.argsz = sizeof(map),
		.flags = VFIO_DMA_MAP_FLAG_READ |
			 (region->flags & PINBUF_REGION_READ_ONLY ? 0 : VFIO_DMA_MAP_FLAG_WRITE),
		.vaddr = (uintptr_t)region->base,
		.iova = atomic_fetch_add(&iommu->next_address,
					 (region->size + IO_ALIGNMENT - 1) & -IO_ALIGNMENT),
		.size = region->size,
	};

	if (ioctl(iommu->container, VFIO_IOMMU_MAP_DMA, &map))
		return -errno;
	printf("mapped %zu bytes at %#llx\n", region->size, (unsigned long long)map.iova);
	*cookie = map.iova;
	return 0;
}

static void detach(void *context, const struct pinbuf_region_info *region, uint64_t cookie)
{
	struct vfio_iommu_type1_dma_unmap unmap = {
		.argsz = sizeof(unmap),
		.iova = cookie,
		.size = region->size,
	};

	if (ioctl(((struct iommu *)context)->container, VFIO_IOMMU_UNMAP_DMA, &unmap))
		err(1, "cannot unmap a region");
	printf("unmapped %llu bytes\n", (unsigned long long)unmap.size);
}

/* A step lies in one region, and the device sees a region as contiguous. */
static int io_address(void *hook, const void *ptr, size_t size, struct pinbuf_extent *first)
{
	uint64_t cookie;
	size_t offset;
	int error = pinbuf_hook_cookie(hook, ptr, &cookie, &offset);

	if (!error)
		*first = (struct pinbuf_extent){ cookie + offset, size };
	return error;
}

static off_t offset_of(int device, unsigned int index)
{
	struct vfio_region_info info = { .argsz = sizeof(info), .index = index };

	if (ioctl(device, VFIO_DEVICE_GET_REGION_INFO, &info))
		err(1, "cannot find the device's region %u", index);
	return (off_t)info.offset;
}

/* Returns the container, which stands for the device's address space. */
static int open_device(struct edu *edu, const char *group_path, const char *address)
{
	int container = open("/dev/vfio/vfio", O_RDWR);
	int group = container < 0 ? -1 : open(group_path, O_RDWR);
	int device;

	if (group < 0 || ioctl(group, VFIO_GROUP_SET_CONTAINER, &container) ||
	    ioctl(container, VFIO_SET_IOMMU, VFIO_TYPE1v2_IOMMU))
		err(1, "cannot use the VFIO group");
	device = ioctl(group, VFIO_GROUP_GET_DEVICE_FD, address);
	if (device < 0)
		err(1, "cannot open the PCI device");
	edu_set_bus_master(device, offset_of(device, VFIO_PCI_CONFIG_REGION_INDEX), true);
	edu_map_registers(edu, device, offset_of(device, VFIO_PCI_BAR0_REGION_INDEX));
	return container;
}

/* From two blocks of the heap to two regions of their own, which its hook sees too. */
static void copy(struct edu *edu, struct pinbuf_heap *heap)
{
	struct pinbuf_region_opts opts = { .struct_size = sizeof(opts), .heap = heap };
	size_t page = getpagesize();
	struct iovec dst[2], src[2];
	struct pinbuf *regions[2];

	for (int i = 0; i < 2; i++) {
		size_t size = i ? 1500 : 2500;
		void *block = pinbuf_heap_alloc(heap, 0, size);

		regions[i] = block ? pinbuf_new_region(2 * page, &opts) : NULL;
		if (!regions[i])
			errx(1, "%s", pinbuf_last_error());
		src[i] = (struct iovec){ block, size };
		dst[i] = (struct iovec){ (char *)pinbuf_data(regions[i]) + page - 700, 2000 };
	}
	edu_copy_and_check(edu, dst, src);
	for (int i = 0; i < 2; i++) {
		pinbuf_unref(regions[i]);
		pinbuf_free(src[i].iov_base);
	}
}

int main(int argc, char **argv)
{
	struct iommu iommu = { .next_address = IO_ALIGNMENT };
	struct pinbuf_hook_ops ops = {
		.struct_size = sizeof(ops),
		.attach = attach,
		.detach = detach,
		.context = &iommu,
		.flags = PINBUF_HOOK_PINS,
	};
	struct edu edu = { .translate = io_address };
	struct pinbuf_heap *heap;

	if (argc != 3)
		errx(2, "usage: vfio /dev/vfio/GROUP PCI-ADDRESS");
	iommu.container = open_device(&edu, argv[1], argv[2]);
	heap = pinbuf_heap_create(NULL);
	edu.context = heap ? pinbuf_hook_add(heap, &ops) : NULL;
	if (!edu.context)
		errx(1, "%s", pinbuf_last_error());
	copy(&edu, heap);
	pinbuf_heap_destroy(heap, NULL, NULL);
	return 0;
}

// SPDX-License-Identifier: MIT
/*
 * A driver in user space: QEMU's edu device copies between four kinds of pinned memory, by their
 * physical addresses. It needs root and the module.
 *
 *	edu PCI-ADDRESS
 *
 * Start QEMU with "-device edu,dma_mask=0xffffffffffffffff", as tools/vm/run does. Otherwise the
 * device drops the high bits of each address, and writes to memory that is not ours.
 */
#include <fcntl.h>

#include "edu.h"

static int first_extent(void *context, const void *ptr, size_t size, struct pinbuf_extent *first)
{
	size_t count;
	int error = pinbuf_extents(ptr, size, first, 1, &count);

	return error == -ENOSPC ? 0 : error;
}

/* A physical address is of use only if no IOMMU translates it. */
static bool sees_physical_memory(int folder)
{
	int fd = openat(folder, "iommu_group/type", O_RDONLY);
	char type[16] = "";

	if (fd < 0)
		return faccessat(folder, "iommu_group", F_OK, 0) != 0;
	if (read(fd, type, sizeof(type) - 1) < 0)
		err(1, "cannot read the IOMMU group's type");
	close(fd);
	return !strcmp(type, "identity\n");
}

/* Returns the descriptor of the configuration space. */
static int open_device(struct edu *edu, const char *address)
{
	int folder = openat(open("/sys/bus/pci/devices", O_PATH), address, O_PATH);
	int config = folder < 0 ? -1 : openat(folder, "config", O_RDWR);

	if (config < 0)
		err(1, "cannot open the PCI device");
	if (!faccessat(folder, "driver", F_OK, 0))
		errx(1, "a driver has the device; unbind it");
	if (!sees_physical_memory(folder))
		errx(1, "an IOMMU translates for the device; use VFIO, or boot with iommu=pt");
	edu_set_bus_master(config, 0, true);
	edu_map_registers(edu, openat(folder, "resource0", O_RDWR), 0);
	return config;
}

static void copy(struct edu *edu)
{
	static char own[1000];
	struct pinbuf_region_opts low = { .struct_size = sizeof(low),
					  .flags = PINBUF_REGION_BELOW_4G };
	size_t page = getpagesize();
	struct pinbuf *region = pinbuf_new_region(2 * page, &low);
	struct pinbuf *buffer = region ? pinbuf_new(3000, NULL) : NULL;
	char *block = buffer ? pinbuf_malloc(2500) : NULL;

	if (!block || pinbuf_pin(own, sizeof(own)))
		errx(1, "%s", pinbuf_last_error());

	/* The second source lies across two pages, which need not be neighbours. */
	edu_copy_and_check(edu,
			   (struct iovec[]){ { pinbuf_data(buffer), 3000 }, { own, sizeof(own) } },
			   (struct iovec[]){ { block, 2500 },
					     { (char *)pinbuf_data(region) + page - 700, 1500 } });

	pinbuf_unpin(own, sizeof(own));
	pinbuf_free(block);
	pinbuf_unref(buffer);
	pinbuf_unref(region);
}

int main(int argc, char **argv)
{
	struct edu edu = { .translate = first_extent };
	int config;

	if (argc != 2)
		errx(2, "usage: edu PCI-ADDRESS, such as 0000:00:01.0");
	config = open_device(&edu, argv[1]);
	copy(&edu);
	edu_set_bus_master(config, 0, false);
	return 0;
}

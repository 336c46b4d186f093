// SPDX-License-Identifier: GPL-2.0
/*
 * Every failure path runs: the first, second, ... allocation or user copy of each request is made
 * to fail, until the request gets through untouched.
 *
 * selftest: where=debug timeout=1800
 */
#include <sys/utsname.h>

#include "fixture.h"
#include "modules/importer.h"

/* Lets the faults reach allocations that may sleep, and those of every order. */
static int widen_injection(void)
{
	return write_text("/sys/kernel/debug/failslab/ignore-gfp-wait", "N")		       ?:
		       write_text("/sys/kernel/debug/fail_page_alloc/ignore-gfp-wait", "N")    ?:
		       write_text("/sys/kernel/debug/fail_page_alloc/ignore-gfp-highmem", "N") ?:
		       write_text("/sys/kernel/debug/fail_page_alloc/min-order", "0")	       ?:
		       write_text("/sys/kernel/debug/fail_page_alloc/verbose", "0")	       ?:
		       write_text("/sys/kernel/debug/fail_usercopy/verbose", "0")	       ?:
		       write_text("/sys/kernel/debug/failslab/verbose", "0");
}

/* What a step works on; all of it is made before any fault is armed. */
static struct {
	int device, region, dmabuf, pin;
	unsigned char *mapped, *own, *file;
} given;

#define SIZE (HUGE_PAGE + 3 * PAGE)

/* Each step undoes its work, and returns 0 or -errno. */

static int closed(int fd)
{
	return fd < 0 ? fd : close(fd);
}

/* A system call does the touching, as only its page faults can fail without the OOM killer. */
static int map_and_touch(int fd, uint64_t size)
{
	unsigned char *start = map(fd, size);
	int result;

	if (!start)
		return -errno;
	result = (int)checked(uname((void *)start) ?: uname((void *)(start + size - PAGE)));
	munmap(start, size);
	return result;
}

static int step_create(void)
{
	return closed(create(given.device, SIZE));
}

static int step_create_huge(void)
{
	return closed(create_placed(given.device, 2 * HUGE_PAGE, PINBUF_CREATE_HUGE, 0));
}

static int step_create_contiguous(void)
{
	return closed(create_placed(given.device, 3 * PAGE, PINBUF_CREATE_CONTIGUOUS, 0));
}

/* After a failure, the region must refuse to be completed. */
static int step_fill(void)
{
	int fd = create_empty(given.device, SIZE), result;

	if (fd < 0)
		return fd;
	result = fill(fd, HUGE_PAGE, SIZE - HUGE_PAGE);
	result = fill(fd, 0, HUGE_PAGE) ?: result == -ENOMEM ? -EBADE : result;
	close(fd);
	return result;
}

static int step_map_device(void)
{
	return map_and_touch(given.device, SIZE);
}

/* The last pages are absent, so that the pin can fail midway. */
static int step_pin(void)
{
	madvise(given.own + HUGE_PAGE, SIZE - HUGE_PAGE, MADV_DONTNEED);
	return closed(pin(given.device, given.own, SIZE));
}

/* The second pin finds some of its pages held, by another user. */
static int step_pin_file(void)
{
	int first = pin_for_reading(given.device, given.file, 2 * PAGE), result;

	if (first < 0)
		return first;
	result = charge_to(BOB) ?: closed(pin_for_reading(given.device, given.file, 4 * PAGE));
	close(first);
	return charge_to(ALICE) ?: result;
}

static int step_device_info(void)
{
	return request(given.device, PINBUF_IOC_DEVICE_INFO, &ARGS(device_info));
}

static int step_map_region(void)
{
	return map_and_touch(given.region, SIZE);
}

static int step_map_export(void)
{
	return map_and_touch(given.dmabuf, 2 * PAGE);
}

static int step_map_pin(void)
{
	void *start = map_as(given.pin, 0, PAGE, PROT_NONE, MAP_SHARED);

	return start ? munmap(start, PAGE) : -errno;
}

static int step_find(void)
{
	return closed(find(given.device, given.mapped));
}

static int step_info(void)
{
	return request(given.region, PINBUF_IOC_INFO, &ARGS(info));
}

static int step_extents(void)
{
	struct pinbuf_ioc_extent list[4];
	long count = extents(given.region, 0, SIZE, list, ARRAY_SIZE(list));

	return count < 0 ? (int)count : 0;
}

static int step_read_only(void)
{
	return closed(read_only(given.region));
}

static int step_export(void)
{
	return closed(export_part(given.region, 0, SIZE));
}

/* Without a vmap: the dma-buf core warns whenever an exporter fails one. */
static int step_import(void)
{
	int importer = open("/dev/pinbuf_importer", O_RDWR), result = 0;

	if (importer < 0 || ioctl(importer, IMPORTER_ATTACH, given.dmabuf))
		result = -errno;
	close(importer);
	return result;
}

/* Returns whether the fault struck. The count is read back by a call that itself may be struck. */
static bool run_failing(int (*step)(void), int nth, int *result)
{
	int knob = open("/proc/thread-self/fail-nth", O_RDWR);
	char text[16];
	bool struck;

	if (write(knob, text, snprintf(text, sizeof(text), "%d", nth)) < 0)
		abort();
	*result = step();
	struck = pread(knob, text, sizeof(text), 0) > 0 && text[0] == '0';
	while (write(knob, "0", 1) != 1)
		;
	close(knob);
	return struck;
}

static void sweep(struct __test_metadata *_metadata, const char *name, int (*step)(void))
{
	struct pinbuf_ioc_device_info before = counters(given.device);
	int nth = 1, errors = 0, result;

	/* A page fault that is struck would call the OOM killer, so touch all code first. */
	ASSERT_EQ(0, step());
	for (; run_failing(step, nth, &result); nth++) {
		/* The kernel gets round some failures, as we do that of a huge page. */
		ASSERT_TRUE(result == 0 || result == -ENOMEM || result == -EFAULT)
		{
			TH_LOG("%s, fault %d: %s", name, nth, strerror(-result));
		}
		errors += result < 0;
		ASSERT_TRUE(EVENTUALLY(same_holdings(before, counters(given.device))));
		ASSERT_EQ(0, step());
	}
	TH_LOG("%s: %d faults, %d of them errors", name, nth - 1, errors);
	EXPECT_EQ(0, result);
	EXPECT_GT(errors, 0);
}

#define SWEEP(step) sweep(_metadata, #step, step_##step)

#define NEED_FAULT_INJECTION()                                                   \
	do {                                                                     \
		NEED_SYSTEM();                                                   \
		NEED(!widen_injection(), "needs a kernel with fault injection"); \
		ASSERT_EQ(0, mlockall(MCL_CURRENT));                             \
	} while (0)

/* With no region alive, the filesystem and the user's account are made anew each time, too. */
TEST_F(pinbuf, requests_on_the_device_survive_each_failure)
{
	NEED_FAULT_INJECTION();
	given.device = self->device;
	given.own = map_anonymous(SIZE, MADV_NOHUGEPAGE);
	given.file = map_hole(4 * PAGE);
	ASSERT_EQ(0, charge_to(ALICE));

	SWEEP(create);
	SWEEP(create_huge);
	SWEEP(create_contiguous);
	SWEEP(fill);
	SWEEP(map_device);
	SWEEP(pin);
	SWEEP(pin_file);
	SWEEP(device_info);
}

TEST_F(pinbuf, requests_on_a_region_survive_each_failure)
{
	NEED_FAULT_INJECTION();
	given.device = self->device;
	given.region = create(self->device, SIZE);
	given.mapped = map(given.region, SIZE);
	given.dmabuf = export_part(given.region, HUGE_PAGE, 2 * PAGE);
	given.pin = pin(self->device, map_anonymous(PAGE, MADV_NOHUGEPAGE), PAGE);
	load_module("pinbuf_importer", "");

	SWEEP(map_region);
	SWEEP(map_export);
	SWEEP(map_pin);
	SWEEP(find);
	SWEEP(info);
	SWEEP(extents);
	SWEEP(read_only);
	SWEEP(export);
	SWEEP(import);
	EXPECT_EQ(0, unload_module("pinbuf_importer"));
}

TEST_HARNESS_MAIN

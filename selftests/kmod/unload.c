// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading. Each test leaves the module loaded, with its default parameters. */
#include <sys/sysinfo.h>
#include <sys/uio.h>

#include "fixture.h"

#define NEED_MODULE_FILE() NEED(getenv("PINBUF_TEST_MODULES"), "needs PINBUF_TEST_MODULES")

static int reload(const char *parameters)
{
	return EVENTUALLY(!unload_module("pinbuf")) ? load_module("pinbuf", parameters) : -EBUSY;
}

/* Each of these leaves one descriptor as the only thing that needs the module. */

static int hold_by_region(int device)
{
	return create(device, PAGE);
}

static int hold_by_empty_region(int device)
{
	return create_empty(device, PAGE);
}

static int hold_by_pin(int device)
{
	return pin(device, map_anonymous(PAGE, MADV_NOHUGEPAGE), PAGE);
}

static int hold_by_export(int device)
{
	int region = create(device, PAGE), dmabuf = export_part(region, 0, PAGE);

	close(region);
	return dmabuf;
}

static int hold_by_pipe(int device)
{
	struct iovec held = { map(device, PAGE), 1 };
	int pipes[2];

	if (pipe(pipes) || vmsplice(pipes[1], &held, 1, 0) != 1)
		return -errno;
	munmap(held.iov_base, PAGE);
	close(pipes[1]);
	return pipes[0];
}

/* The region itself is freed here, but its name can still be asked for. */
static int hold_by_path(int device)
{
	int region = create(device, PAGE), path = open(proc_path("fd", region), O_PATH);
	char name[256];

	close(region);
	return readlink(proc_path("fd", path), name, sizeof(name)) > 0 ? path : -errno;
}

TEST_F(pinbuf, whatever_leads_into_the_module_keeps_it_loaded)
{
	int (*const holds[])(int) = { hold_by_region, hold_by_empty_region, hold_by_pin,
				      hold_by_export, hold_by_pipe,	    hold_by_path };

	NEED_SYSTEM();
	NEED_MODULE_FILE();
	for (size_t i = 0; i < ARRAY_SIZE(holds); i++) {
		int fd = holds[i](self->device);

		ASSERT_GE(fd, 0);
		close(self->device);
		EXPECT_EQ(-EWOULDBLOCK, unload_module("pinbuf")) TH_LOG("case %zu", i);
		close(fd);
		ASSERT_EQ(0, reload(""));
		self->device = open(PINBUF_DEVICE_PATH, O_RDWR);
	}
}

TEST_F(pinbuf, the_caps_are_set_at_load_or_have_their_defaults)
{
	struct stat status;

	NEED_SYSTEM();
	NEED_MODULE_FILE();
	close(self->device);
	ASSERT_EQ(0, reload("max_total_bytes=64M max_user_bytes=8192"));
	EXPECT_EQ(64 * MIB, read_number(MAX_TOTAL));
	EXPECT_EQ(8192, read_number(MAX_USER));

	ASSERT_EQ(0, reload(""));
	self->device = open(PINBUF_DEVICE_PATH, O_RDWR);
	EXPECT_EQ(get_phys_pages() / 8 * 7 * PAGE, counters(self->device).max_total_bytes);
	EXPECT_EQ(read_number(MAX_TOTAL), counters(self->device).max_user_bytes);
	ASSERT_EQ(0, fstat(self->device, &status));
	EXPECT_EQ(0660, status.st_mode & 0777);
}

TEST_F(pinbuf, the_module_has_the_version_of_the_release)
{
	EXPECT_STREQ(PINBUF_VERSION "\n", read_text("/sys/module/pinbuf/version"));
}

TEST_F(pinbuf, each_of_100_loads_serves_a_region)
{
	NEED_SYSTEM();
	NEED_MODULE_FILE();
	for (int i = 0; i < 100; i++) {
		int fd = i % 20 ? hold_by_export(self->device) : hold_by_pipe(self->device);

		ASSERT_GE(fd, 0);
		close(fd);
		close(self->device);
		ASSERT_EQ(0, reload(""));
		self->device = open(PINBUF_DEVICE_PATH, O_RDWR);
	}
}

TEST_HARNESS_MAIN

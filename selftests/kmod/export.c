// SPDX-License-Identifier: GPL-2.0
/* Regions as dma-bufs, mapped by programs and imported by drivers. */
#include <linux/dma-buf.h>

#include "fixture.h"
#include "modules/importer.h"

#define SIZE (2 * HUGE_PAGE + 8 * PAGE)

/* The exported part starts inside a huge page and ends among single ones. */
#define FIRST 3
#define PART (SIZE - (FIRST + 2) * PAGE)

/* From DRM's interface, whose header is not part of every C library's set. */
struct prime_handle {
	uint32_t handle;
	uint32_t flags;
	int32_t fd;
};

#define GEM_CLOSE _IOW('d', 0x09, uint64_t)
#define PRIME_HANDLE_TO_FD _IOWR('d', 0x2d, struct prime_handle)
#define PRIME_FD_TO_HANDLE _IOWR('d', 0x2e, struct prime_handle)

/* Leaves only the dma-buf of a stamped region. */
static int export_orphan(int device)
{
	int region = create(device, SIZE), dmabuf = export_part(region, FIRST * PAGE, PART);
	unsigned char *bytes = map(region, SIZE);

	stamp(bytes, SIZE, 0);
	munmap(bytes, SIZE);
	close(region);
	return dmabuf;
}

static int sync_cpu(int dmabuf, uint64_t when)
{
	return request(dmabuf, DMA_BUF_IOCTL_SYNC,
		       &(struct dma_buf_sync){ when | DMA_BUF_SYNC_RW });
}

TEST_F(pinbuf, a_mapped_export_shares_its_part_with_the_region)
{
	int region = create(self->device, SIZE), dmabuf = export_part(region, FIRST * PAGE, PART);
	unsigned char *whole = map(region, SIZE), *part = map(dmabuf, PART);

	ASSERT_NE(NULL, part);
	EXPECT_EQ((off_t)PART, lseek(dmabuf, 0, SEEK_END));
	EXPECT_EQ(FD_CLOEXEC, fcntl(dmabuf, F_GETFD));
	stamp(whole, SIZE, 0);
	EXPECT_EQ(0, sync_cpu(dmabuf, DMA_BUF_SYNC_START));
	EXPECT_TRUE(stamped(part, PART, FIRST));
	EXPECT_TRUE(stamped(map_as(dmabuf, PAGE, PAGE, PROT_READ, MAP_SHARED), PAGE, FIRST + 1));
	stamp(part, PART, 5000);
	EXPECT_EQ(0, sync_cpu(dmabuf, DMA_BUF_SYNC_END));
	EXPECT_TRUE(stamped(whole, FIRST * PAGE, 0));
	EXPECT_TRUE(stamped(whole + FIRST * PAGE, PART, 5000));
}

TEST_F(pinbuf, an_export_reaches_no_further_than_its_part)
{
	int dmabuf = export_orphan(self->device);
	unsigned char *part = map(dmabuf, PART);

	EXPECT_EQ(NULL, map(dmabuf, PART + PAGE));
	EXPECT_EQ(NULL, map_as(dmabuf, PART, PAGE, PROT_READ, MAP_SHARED));
	EXPECT_EQ(NULL, map_as(dmabuf, 0, PAGE, PROT_READ, MAP_PRIVATE));
	EXPECT_EQ(MAP_FAILED, mremap(part, PART, PART + PAGE, MREMAP_MAYMOVE));
	EXPECT_EQ(-EINVAL, checked(remap_file_pages(part, PAGE, 0, PART / PAGE, 0)));
}

TEST_F(pinbuf, the_part_must_be_whole_pages_of_the_region)
{
	const uint64_t bad[][2] = { { 0, 0 },	     { 1, PAGE },	 { 0, PAGE + 1 },
				    { 0, 3 * PAGE }, { 2 * PAGE, PAGE }, { -PAGE, 2 * PAGE },
				    { PAGE, -PAGE } };
	int region = create(self->device, 2 * PAGE);

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(-EINVAL, export_part(region, bad[i][0], bad[i][1]));
	EXPECT_EQ(0, RISE(exports));
}

TEST_F(pinbuf, the_mapping_of_an_export_keeps_the_whole_region)
{
	int dmabuf = export_orphan(self->device);
	unsigned char *part = map(dmabuf, PART);

	close(dmabuf);
	EXPECT_TRUE(stamped(part, PART, FIRST));
	EXPECT_EQ(SIZE, RISE(total_bytes));
	munmap(part, PART);
	EXPECT_TRUE(same_holdings(self->before, counters(self->device)));
}

TEST_F(pinbuf, an_import_by_vgem_outlives_its_creator)
{
	struct prime_handle prime = {};
	pid_t child;
	int vgem;

	NEED_SYSTEM();
	child = fork();
	if (!child)
		_exit(execlp("modprobe", "modprobe", "vgem", NULL));
	test_wait(child);
	NEED(!access("/sys/class/drm/renderD128/device/../vgem", F_OK),
	     "needs vgem as the first DRM device");
	vgem = open("/dev/dri/renderD128", O_RDWR);

	child = fork();
	if (!child) {
		prime.fd = export_orphan(self->device);
		_exit(request(vgem, PRIME_FD_TO_HANDLE, &prime) ? 0 : (int)prime.handle);
	}
	prime.handle = test_wait(child);
	ASSERT_EQ(1, prime.handle);
	EXPECT_EQ(SIZE, RISE(total_bytes));

	ASSERT_EQ(0, request(vgem, PRIME_HANDLE_TO_FD, &prime));
	EXPECT_EQ(1, RISE(exports));
	EXPECT_EQ((off_t)PART, lseek(prime.fd, 0, SEEK_END));
	close(prime.fd);
	ASSERT_EQ(0, request(vgem, GEM_CLOSE, &(uint64_t){ prime.handle }));
	EXPECT_TRUE(EVENTUALLY(RISE(total_bytes) == 0));
}

static int open_importer(int dmabuf)
{
	int importer;

	load_module("pinbuf_importer", "");
	importer = open("/dev/pinbuf_importer", O_RDWR);
	return importer < 0 || ioctl(importer, IMPORTER_ATTACH, dmabuf) ? -errno : importer;
}

/* The importer fails at a segment that is longer than its device takes, which is 64 KiB. */
TEST_F(pinbuf, an_importer_finds_the_bytes_through_the_scatter_list)
{
	unsigned char *copy = map_anonymous(SIZE, MADV_NOHUGEPAGE);
	int dmabuf = export_orphan(self->device), importer;
	uint64_t done = 0;
	ssize_t got;

	NEED_SYSTEM();
	importer = open_importer(dmabuf);
	ASSERT_GE(importer, 0);
	close(dmabuf);

	while ((got = read(importer, copy + done, SIZE - done)) > 0)
		done += got;
	EXPECT_EQ(PART, done);
	EXPECT_TRUE(stamped(copy, PART, FIRST));
	EXPECT_EQ(SIZE, RISE(total_bytes));
	close(importer);
	EXPECT_EQ(0, RISE(total_bytes));
	EXPECT_EQ(0, unload_module("pinbuf_importer"));
}

TEST_F(pinbuf, what_an_importer_writes_shows_in_the_region)
{
	int region = create(self->device, 4 * PAGE), dmabuf = export_part(region, PAGE, 2 * PAGE);
	unsigned char *bytes = map(region, 4 * PAGE);
	int importer;

	NEED_SYSTEM();
	importer = open_importer(dmabuf);
	ASSERT_GE(importer, 0);
	ASSERT_EQ(1, pwrite(importer, "\x41", 1, (off_t)(2 * PAGE - 1)));
	ASSERT_EQ(0, ioctl(importer, IMPORTER_INCREMENT));

	EXPECT_EQ(0, sync_cpu(dmabuf, DMA_BUF_SYNC_START));
	EXPECT_TRUE(all_bytes_are(bytes, PAGE, 0));
	EXPECT_TRUE(all_bytes_are(bytes + PAGE, 2 * PAGE - 1, 1));
	EXPECT_EQ(0x42, bytes[3 * PAGE - 1]);
	EXPECT_TRUE(all_bytes_are(bytes + 3 * PAGE, PAGE, 0));
	EXPECT_EQ(0, sync_cpu(dmabuf, DMA_BUF_SYNC_END));
	close(importer);
	EXPECT_EQ(0, unload_module("pinbuf_importer"));
}

TEST_HARNESS_MAIN

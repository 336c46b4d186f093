// SPDX-License-Identifier: GPL-2.0
/* Buffers and ranges as dma-bufs. */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <pinbuf/pinbuf.h>

#include "common/test.h"
#include "kmod/modules/importer.h"
#include "support/example.h"
#include "support/witness.h"

#define READ_WRITE (PINBUF_DMABUF_READ | PINBUF_DMABUF_WRITE)

static struct pinbuf *patterned_region(size_t size)
{
	struct pinbuf *buf = pinbuf_new_region(size, NULL);

	test_fill(pinbuf_data(buf), size, 0);
	return buf;
}

static int export_slice(struct pinbuf *buf, size_t offset, size_t size)
{
	struct pinbuf *slice = pinbuf_slice(buf, offset, size);
	int dmabuf = pinbuf_dmabuf_export(slice);

	pinbuf_unref(slice);
	return dmabuf;
}

static char *map(int dmabuf, size_t size)
{
	char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, dmabuf, 0);

	return bytes == MAP_FAILED ? NULL : bytes;
}

static uint64_t charged_bytes(void)
{
	struct pinbuf_device_info info = { .struct_size = sizeof(info) };

	pinbuf_get_device_info(&info);
	return info.user_bytes;
}

TEST(an_exported_slice_shares_its_pages_and_no_others)
{
	struct pinbuf *buf, *inner;
	int dmabuf, descriptors;
	char *data, *part;

	NEED_DEVICE_BACKEND();
	buf = patterned_region(8 * PAGE);
	data = pinbuf_data(buf);
	inner = pinbuf_slice(buf, PAGE + 1, 6 * PAGE);
	descriptors = count_descriptors();
	dmabuf = export_slice(inner, PAGE - 1, 3 * PAGE);
	ASSERT_GE(dmabuf, 0);
	EXPECT_EQ(descriptors + 1, count_descriptors());
	EXPECT_EQ(FD_CLOEXEC, fcntl(dmabuf, F_GETFD));
	EXPECT_EQ(3 * PAGE, lseek(dmabuf, 0, SEEK_END));
	part = map(dmabuf, 3 * PAGE);
	ASSERT_NE(NULL, part);

	EXPECT_EQ(0, pinbuf_dmabuf_begin(dmabuf, PINBUF_DMABUF_READ));
	EXPECT_EQ(3 * PAGE, test_matching(part, 3 * PAGE, 2 * PAGE));
	EXPECT_EQ(0, pinbuf_dmabuf_end(dmabuf, PINBUF_DMABUF_READ));
	EXPECT_EQ(0, pinbuf_dmabuf_begin(dmabuf, PINBUF_DMABUF_WRITE));
	test_fill(part, 3 * PAGE, 77);
	EXPECT_EQ(0, pinbuf_dmabuf_end(dmabuf, PINBUF_DMABUF_WRITE));
	EXPECT_EQ(2 * PAGE, test_matching(data, 2 * PAGE, 0));
	EXPECT_EQ(3 * PAGE, test_matching(data + 2 * PAGE, 3 * PAGE, 77));
	EXPECT_EQ(3 * PAGE, test_matching(data + 5 * PAGE, 3 * PAGE, 5 * PAGE));
}

TEST(only_the_end_of_the_whole_buffer_is_rounded_up)
{
	struct pinbuf *buf;
	char *data;

	NEED_DEVICE_BACKEND();
	buf = patterned_region(2 * PAGE + 10);
	data = pinbuf_data(buf);
	EXPECT_EQ(3 * PAGE, lseek(pinbuf_dmabuf_export(buf), 0, SEEK_END));
	EXPECT_EQ(PAGE, lseek(export_slice(buf, 2 * PAGE, 10), 0, SEEK_END));
	EXPECT_EQ(-EINVAL, export_slice(buf, 2 * PAGE, 9));
	EXPECT_EQ(-EINVAL, export_slice(buf, 0, PAGE + 1));
	EXPECT_EQ(-EINVAL, export_slice(buf, 10, 2 * PAGE));
	EXPECT_EQ(-EINVAL, export_slice(buf, PAGE, 0));

	EXPECT_EQ(-EINVAL, pinbuf_dmabuf_export_range(data, 0));
	EXPECT_EQ(-EINVAL, pinbuf_dmabuf_export_range(data, 2 * PAGE + 10));
	EXPECT_EQ(-EINVAL, pinbuf_dmabuf_export_range(data + PAGE, 3 * PAGE));
	EXPECT_EQ(-EINVAL, pinbuf_dmabuf_export_range(data + PAGE, -PAGE));
}

TEST(an_importer_keeps_the_bytes_after_the_buffer_has_gone)
{
	size_t size = MiB(2) + 4 * PAGE, part = size - 2 * PAGE, done = 0;
	uint64_t before = charged_bytes();
	struct pinbuf *buf;
	int dmabuf, importer;
	char *copy;
	ssize_t got;

	NEED_DEVICE_BACKEND();
	NEED_SYSTEM();
	ASSERT_EQ(0, shell("[ -e /dev/pinbuf_importer ] ||"
			   "insmod \"$PINBUF_TEST_MODULES/pinbuf_importer.ko\""));
	importer = open("/dev/pinbuf_importer", O_RDWR);
	buf = patterned_region(size);
	dmabuf = export_slice(buf, PAGE, part);
	ASSERT_EQ(0, ioctl(importer, IMPORTER_ATTACH, dmabuf));
	pinbuf_unref(buf);
	close(dmabuf);

	EXPECT_EQ(before + size, charged_bytes());
	copy = calloc(1, size);
	while ((got = read(importer, copy + done, size - done)) > 0)
		done += got;
	EXPECT_EQ(part, done);
	EXPECT_EQ(part, test_matching(copy, part, PAGE));
	free(copy);
	close(importer);
	EXPECT_EQ(before, charged_bytes());
}

static int export_region(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	int dmabuf = pinbuf_dmabuf_export_range(region->base, region->size);

	*cookie = dmabuf;
	return dmabuf < 0 ? dmabuf : 0;
}

static void close_export(void *context, const struct pinbuf_region_info *region, uint64_t cookie)
{
	close((int)cookie);
}

TEST(a_hook_exports_the_regions_of_a_heap)
{
	struct pinbuf_heap_opts opts = { .struct_size = sizeof(opts),
					 .memory = PINBUF_MEMORY_SHARED };
	struct pinbuf_hook_ops ops = { .struct_size = sizeof(ops),
				       .attach = export_region,
				       .detach = close_export };
	struct pinbuf_heap *heap = pinbuf_heap_create(&opts);
	struct pinbuf_hook *hook = pinbuf_hook_add(heap, &ops);
	uint64_t dmabuf;
	size_t offset;
	char *block;

	NEED_DEVICE_BACKEND();
	ASSERT_NE(NULL, pinbuf_heap_alloc(heap, 0, 3 * PAGE));
	block = pinbuf_heap_alloc(heap, 0, 1000);
	test_fill(block, 1000, 5);
	ASSERT_EQ(0, pinbuf_hook_cookie(hook, block, &dmabuf, &offset));
	EXPECT_EQ(1000, test_matching(map((int)dmabuf, offset + 1000) + offset, 1000, 5));
}

TEST(a_read_only_region_is_not_exported)
{
	struct pinbuf_region_opts opts = { .struct_size = sizeof(opts),
					   .flags = PINBUF_REGION_SHAREABLE };
	struct pinbuf *buf, *writable, *read_only;
	uint64_t offset;

	NEED_DEVICE_BACKEND();
	buf = pinbuf_new_region(PAGE, &opts);
	writable = pinbuf_from_fd(pinbuf_share_fd(buf, 0, &offset), 0, PAGE, NULL);
	read_only = pinbuf_from_fd(pinbuf_share_fd(buf, PINBUF_SHARE_READ_ONLY, &offset), 0, PAGE,
				   NULL);
	ASSERT_NE(NULL, read_only);
	EXPECT_GE(pinbuf_dmabuf_export(writable), 0);
	EXPECT_EQ(-EACCES, pinbuf_dmabuf_export(read_only));
	EXPECT_EQ(-EACCES, pinbuf_dmabuf_export_range(pinbuf_data(read_only), PAGE));
}

TEST(running_out_of_descriptors_leaks_none)
{
	struct rlimit limit;
	struct pinbuf *buf;
	int first_free;

	NEED_DEVICE_BACKEND();
	buf = patterned_region(PAGE);
	first_free = dup(STDERR_FILENO);
	close(first_free);
	getrlimit(RLIMIT_NOFILE, &limit);
	for (int spare = 0; spare < 2; spare++) {
		limit.rlim_cur = first_free + spare;
		ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &limit));
		EXPECT_EQ(-EMFILE, pinbuf_dmabuf_export(buf));
		EXPECT_EQ(-1, fcntl(first_free, F_GETFD));
	}
}

TEST(other_memory_is_refused_with_the_remedy)
{
	struct pinbuf_region_opts private = { .struct_size = sizeof(private),
					      .memory = PINBUF_MEMORY_PRIVATE };
	struct pinbuf_opts pageable = { .struct_size = sizeof(pageable),
					.flags = PINBUF_NEW_PAGEABLE };
	struct pinbuf *others[] = { pinbuf_new(PAGE, NULL), pinbuf_new(PAGE, &pageable),
				    pinbuf_new_region(PAGE, &private) };
	struct pinbuf *locked;

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		EXPECT_EQ(-EOPNOTSUPP, export_slice(others[i], 0, PAGE));
		EXPECT_NE(NULL, strstr(pinbuf_last_error(), "pinbuf_new_region()"));
		pinbuf_unref(others[i]);
	}
	EXPECT_EQ(-EINVAL, pinbuf_dmabuf_export(NULL));
	EXPECT_EQ(-EOPNOTSUPP, pinbuf_dmabuf_export_range(NULL, PAGE));

	pinbuf_set_backend(PINBUF_BACKEND_FALLBACK);
	locked = pinbuf_new_region(PAGE, NULL);
	EXPECT_EQ(-EOPNOTSUPP, pinbuf_dmabuf_export(locked));
	EXPECT_NE(NULL, strstr(pinbuf_last_error(), "modprobe pinbuf"));
	pinbuf_unref(locked);
}

TEST(synchronizing_takes_a_dma_buf_and_a_known_access)
{
	int other = memfd_create("other", MFD_CLOEXEC);

	EXPECT_EQ(-EBADF, pinbuf_dmabuf_begin(-1, READ_WRITE));
	EXPECT_EQ(-EBADF, pinbuf_dmabuf_end(other, READ_WRITE));
	EXPECT_EQ(-EINVAL, pinbuf_dmabuf_begin(other, 0));
	EXPECT_EQ(-EINVAL, pinbuf_dmabuf_end(other, READ_WRITE + 1));
	close(other);
}

TEST_HARNESS_MAIN

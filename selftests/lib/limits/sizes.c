// SPDX-License-Identifier: GPL-2.0
/* The limits on bytes. The module's caps are tested in kmod/quota, and a cgroup's in kmod/shortage. */
/* selftest: where=host,limited,asan,arm64,guest */
#include <fcntl.h>
#include <sys/ioctl.h>

#include <linux/pinbuf.h>

#include "support/caps.h"

#define HUGE_PAGE (PAGE * PAGE / 8)

#define LARGEST (SIZE_MAX > UINT32_MAX ? GiB(512) : GiB(1))
#define LARGEST_TEXT (SIZE_MAX > UINT32_MAX ? "549755813888" : "1073741824")

static struct pinbuf *new_region(size_t size, enum pinbuf_memory memory, unsigned int flags)
{
	return pinbuf_new_region(size, OPTS(pinbuf_region_opts, .memory = memory, .flags = flags));
}

TEST(no_region_block_or_reserve_exceeds_the_largest)
{
	struct pinbuf_heap *heap = pinbuf_default_heap(PINBUF_MEMORY_PRIVATE);
	char *block = filled(pinbuf_malloc(100), 100, 0);
	size_t size = LARGEST + 1;

	cap(0);
	EXPECT_REFUSAL(ENOMEM, LARGEST_TEXT, error_of(pinbuf_new_region(size, NULL)));
	EXPECT_REFUSAL(ENOMEM, LARGEST_TEXT, error_of(pinbuf_new(size, NULL)));
	EXPECT_REFUSAL(ENOMEM, LARGEST_TEXT,
		       error_of(pinbuf_new(size, OPTS(pinbuf_opts, .flags = PINBUF_NEW_PAGEABLE))));
	EXPECT_REFUSAL(ENOMEM, LARGEST_TEXT, error_of(pinbuf_malloc(size)));
	EXPECT_REFUSAL(ENOMEM, LARGEST_TEXT, error_of(pinbuf_realloc(block, size)));
	EXPECT_REFUSAL(ENOMEM, LARGEST_TEXT, error_of(pinbuf_scratch_alloc(0, size)));
	EXPECT_REFUSAL(ENOMEM, LARGEST_TEXT, error_of(pinbuf_slots_new(size, 1, NULL)));
	EXPECT_REFUSAL(ENOMEM, LARGEST_TEXT, -pinbuf_heap_reserve(heap, size));
	EXPECT_REFUSAL(ENOMEM, LARGEST_TEXT, error_of(pinbuf_heap_reserve_async(heap, size)));
	EXPECT_TRUE(is_intact(block, 100, 0));

	/* The largest itself gets as far as the next limit. */
	pinbuf_set_limit(MiB(4));
	EXPECT_REFUSAL(ENOMEM, "PINBUF_LIMIT", error_of(pinbuf_new_region(LARGEST, NULL)));
	EXPECT_REFUSAL(ENOMEM, "PINBUF_LIMIT", error_of(pinbuf_malloc(LARGEST)));
	EXPECT_REFUSAL(ENOMEM, "PINBUF_LIMIT", -pinbuf_heap_reserve(heap, LARGEST));
}

TEST(max_region_is_exact)
{
	struct pinbuf_heap *heap =
		pinbuf_heap_create(OPTS(pinbuf_heap_opts, .max_region = KiB(256)));

	cap(KiB(256));
	EXPECT_REFUSAL(ENOMEM, "max_region", error_of(pinbuf_heap_alloc(heap, 0, KiB(256) + 1)));
	EXPECT_EQ(KiB(256), region_at(pinbuf_heap_alloc(heap, 0, KiB(256))).size);
}

static int errno_of_request(unsigned long request, void *arguments)
{
	return ioctl(open(PINBUF_DEVICE_PATH, O_RDWR), request, arguments) < 0 ? errno : 0;
}

TEST(the_device_has_a_largest_region_and_pin)
{
	const uint64_t largest = (PAGE << 28) - HUGE_PAGE;
	struct pinbuf_ioc_create *create = OPTS(pinbuf_ioc_create, .size = largest + 1);
	struct pinbuf_ioc_pin *pin = OPTS(pinbuf_ioc_pin, .address = PAGE, .size = largest + PAGE);

	NEED_DEVICE();
	cap(0);
	EXPECT_EQ(EFBIG, errno_of_request(PINBUF_IOC_CREATE, create));
	EXPECT_TRUE(create->refusal.limit == PINBUF_REFUSED_SIZE &&
		    create->refusal.value == largest);
	EXPECT_EQ(EFBIG, errno_of_request(PINBUF_IOC_PIN, pin));
	EXPECT_TRUE(pin->refusal.limit == PINBUF_REFUSED_SIZE && pin->refusal.value == largest);

	/* The largest itself gets as far as the next limit. */
	if (sysconf(_SC_PHYS_PAGES) >= largest / PAGE)
		return;
	create->size = largest;
	EXPECT_NE(0, errno_of_request(PINBUF_IOC_CREATE, create));
	EXPECT_NE(PINBUF_REFUSED_SIZE, create->refusal.limit);
}

TEST(a_contiguous_region_has_one_huge_page_at_most)
{
	char message[64];

	snprintf(message, sizeof(message), "largest contiguous region, of %zu", HUGE_PAGE);
	cap(HUGE_PAGE);
	EXPECT_REFUSAL(EINVAL, message,
		       error_of(new_region(HUGE_PAGE + 1, 0, PINBUF_REGION_CONTIGUOUS)));
	EXPECT_EQ(test_uses_device() ? 0 : EOPNOTSUPP,
		  error_of(new_region(HUGE_PAGE, 0, PINBUF_REGION_CONTIGUOUS)));
}

TEST(the_limit_of_a_process_is_exact)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(OPTS(pinbuf_heap_opts, .max_region = MiB(1)));

	setenv("PINBUF_LIMIT", "3m", 1);
	cap(MiB(3));
	EXPECT_REFUSAL(ENOMEM, "PINBUF_LIMIT, 3145728", error_of(pinbuf_malloc(MiB(3) + 1)));
	EXPECT_REFUSAL(ENOMEM, "PINBUF_LIMIT, 3145728", error_of(new_region(MiB(3) + 1, 0, 0)));
	EXPECT_REFUSAL(ENOMEM, "PINBUF_LIMIT, 3145728", -pinbuf_heap_reserve(heap, MiB(3) + 1));
	EXPECT_EQ(0, error_of(pinbuf_malloc(MiB(3))));
	EXPECT_REFUSAL(ENOMEM, "PINBUF_LIMIT, 3145728", error_of(pinbuf_new(1, NULL)));
}

TEST(the_limit_of_a_heap_is_exact)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(OPTS(pinbuf_heap_opts, .limit = MiB(1)));

	cap(MiB(1));
	EXPECT_REFUSAL(ENOMEM, "heap's limit, 1048576",
		       error_of(pinbuf_heap_alloc(heap, 0, MiB(1) + 1)));
	EXPECT_REFUSAL(ENOMEM, "heap's limit, 1048576", -pinbuf_heap_reserve(heap, MiB(1) + 1));
	EXPECT_EQ(0, error_of(pinbuf_heap_alloc(heap, 0, MiB(1))));
	EXPECT_REFUSAL(ENOMEM, "heap's limit, 1048576", error_of(pinbuf_heap_alloc(heap, 0, 1)));
}

/* The kernel is asked through a mapping, so these need addresses, but must touch no page. */
TEST(the_lock_limit_is_exact)
{
	const char *limit = "RLIMIT_MEMLOCK of 262144";

	pinbuf_set_backend(PINBUF_BACKEND_FALLBACK);
	ASSERT_EQ(0, pinbuf_set_require(PINBUF_LOCKED));
	ASSERT_EQ(0, test_become_user(KiB(256)));
	cap(MiB(64));
	EXPECT_REFUSAL(ENOMEM, limit, error_of(pinbuf_malloc(MiB(64))));
	EXPECT_REFUSAL(ENOMEM, limit, error_of(pinbuf_new(MiB(64), NULL)));
	EXPECT_REFUSAL(ENOMEM, limit, error_of(new_region(KiB(256) + 1, 0, 0)));
	EXPECT_REFUSAL(ENOMEM, limit, -pinbuf_pin(map_pages(MiB(64) / PAGE), MiB(64)));
	EXPECT_EQ(PINBUF_LOCKED, pinbuf_guarantee_of(new_region(KiB(256), 0, 0)));
}

TEST(a_file_of_unknown_size_is_read_no_further_than_its_limit)
{
	struct pinbuf_load_opts *opts = OPTS(pinbuf_load_opts, .unsized_limit = KiB(100));

	cap(0);
	EXPECT_REFUSAL(EFBIG, "1073741824 bytes; raise unsized_limit",
		       error_of(pinbuf_load("/dev/zero", 0, PINBUF_UNSIZED_LIMIT + 1, NULL)));
	EXPECT_REFUSAL(EFBIG, "102400 bytes; raise unsized_limit",
		       error_of(pinbuf_load("/dev/zero", 0, PINBUF_TO_END, opts)));
	EXPECT_EQ(KiB(100), pinbuf_size(pinbuf_load("/dev/zero", 0, KiB(100), opts)));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/*
 * The built-in hook, against the stand-in for each GPU driver.
 * selftest: where=host,limited,asan,tsan,newest
 */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "common/library.h"
#include "standin/standin.h"

#define PORTABLE 1
#define READ_ONLY 8
#define OUT_OF_MEMORY 2

/* The result of a call that must not fail. */
#define GOT(call)                             \
	({                                    \
		__typeof__(call) got_ = call; \
		CHECK(got_);                  \
		got_;                         \
	})

static void *library;
static struct standin *driver;

/* The library takes a driver that is loaded before it looks for one. */
static void load(enum pinbuf_gpu gpu)
{
	char program[PATH_MAX], path[2 * PATH_MAX];

	CHECK(realpath("/proc/self/exe", program));
	snprintf(path, sizeof(path), "%s/../../standin/%s", dirname(program),
		 gpu == PINBUF_GPU_CUDA ? "libcuda.so.1" : "libamdhip64.so.6");
	library = dlopen(path, RTLD_NOW);
	CHECK(library);
	driver = dlsym(library, "standin");
	unsetenv(gpu == PINBUF_GPU_CUDA ? "CUDA_VISIBLE_DEVICES" : "HIP_VISIBLE_DEVICES");
}

/* Calls the driver as a program would. Each argument fits a register. */
static int call(const char *name, ...)
{
	int (*function)(long a, long b, long c);
	long arguments[3];
	va_list list;

	va_start(list, name);
	for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
		arguments[i] = va_arg(list, long);
	va_end(list);
	function = dlsym(library, name);
	return function(arguments[0], arguments[1], arguments[2]);
}

/* Whatever real GPUs the machine has. */
static __attribute__((constructor)) void hide_gpus(void)
{
	setenv("CUDA_VISIBLE_DEVICES", "", 1);
	setenv("HIP_VISIBLE_DEVICES", "", 1);
}

static bool is_registered(const void *ptr, size_t size)
{
	return ptr && driver->flags_of(ptr, size) == PORTABLE;
}

static struct pinbuf_heap *private_heap(void)
{
	return pinbuf_default_heap(PINBUF_MEMORY_PRIVATE);
}

FIXTURE(each)
{
	struct pinbuf_heap *heap;
};

FIXTURE_VARIANT(each)
{
	enum pinbuf_gpu gpu;
	const char *word;
};

FIXTURE_VARIANT_ADD(each, cuda){ PINBUF_GPU_CUDA, "cuda" };
FIXTURE_VARIANT_ADD(each, hip){ PINBUF_GPU_HIP, "hip" };

FIXTURE_SETUP(each)
{
	load(variant->gpu);
	self->heap = private_heap();
}

FIXTURE_TEARDOWN(each)
{
}

static void *allocate_on_thread(void *heap)
{
	void *block = pinbuf_heap_alloc(heap, 0, MiB(3));

	CHECK(driver->thread_is_clean());
	return block;
}

TEST_F(each, regions_are_registered_for_as_long_as_they_and_the_hook_exist)
{
	void *before = pinbuf_malloc(100), *after;
	struct pinbuf_hook *hook = pinbuf_hook_add_gpu(self->heap, PINBUF_GPU_AUTO);

	ASSERT_NE(NULL, hook);
	after = join_thread(start_thread(allocate_on_thread, self->heap));
	EXPECT_TRUE(is_registered(before, 100) && is_registered(after, MiB(3)));
	pinbuf_free(after);
	pinbuf_trim();
	EXPECT_FALSE(is_registered(after, 1));
	ASSERT_EQ(0, pinbuf_hook_remove(hook));
	EXPECT_EQ(0, driver->ranges);
	EXPECT_TRUE(driver->thread_is_clean());
}

TEST_F(each, a_refusal_names_the_driver_and_leaves_no_trace)
{
	ASSERT_NE(NULL, pinbuf_hook_add_gpu(self->heap, variant->gpu));
	driver->refusal = OUT_OF_MEMORY;
	EXPECT_EQ(ENOMEM, error_of(pinbuf_malloc(MiB(3))));
	EXPECT_TRUE(error_says(variant->gpu == PINBUF_GPU_CUDA ? "CUDA refused" : "HIP refused"));
	EXPECT_EQ(0, held_bytes());
	EXPECT_TRUE(driver->thread_is_clean());
}

TEST_F(each, an_optional_hook_goes_on_past_a_refusal_and_claims_no_pin)
{
	void *refused;

	ASSERT_NE(NULL, pinbuf_hook_add_gpu(self->heap, variant->gpu | PINBUF_GPU_OPTIONAL));
	EXPECT_EQ(EEXIST, error_of(pinbuf_hook_add_gpu(self->heap, variant->gpu)));
	EXPECT_TRUE(is_registered(pinbuf_malloc(100), 100));
	EXPECT_EQ(0, pinbuf_gpu_refusal());
	driver->refusal = OUT_OF_MEMORY;
	refused = GOT(pinbuf_malloc(MiB(3)));
	EXPECT_FALSE(is_registered(refused, 1));
	EXPECT_EQ(test_guarantee(), block_at(refused).guarantee);
	driver->refusal = 0;
	EXPECT_TRUE(is_registered(pinbuf_malloc(MiB(64)), MiB(64)));
	EXPECT_EQ(OUT_OF_MEMORY, pinbuf_gpu_refusal());
}

TEST_F(each, memory_that_the_program_registered_stays_its_own)
{
	struct pinbuf_region_info region = region_at(pinbuf_malloc(100));
	int relaxed = 2;

	/* Both stand-ins have these calls, which need no context. */
	ASSERT_EQ(0, call("hipThreadExchangeStreamCaptureMode", &relaxed));
	ASSERT_EQ(0, call("hipHostRegister", region.base, region.size, (long)PORTABLE));
	ASSERT_EQ(0, pinbuf_hook_remove(GOT(pinbuf_hook_add_gpu(self->heap, variant->gpu))));
	EXPECT_TRUE(is_registered(region.base, region.size));
}

TEST_F(each, a_registration_of_the_programs_is_not_taken_for_a_pin)
{
	char *block = pinbuf_malloc(MiB(2)), *next;
	int relaxed = 2;

	ASSERT_EQ(0, call("hipThreadExchangeStreamCaptureMode", &relaxed));
	ASSERT_EQ(0, call("hipHostRegister", block, PAGE, (long)PORTABLE));
	ASSERT_NE(NULL, pinbuf_hook_add_gpu(self->heap, variant->gpu));
	EXPECT_EQ(test_guarantee(), block_at(block).guarantee);

	/* The program forgets to undo it, and the kernel usually gives these addresses again. */
	pinbuf_free(block);
	pinbuf_trim();
	next = GOT(pinbuf_malloc(MiB(2)));
	EXPECT_TRUE(is_registered(next, MiB(2)) || block_at(next).guarantee == test_guarantee());
}

TEST_F(each, a_driver_that_has_shut_down_is_no_obstacle)
{
	ASSERT_NE(NULL, pinbuf_hook_add_gpu(self->heap, variant->gpu));
	pinbuf_free(pinbuf_malloc(100));
	driver->shut_down = true;
	pinbuf_trim();
	EXPECT_EQ(0, held_bytes());
}

TEST_F(each, a_forked_child_has_no_gpu_and_calls_none)
{
	void *block = pinbuf_malloc(100);
	pid_t child;

	ASSERT_NE(NULL, pinbuf_hook_add_gpu(self->heap, variant->gpu));
	child = fork();
	if (!child) {
		driver->fail_in = 1;
		CHECK(!pinbuf_free(block) && pinbuf_malloc(MiB(3)) && !driver->failed);
		driver->fail_in = 0;
		_exit(error_of(pinbuf_hook_add_gpu(self->heap, variant->gpu)));
	}
	EXPECT_EQ(ENODEV, test_wait(child));
}

static struct pinbuf *receive_read_only(void)
{
	struct pinbuf *own =
		pinbuf_new_region(PAGE, OPTS(pinbuf_region_opts, .flags = PINBUF_REGION_SHAREABLE));
	int fd = pinbuf_share_fd(own, PINBUF_SHARE_READ_ONLY, NULL);
	struct pinbuf *received;

	CHECK(fd >= 0);
	pinbuf_unref(own);
	received = pinbuf_from_fd(fd, 0, PAGE, NULL);
	close(fd);
	return received;
}

TEST_F(each, read_only_memory_is_registered_as_such)
{
	ASSERT_NE(NULL,
		  pinbuf_hook_add_gpu(pinbuf_default_heap(PINBUF_MEMORY_SHARED), variant->gpu));
	EXPECT_EQ(PORTABLE | READ_ONLY,
		  driver->flags_of(pinbuf_data(GOT(receive_read_only())), PAGE));
	if (variant->gpu == PINBUF_GPU_CUDA) {
		driver->lacks_read_only = true;
		EXPECT_EQ(EOPNOTSUPP, error_of(receive_read_only()));
	}
}

TEST_F(each, with_auto_the_variable_receives_what_the_driver_refuses)
{
	setenv("PINBUF_REGISTER", "auto", 1);
	driver->refusal = OUT_OF_MEMORY;
	/* io_uring pins nothing that is read-only. */
	EXPECT_EQ(test_uses_device() ? PINBUF_PINNED : PINBUF_LOCKED,
		  block_at(pinbuf_data(GOT(receive_read_only()))).guarantee);
}

TEST_F(each, a_heap_takes_the_hook_once)
{
	struct pinbuf_hook *hook = GOT(pinbuf_hook_add_gpu(self->heap, variant->gpu));

	EXPECT_EQ(EEXIST, error_of(pinbuf_hook_add_gpu(self->heap, PINBUF_GPU_AUTO)));
	EXPECT_NE(NULL, pinbuf_hook_add_gpu(pinbuf_heap_create(NULL), variant->gpu));
	pinbuf_hook_remove(hook);
	EXPECT_NE(NULL, pinbuf_hook_add_gpu(self->heap, variant->gpu));
}

TEST_F(each, memory_that_is_pinned_in_place_is_registered)
{
	char *own = map_pages(2);

	ASSERT_NE(NULL, pinbuf_hook_add_gpu(self->heap, variant->gpu));
	/* Two arrays that share a page. */
	ASSERT_EQ(0, pinbuf_pin(own + 16, 100) ?: pinbuf_pin(own + 116, PAGE));
	EXPECT_TRUE(is_registered(own + 16, 100) && is_registered(own + 116, PAGE));
	ASSERT_EQ(0, pinbuf_unpin(own + 16, 100) ?: pinbuf_unpin(own + 116, PAGE));
	EXPECT_EQ(0, driver->ranges);
}

static void *allocate_from_both(void *unused)
{
	CHECK(is_registered(pinbuf_malloc(KiB(100)), KiB(100)));
	CHECK(is_registered(pinbuf_data(GOT(pinbuf_new(100, NULL))), 100));
	return NULL;
}

TEST_F(each, the_variable_hooks_both_default_heaps_once_and_no_other)
{
	char *own = map_pages(1);

	setenv("PINBUF_REGISTER", variant->word, 1);
	on_threads(4, allocate_from_both);
	EXPECT_EQ(stats_of(NULL).regions, driver->registrations);
	EXPECT_EQ(EEXIST, error_of(pinbuf_hook_add_gpu(self->heap, variant->gpu)));
	EXPECT_FALSE(is_registered(pinbuf_heap_alloc(pinbuf_heap_create(NULL), 0, 1), 1));
	EXPECT_TRUE(!pinbuf_pin(own, PAGE) && is_registered(own, PAGE));
}

TEST_F(each, the_variable_holds_for_a_pin_before_any_allocation)
{
	char *own = map_pages(1);

	setenv("PINBUF_REGISTER", "auto", 1);
	EXPECT_TRUE(!pinbuf_pin(own, PAGE) && is_registered(own, PAGE));
}

TEST_F(each, the_variable_does_not_stop_a_forked_child_from_allocating)
{
	pid_t child;

	setenv("PINBUF_REGISTER", variant->word, 1);
	ASSERT_NE(NULL, pinbuf_malloc(1));
	child = fork();
	if (!child)
		_exit(!pinbuf_malloc(MiB(3)) || !pinbuf_new(1, NULL));
	EXPECT_EQ(0, test_wait(child));
}

TEST(the_variable_demands_a_driver_that_it_names)
{
	setenv("PINBUF_REGISTER", "cuda", 1);
	EXPECT_EQ(ENODEV, error_of(pinbuf_malloc(1)));
	EXPECT_TRUE(error_says("PINBUF_REGISTER") && error_says("CUDA"));
	EXPECT_EQ(ENODEV, error_of(pinbuf_new_region(1, NULL)));
}

TEST(with_auto_the_variable_does_without_a_gpu)
{
	setenv("PINBUF_REGISTER", "auto", 1);
	EXPECT_NE(NULL, pinbuf_malloc(1));
}

TEST(a_bad_variable_is_refused_by_name)
{
	setenv("PINBUF_REGISTER", "yes", 1);
	EXPECT_EQ(EINVAL, error_of(pinbuf_malloc(1)));
	EXPECT_TRUE(error_says("PINBUF_REGISTER: \"yes\""));
}

/* The maker is a child, so that this process has never seen the pool. */
static int pool_from_another_process(void)
{
	int ends[2];
	pid_t maker;

	CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	maker = fork();
	if (!maker)
		_exit(pinbuf_set_require(PINBUF_PAGEABLE) ||
		      pinbuf_slots_send(ends[1], pinbuf_slots_new(MiB(4), 4, NULL)));
	CHECK(!test_wait(maker));
	return ends[0];
}

TEST(a_pool_past_the_limit_on_locks_opens_where_the_driver_pins)
{
	struct pinbuf_slots *pool;
	int socket;

	load(PINBUF_GPU_CUDA);
	setenv("PINBUF_BACKEND", "fallback", 1);
	socket = pool_from_another_process();
	ASSERT_EQ(0, test_become_user(MiB(8)));
	/* Without this, a process that has given up root cannot open its own /proc/self/fd. */
	ASSERT_EQ(0, prctl(PR_SET_DUMPABLE, 1));
	setenv("PINBUF_REGISTER", "cuda", 1);
	pool = GOT(pinbuf_slots_receive(socket, NULL));
	EXPECT_TRUE(is_registered(pinbuf_slots_data(pool, 3), MiB(4)));
	EXPECT_EQ(PINBUF_PINNED, block_at(pinbuf_slots_data(pool, 3)).guarantee);
	EXPECT_LE(0, pinbuf_slots_acquire(pool, 0));
}

/* The calls that undo a step. If one of them fails, there is nothing more to try. */
static bool an_undo_failed(void)
{
	return driver->failed &&
	       (strstr(driver->failed, "Pop") || strstr(driver->failed, "Release") ||
		strstr(driver->failed, "Unregister") || strstr(driver->failed, "Exchange"));
}

/* Exits with 0 if no call was left to fail. */
static void fail_nth_call(enum pinbuf_gpu gpu, int nth)
{
	void *before = pinbuf_malloc(100), *after;
	struct pinbuf_hook *hook;

	driver->fail_in = nth;
	hook = pinbuf_hook_add_gpu(private_heap(), gpu);
	if (!hook) {
		CHECK((errno == ENODEV || errno == EIO) && error_says("999") && !driver->ranges);
		hook = GOT(pinbuf_hook_add_gpu(private_heap(), gpu));
	}
	after = pinbuf_malloc(MiB(3));
	if (!after) {
		CHECK(errno == EIO && error_says("999") && driver->ranges == 1);
		after = pinbuf_malloc(MiB(3));
	}
	CHECK(is_registered(before, 100) && is_registered(after, MiB(3)));
	CHECK(!pinbuf_free(after) && !pinbuf_free(before) && !pinbuf_hook_remove(hook));
	pinbuf_trim();
	CHECK(!held_bytes());
	CHECK(an_undo_failed() || (driver->thread_is_clean() && driver->retained[0] <= 1));
	_exit(driver->failed ? 100 : 0);
}

TEST_F(each, any_call_of_the_driver_may_fail)
{
	int nth = 0, status;

	do {
		pid_t child = fork();

		nth++;
		if (!child)
			fail_nth_call(variant->gpu, nth);
		status = test_wait(child);
	} while (status == 100);
	EXPECT_EQ(0, status);
	EXPECT_GT(nth, 12);
	printf("# %d calls failed in turn\n", nth - 1);
}

/* What a block has that is too large to lock, where nothing else is required. */
static enum pinbuf_guarantee guarantee_from(enum pinbuf_gpu gpu)
{
	CHECK(!test_become_user(0) && !pinbuf_set_require(PINBUF_PAGEABLE));
	CHECK(!pinbuf_set_backend(PINBUF_BACKEND_FALLBACK));
	CHECK(pinbuf_hook_add_gpu(private_heap(), gpu));
	return block_at(GOT(pinbuf_malloc(100))).guarantee;
}

TEST_F(each, only_cuda_is_taken_to_pin)
{
	EXPECT_EQ(variant->gpu == PINBUF_GPU_CUDA ? PINBUF_PINNED : PINBUF_PAGEABLE,
		  guarantee_from(variant->gpu));
}

TEST(a_gpu_that_shares_the_page_tables_does_not_pin)
{
	load(PINBUF_GPU_CUDA);
	driver->uses_host_page_tables = true;
	EXPECT_EQ(PINBUF_PAGEABLE, guarantee_from(PINBUF_GPU_CUDA));
}

TEST(without_a_gpu_there_is_no_hook)
{
	for (int gpu = PINBUF_GPU_AUTO; gpu <= PINBUF_GPU_HIP; gpu++) {
		EXPECT_EQ(ENODEV, error_of(pinbuf_hook_add_gpu(private_heap(), gpu)));
		EXPECT_TRUE(error_says(gpu == PINBUF_GPU_HIP ? "HIP" : "CUDA"));
	}
	EXPECT_EQ(EINVAL, error_of(pinbuf_hook_add_gpu(private_heap(), PINBUF_GPU_HIP + 1)));
	load(PINBUF_GPU_CUDA);
	driver->cannot_register = true;
	EXPECT_EQ(ENODEV, error_of(pinbuf_hook_add_gpu(private_heap(), PINBUF_GPU_CUDA)));
}

TEST(no_context_is_made_on_a_gpu_that_the_program_does_not_use)
{
	void *context;

	load(PINBUF_GPU_CUDA);
	ASSERT_EQ(0, call("cuInit", 0L) ?: call("cuDevicePrimaryCtxRetain", &context, 1L));
	ASSERT_NE(NULL, pinbuf_hook_add_gpu(private_heap(), PINBUF_GPU_CUDA));
	EXPECT_TRUE(is_registered(pinbuf_malloc(100), 100));
	EXPECT_EQ(0, driver->retained[0]);
}

TEST(the_callers_own_gpu_comes_first_and_stays_current)
{
	void *first, *second, *current;

	load(PINBUF_GPU_CUDA);
	ASSERT_EQ(0, call("cuInit", 0L) ?: call("cuDevicePrimaryCtxRetain", &first, 0L));
	ASSERT_EQ(0, call("cuDevicePrimaryCtxRetain", &second, 1L) ?:
			     call("cuCtxPushCurrent_v2", second));
	ASSERT_NE(NULL, pinbuf_hook_add_gpu(private_heap(), PINBUF_GPU_CUDA));
	EXPECT_TRUE(is_registered(pinbuf_malloc(100), 100));
	EXPECT_EQ(1, driver->retained[0]);
	ASSERT_EQ(0, call("cuCtxPopCurrent_v2", &current));
	EXPECT_EQ(second, current);
}

TEST_HARNESS_MAIN

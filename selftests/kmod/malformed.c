// SPDX-License-Identifier: GPL-2.0
/* Each malformed request gets an errno and changes no counter. */
#include <sys/resource.h>

#include "fixture.h"

struct sample {
	int fd;
	unsigned long cmd;
	bool replies;
	bool opens;
	union {
		struct {
			uint32_t size;
			uint32_t flags;
		};
		struct pinbuf_ioc_create create;
		struct pinbuf_ioc_fill fill;
		struct pinbuf_ioc_pin pin;
		struct pinbuf_ioc_find find;
		struct pinbuf_ioc_device_info device_info;
		struct pinbuf_ioc_info info;
		struct pinbuf_ioc_extents extents;
		struct pinbuf_ioc_export export;
		struct pinbuf_ioc_read_only read_only;
	};
	int known_flags;
	uint32_t old_size;
};

#define NR_SAMPLES 9
#define OLD_DEVICE_INFO offsetof(struct pinbuf_ioc_device_info, cache_bytes)

/* One valid request of each kind. That for extents comes last, as only root can make it. */
static int make_samples(int device, struct sample out[NR_SAMPLES])
{
	int region = create(device, PAGE);
	uintptr_t mapped = (uintptr_t)map(region, PAGE);
	uintptr_t own = (uintptr_t)map_anonymous(PAGE, MADV_NOHUGEPAGE);
	const struct sample samples[NR_SAMPLES] = {
		{ device, PINBUF_IOC_CREATE, true, true, .create = ARGS(create, .size = PAGE),
		  .known_flags = 6 },
		{ device, PINBUF_IOC_PIN, true, true,
		  .pin = ARGS(pin, .address = own, .size = PAGE), .known_flags = 1 },
		{ device, PINBUF_IOC_FIND, true, true, .find = ARGS(find, .address = mapped) },
		{ device, PINBUF_IOC_DEVICE_INFO, true, false, .device_info = ARGS(device_info),
		  .old_size = OLD_DEVICE_INFO },
		{ region, PINBUF_IOC_INFO, true, false, .info = ARGS(info) },
		{ region, PINBUF_IOC_EXPORT, false, true, .export = ARGS(export, .size = PAGE) },
		{ region, PINBUF_IOC_READ_ONLY, false, true, .read_only = ARGS(read_only) },
		{ create_empty(device, 2 * HUGE_PAGE), PINBUF_IOC_FILL, true, false,
		  .fill = ARGS(fill, .size = HUGE_PAGE) },
		{ region, PINBUF_IOC_EXTENTS, true, false, .extents = ARGS(extents, .size = 1) },
	};

	memcpy(out, samples, sizeof(samples));
	return geteuid() ? NR_SAMPLES - 1 : NR_SAMPLES;
}

/* Sends the sample with another size, from a buffer whose byte past the true size is @tail. */
static int send_resized(const struct sample *sample, uint32_t size, unsigned char tail)
{
	uint32_t *buffer = calloc(2, PAGE);
	int result;

	if (!buffer)
		abort();
	memcpy(buffer, &sample->create, sample->size);
	((unsigned char *)buffer)[sample->size] = tail;
	buffer[0] = size;
	result = request(sample->fd, sample->cmd, buffer);
	free(buffer);
	return result;
}

static int lowest_free_descriptor(void)
{
	int fd = open("/", O_PATH);

	close(fd);
	return fd;
}

TEST_F(pinbuf, wrong_struct_sizes_and_unknown_flags_are_refused)
{
	struct sample samples[NR_SAMPLES];
	int count = make_samples(self->device, samples);
	struct pinbuf_ioc_device_info before = counters(self->device), after;

	for (struct sample *sample = samples; sample < samples + count; sample++) {
		EXPECT_EQ(-EINVAL, send_resized(sample, 0, 0));
		EXPECT_EQ(-EINVAL, send_resized(sample, (sample->old_size ?: sample->size) - 1, 0));
		EXPECT_EQ(-E2BIG, send_resized(sample, sample->size + 8, 1));
		EXPECT_EQ(-E2BIG, send_resized(sample, PAGE + 1, 0));
		EXPECT_EQ(-E2BIG, send_resized(sample, UINT32_MAX, 0));
		for (int bit = sample->known_flags; bit < 32; bit++) {
			sample->flags = 1U << bit;
			EXPECT_EQ(-EINVAL, send_resized(sample, sample->size, 0));
		}
	}
	after = counters(self->device);
	EXPECT_EQ(0, memcmp(&before, &after, sizeof(before)));
}

TEST_F(pinbuf, a_longer_struct_with_a_zero_tail_is_accepted)
{
	struct sample samples[NR_SAMPLES];
	int count = make_samples(self->device, samples);

	for (int i = 0; i < count; i++)
		EXPECT_GE(send_resized(&samples[i], samples[i].size + 64, 0), 0);
}

TEST_F(pinbuf, a_struct_from_before_it_grew_is_served_and_not_overrun)
{
	struct pinbuf_ioc_device_info info = ARGS(device_info, .cache_bytes = 7, .cgroup = 7);

	info.struct_size = OLD_DEVICE_INFO;
	EXPECT_EQ(0, request(self->device, PINBUF_IOC_DEVICE_INFO, &info));
	EXPECT_EQ(HUGE_PAGE, info.huge_page_bytes);
	EXPECT_EQ(7, info.cache_bytes);
}

TEST_F(pinbuf, bad_pointers_are_refused_and_leak_nothing)
{
	struct sample samples[NR_SAMPLES];
	int count = make_samples(self->device, samples), free_fd = lowest_free_descriptor();
	struct pinbuf_ioc_device_info before = counters(self->device);
	unsigned char *page = map_anonymous(2 * PAGE, MADV_NOHUGEPAGE);

	ASSERT_EQ(0, mprotect(page + PAGE, PAGE, PROT_NONE));
	for (struct sample *sample = samples; sample < samples + count; sample++) {
		EXPECT_EQ(-EFAULT, request(sample->fd, sample->cmd, NULL));
		EXPECT_EQ(-EFAULT, request(sample->fd, sample->cmd, MAP_FAILED));

		ASSERT_EQ(0, mprotect(page, PAGE, PROT_READ | PROT_WRITE));
		memcpy(page + PAGE - 4, &sample->size, 4);
		EXPECT_EQ(-EFAULT, request(sample->fd, sample->cmd, page + PAGE - 4));

		memcpy(page, &sample->create, sample->size);
		ASSERT_EQ(0, mprotect(page, PAGE, PROT_READ));
		if (sample->replies)
			EXPECT_EQ(-EFAULT, request(sample->fd, sample->cmd, page));
	}
	EXPECT_TRUE(same_holdings(before, counters(self->device)));
	EXPECT_EQ(free_fd, lowest_free_descriptor());
}

TEST_F(pinbuf, no_free_descriptor_leaks_nothing)
{
	struct sample samples[NR_SAMPLES];
	int count = make_samples(self->device, samples);
	struct pinbuf_ioc_device_info before = counters(self->device);

	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 }));
	for (int i = 0; i < count; i++)
		EXPECT_EQ(samples[i].opens ? -EMFILE : 0,
			  send_resized(&samples[i], samples[i].size, 0));
	EXPECT_TRUE(same_holdings(before, counters(self->device)));
}

TEST_F(pinbuf, a_request_works_only_on_its_kind_of_descriptor)
{
	struct sample samples[NR_SAMPLES];
	int count = make_samples(self->device, samples), region = create(self->device, PAGE);

	for (struct sample *sample = samples; sample < samples + count; sample++) {
		sample->fd = sample->fd == self->device ? region : self->device;
		EXPECT_EQ(-ENOTTY, send_resized(sample, sample->size, 0));
	}
	EXPECT_EQ(-ENOTTY, request(self->device, _IO(PINBUF_IOC_TYPE, 0x7f), NULL));
	EXPECT_EQ(-ENOTTY, request(self->device, 0, NULL));
}

TEST_F(pinbuf, create_checks_each_field)
{
	const uint32_t preferred = PINBUF_CREATE_NODE_PREFERRED, strict = PINBUF_CREATE_NODE_STRICT;
	struct pinbuf_ioc_create unterminated = ARGS(create, .size = PAGE);
	struct {
		int error;
		struct pinbuf_ioc_create args;
	} cases[] = {
		{ EINVAL, ARGS(create, .size = 0) },
		{ EINVAL, ARGS(create, .size = PAGE, .alignment = 3) },
		{ EINVAL, ARGS(create, .size = PAGE, .alignment = 1ULL << 63) },
		{ EINVAL, ARGS(create, .size = PAGE, .reserved = 1) },
		{ EINVAL, ARGS(create, .size = PAGE, .node = 1) },
		{ EINVAL, ARGS(create, .size = PAGE, .flags = preferred | strict) },
		{ ENODEV, ARGS(create, .size = PAGE, .flags = strict, .node = 1023) },
		{ ENODEV, ARGS(create, .size = PAGE, .flags = preferred, .node = UINT32_MAX) },
		{ EFBIG, ARGS(create, .size = UINT64_MAX) },
		{ EFBIG, ARGS(create, .size = -PAGE, .flags = PINBUF_CREATE_HUGE) },
		{ EFBIG, ARGS(create, .size = 1ULL << 63) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		EXPECT_EQ(-cases[i].error,
			  request(self->device, PINBUF_IOC_CREATE, &cases[i].args));
	memset(unterminated.name, 'x', sizeof(unterminated.name));
	EXPECT_EQ(-EINVAL, request(self->device, PINBUF_IOC_CREATE, &unterminated));
	EXPECT_TRUE(same_holdings(self->before, counters(self->device)));
}

TEST_F(pinbuf, a_refusal_is_cleared_when_there_is_none)
{
	struct pinbuf_ioc_create args = ARGS(create, .size = UINT64_MAX);

	memset(&args.refusal, 0xff, sizeof(args.refusal));
	ASSERT_EQ(-EFBIG, request(self->device, PINBUF_IOC_CREATE, &args));
	EXPECT_EQ(PINBUF_REFUSED_SIZE, args.refusal.limit);
	EXPECT_EQ(self->before.max_region_bytes, args.refusal.value);
	EXPECT_EQ(0, args.refusal.reserved | args.refusal.used);

	args.size = 0;
	ASSERT_EQ(-EINVAL, request(self->device, PINBUF_IOC_CREATE, &args));
	EXPECT_TRUE(all_bytes_are(&args.refusal, sizeof(args.refusal), 0));
}

TEST_HARNESS_MAIN

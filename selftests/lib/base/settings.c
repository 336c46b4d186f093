// SPDX-License-Identifier: GPL-2.0
/* Settings, errors and structs that carry their size. Each test is a fresh process. */
#include "common/library.h"

static struct pinbuf_settings settings(void)
{
	struct pinbuf_settings now = { .struct_size = sizeof(now) };

	CHECK(!pinbuf_get_settings(&now));
	return now;
}

TEST(unset_and_blank_variables_give_the_defaults)
{
	unsetenv("PINBUF_BACKEND");
	setenv("PINBUF_REQUIRE", "", 1);
	setenv("PINBUF_LIMIT", "  ", 1);
	EXPECT_EQ(PINBUF_BACKEND_AUTO, settings().backend);
	EXPECT_EQ(PINBUF_LOCKED, settings().require);
	EXPECT_EQ(PINBUF_UNLIMITED, settings().limit);
	EXPECT_EQ(MiB(256), settings().idle_limit);
	EXPECT_EQ(GiB(4), settings().scratch_limit);
}

TEST(variables_are_read_and_calls_override_them)
{
	setenv("PINBUF_BACKEND", " Fallback ", 1);
	setenv("PINBUF_REQUIRE", "none", 1);
	setenv("PINBUF_LIMIT", "1.5g", 1);
	setenv("PINBUF_IDLE_LIMIT", "0", 1);
	setenv("PINBUF_SCRATCH_LIMIT", "unlimited", 1);
	EXPECT_EQ(PINBUF_BACKEND_FALLBACK, settings().backend);
	EXPECT_EQ(PINBUF_PAGEABLE, settings().require);
	EXPECT_EQ(MiB(1536), settings().limit);
	EXPECT_EQ(0, settings().idle_limit);
	EXPECT_EQ(PINBUF_UNLIMITED, settings().scratch_limit);

	EXPECT_EQ(0, pinbuf_set_backend(PINBUF_BACKEND_DEVICE));
	EXPECT_EQ(0, pinbuf_set_require(PINBUF_PINNED));
	pinbuf_set_limit(1);
	pinbuf_set_idle_limit(2);
	pinbuf_set_scratch_limit(3);
	EXPECT_EQ(-EINVAL, pinbuf_set_backend(4));
	EXPECT_EQ(-EINVAL, pinbuf_set_require(-1));
	EXPECT_EQ(PINBUF_BACKEND_DEVICE, settings().backend);
	EXPECT_EQ(PINBUF_PINNED, settings().require);
	EXPECT_EQ(1, settings().limit);
	EXPECT_EQ(2, settings().idle_limit);
	EXPECT_EQ(3, settings().scratch_limit);
}

static void check_bad_variable(const char *name, const char *text)
{
	struct pinbuf_settings now = { .struct_size = sizeof(now) };
	char byte = 0;

	setenv(name, text, 1);
	CHECK(error_of(pinbuf_malloc(1)) == EINVAL && error_says(name) && error_says(text));
	CHECK(error_of(pinbuf_new(1, NULL)) == EINVAL && error_says(name));
	CHECK(error_of(pinbuf_new_region(1, NULL)) == EINVAL && error_says(name));
	CHECK(error_of(pinbuf_scratch_alloc(0, 1)) == EINVAL && error_says(name));
	CHECK(pinbuf_pin(&byte, 1) == -EINVAL && error_says(name));
	CHECK(pinbuf_get_settings(&now) == -EINVAL && error_says(name));
}

TEST(a_bad_variable_fails_every_allocation_by_name)
{
	static const char *const cases[][2] = {
		{ "PINBUF_BACKEND", "gpu" },	   { "PINBUF_REQUIRE", "pin" },
		{ "PINBUF_LIMIT", "-2" },	   { "PINBUF_IDLE_LIMIT", "1,5g" },
		{ "PINBUF_SCRATCH_LIMIT", "16e" }, { "PINBUF_THREADS", "many" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		pid_t child = fork();

		if (!child) {
			check_bad_variable(cases[i][0], cases[i][1]);
			_exit(0);
		}
		EXPECT_EQ(0, test_wait(child));
	}
}

TEST(a_call_mends_a_bad_variable)
{
	check_bad_variable("PINBUF_LIMIT", "4x");
	pinbuf_set_limit(KiB(64));
	EXPECT_EQ(0, error_of(pinbuf_malloc(1)));
}

TEST(errors_escape_controls_and_malformed_text)
{
	uint64_t bytes;

	pinbuf_parse_size("\x1b[2J\n%s\xc2\x9b\xff\xed\xa0\x80 \xc3\xa9", NULL, &bytes);
	EXPECT_TRUE(error_says("\\x1b[2J\\x0a%s\\xc2\\x9b\\xff\\xed\\xa0\\x80 \xc3\xa9"));
}

static void *fail_differently(void *number)
{
	CHECK(!*pinbuf_last_error());
	CHECK(!pinbuf_aligned_alloc(3, 1) && error_says("alignment 3"));
	return NULL;
}

TEST(each_thread_has_its_own_last_error)
{
	ASSERT_EQ(-EINVAL, pinbuf_set_backend(9));
	on_threads(2, fail_differently);
	EXPECT_TRUE(error_says("back end 9"));
}

TEST(options_of_older_and_newer_programs_work)
{
	struct {
		struct pinbuf_opts opts;
		uint64_t newer;
	} longer = { { .struct_size = sizeof(longer), .flags = PINBUF_NEW_PAGEABLE }, 0 };
	struct pinbuf_opts shorter = { offsetof(struct pinbuf_opts, heap), .flags = UINT64_MAX };

	pinbuf_set_limit(KiB(64));
	EXPECT_EQ(0, error_of(pinbuf_new(1, &shorter)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_new(1, &(struct pinbuf_opts){ 0 })));
	EXPECT_TRUE(error_says("struct_size is 0; set it to sizeof(struct pinbuf_opts)"));
	EXPECT_EQ(0, error_of(pinbuf_new(1, &longer.opts)));
	longer.newer = 1;
	EXPECT_EQ(EINVAL, error_of(pinbuf_new(1, &longer.opts)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_new(1, &(struct pinbuf_opts){ .struct_size = 1 })));
	EXPECT_TRUE(error_says("sizeof(struct pinbuf_opts)"));
	EXPECT_EQ(EINVAL,
		  error_of(pinbuf_new(1, &(struct pinbuf_opts){ .struct_size = SIZE_MAX })));
}

TEST(results_fit_the_callers_struct)
{
	struct {
		struct pinbuf_settings settings;
		uint64_t newer;
	} longer = { { .struct_size = sizeof(longer) }, 7 };
	struct pinbuf_settings shorter = { offsetof(struct pinbuf_settings, idle_limit),
					   .idle_limit = 7 };

	pinbuf_set_limit(5);
	ASSERT_EQ(0, pinbuf_get_settings(&longer.settings));
	EXPECT_EQ(sizeof(longer), longer.settings.struct_size);
	EXPECT_EQ(0, longer.newer);
	ASSERT_EQ(0, pinbuf_get_settings(&shorter));
	EXPECT_EQ(5, shorter.limit);
	EXPECT_EQ(7, shorter.idle_limit);
	EXPECT_EQ(-EINVAL, pinbuf_get_settings(NULL));
	EXPECT_EQ(-EINVAL, pinbuf_get_settings(&(struct pinbuf_settings){ 0 }));
}

TEST(zero_and_unlimited_both_leave_a_heap_without_limits)
{
	for (uint64_t limit = PINBUF_UNLIMITED; limit != 1; limit++) {
		struct pinbuf_heap *heap =
			pinbuf_heap_create(OPTS(pinbuf_heap_opts, .limit = limit,
						.max_region = limit, .idle_limit = limit));

		EXPECT_EQ(0, pinbuf_free(filled(pinbuf_heap_alloc(heap, 0, MiB(3)), MiB(3), 0)));
		EXPECT_LE(MiB(3), stats_of(heap).idle_bytes);
		pinbuf_heap_destroy(heap, NULL, NULL);
	}
}

TEST(values_have_names)
{
	EXPECT_STREQ("pageable", pinbuf_guarantee_name(PINBUF_PAGEABLE));
	EXPECT_STREQ("locked", pinbuf_guarantee_name(PINBUF_LOCKED));
	EXPECT_STREQ("pinned", pinbuf_guarantee_name(PINBUF_PINNED));
	EXPECT_STREQ("unknown", pinbuf_guarantee_name(-1));
	for (int kind = PINBUF_KIND_HEAP; kind <= PINBUF_KIND_PIN; kind++)
		EXPECT_STRNE("unknown", pinbuf_kind_name(kind));
	EXPECT_STREQ("unknown", pinbuf_kind_name(-1));
	EXPECT_STREQ(PINBUF_VERSION, pinbuf_version());
}

TEST_HARNESS_MAIN

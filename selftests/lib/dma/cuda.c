// SPDX-License-Identifier: GPL-2.0
/*
 * The CUDA example, as far as it goes without a GPU.
 * selftest: where=host
 */
#include "common/test.h"
#include "support/example.h"

TEST(the_example_skips_without_a_gpu)
{
	struct outcome outcome;

	setenv("CUDA_VISIBLE_DEVICES", "", 1);
	outcome = run_example(AS_IS, "cuda", NULL, NULL);
	EXPECT_EQ(0, outcome.status);
	EXPECT_EQ(1, occurrences(&outcome, "skipped: "));
}

TEST_HARNESS_MAIN

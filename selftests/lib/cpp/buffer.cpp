// SPDX-License-Identifier: GPL-2.0
// The buffer class and its errors.
// selftest: where=host,limited,asan,guest
#include <algorithm>
#include <filesystem>

#include "harness.hpp"

using pinbufxx::buffer;

static_assert(std::is_nothrow_copy_constructible_v<buffer>);
static_assert(std::is_nothrow_move_assignable_v<buffer>);
static_assert(std::is_nothrow_swappable_v<buffer>);
static_assert(std::is_nothrow_copy_constructible_v<pinbufxx::error>);
static_assert(!std::is_convertible_v<std::size_t, buffer>);

TEST(copies_share_the_bytes_until_the_last_goes)
{
	buffer first(1000), second = first;
	std::byte *data = first.data();

	ASSERT(second.data() == data && second.size() == 1000);
	first.reset();
	ASSERT(!first && is_live(data));
	second = buffer();
	ASSERT(!is_live(data));
}

TEST(buffer_without_a_reference_is_an_empty_range)
{
	buffer none;

	ASSERT(!none && none.empty() && !none.data() && none.begin() == none.end());
	ASSERT(!none.clone() && none.guarantee() == PINBUF_PAGEABLE);
	ASSERT(thrown_by<pinbufxx::error>([&] { none.slice(0); }).code().value() == EINVAL);
	ASSERT(buffer(0) && buffer(0).empty());
}

TEST(copies_moves_and_swaps_follow_a_model)
{
	constexpr int count = 5;
	uint64_t state = test_seed();
	buffer buffers[count];
	std::byte *model[count] = {};

	for (int step = 0; step < 5000; step++) {
		uint64_t to = test_random_below(&state, count);
		uint64_t from = test_random_below(&state, count);
		std::byte *replaced = model[to];

		switch (test_random_below(&state, 4)) {
		case 0:
			buffers[to] = buffer(100);
			model[to] = buffers[to].data();
			break;
		case 1:
			buffers[to] = buffers[from];
			model[to] = model[from];
			break;
		case 2:
			buffers[to] = std::move(buffers[from]);
			model[to] = std::exchange(model[from], nullptr);
			break;
		default:
			swap(buffers[to], buffers[from]);
			std::swap(model[to], model[from]);
		}
		for (int i = 0; i < count; i++)
			ASSERT(buffers[i].data() == model[i]);
		ASSERT(!replaced ||
		       is_live(replaced) == !!std::count(model, model + count, replaced));
	}
}

TEST(clone_has_bytes_of_its_own)
{
	buffer original(5000);

	test_fill(original.data(), 5000, 7);
	buffer twin = original.clone();

	std::fill(original.begin(), original.end(), std::byte{ 0 });
	ASSERT(twin.size() == 5000 && test_matching(twin.data(), 5000, 7) == 5000);
}

TEST(slice_outlives_parent)
{
	buffer tail = buffer::load(std::filesystem::path(test_file(73, 0))).slice(30);

	ASSERT(tail.size() == 43 && test_matching(tail.data(), 43, 30) == 43);
	ASSERT(tail.slice(43).empty() && tail.slice(1, 2).data() == tail.data() + 1);
	ASSERT(thrown_by<pinbufxx::error>([&] { tail.slice(44); }).code().value() == EINVAL);
}

TEST(references_cross_to_c_and_back)
{
	pinbuf *raw = buffer(10).release();
	void *data = pinbuf_data(raw);

	ASSERT(is_live(data));
	ASSERT(buffer::adopt(raw).get() == raw);
	ASSERT(!is_live(data));
}

TEST(error_carries_the_errno_and_the_text)
{
	const char *path = test_path("missing");
	auto caught = thrown_by<pinbufxx::error>([&] { buffer::load(path); });

	ASSERT(caught.code() == std::errc::no_such_file_or_directory);
	ASSERT(std::string(caught.what()) == pinbuf_last_error() && mentions(caught, path));
	caught = thrown_by<pinbufxx::error>([&] { pinbufxx::check(pinbuf_free(&caught)); });
	ASSERT(caught.code() == std::errc::invalid_argument);
}

TEST(lazy_buffer_throws_when_it_cannot_load)
{
	const char *path = test_file(10000, 0);
	auto opts = pinbufxx::sized<pinbuf_load_opts>();

	opts.mode = PINBUF_FILE_LAZY;
	buffer lazy = buffer::load(path, 0, PINBUF_TO_END, &opts);

	ASSERT(!truncate(path, 10) && lazy.size() == 10000);
	ASSERT(mentions(thrown_by<pinbufxx::error>([&] { lazy.data(); }), path));
}

TEST(keeper_holds_names_and_passes_a_filler_s_exception_on)
{
	int fills = 0;
	auto fill = [&](const pinbufxx::buffer &empty) {
		if (!fills++)
			throw std::length_error("the first time");
		test_fill(empty.data(), empty.size(), 3);
	};

	ASSERT(test_start_keeper(nullptr) > 0);
	thrown_by<std::length_error>([&] { pinbufxx::attach("filled", 100, fill); });
	ASSERT(thrown_by<pinbufxx::error>([] { pinbufxx::attach("filled"); }).code().value() ==
	       ENOENT);
	for (int i = 0; i < 2; i++)
		ASSERT(test_matching(pinbufxx::attach("filled", 100, fill).data(), 100, 3) == 100);
	ASSERT(fills == 2);

	pinbufxx::publish("copied", pinbufxx::buffer::copy_of("abc", 3));
	ASSERT(pinbufxx::attach("copied").read_only() && pinbufxx::kept().at(0).size == 3);
	thrown_by<std::invalid_argument>([] { pinbufxx::withdraw(std::string("copied\0x", 8)); });
	pinbufxx::withdraw("copied");
	ASSERT(thrown_by<pinbufxx::error>([] { pinbufxx::attach("copied"); }).code().value() ==
	       ENOENT);
}

int main(int argc, char **argv)
{
	return run_tests(argc, argv);
}

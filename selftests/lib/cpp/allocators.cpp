// SPDX-License-Identifier: GPL-2.0
// Our memory under containers and runtimes, and their allocators under ours.
// selftest: where=host,limited,asan,guest
#include <list>
#include <memory>
#include <numeric>

#include "harness.hpp"

using pinbufxx::adapt;
using pinbufxx::scoped_allocator;

template <class T> using pinned_vector = std::vector<T, pinbufxx::allocator<T>>;

// The part of TensorFlow's interface that an allocator must implement.
struct runtime_allocator {
	virtual ~runtime_allocator() = default;
	virtual std::string Name() = 0;
	virtual void *AllocateRaw(std::size_t alignment, std::size_t size) = 0;
	virtual void DeallocateRaw(void *block) = 0;
};

struct counting_allocator {
	int live = 0;
	bool throws = false;

	void *AllocateRaw(std::size_t, std::size_t size)
	{
		if (throws)
			throw std::runtime_error("full");
		live++;
		return std::malloc(size);
	}

	void DeallocateRaw(void *block)
	{
		live--;
		std::free(block);
	}
};

static pinbuf_info block_at(const void *ptr)
{
	auto info = pinbufxx::sized<pinbuf_info>();

	pinbufxx::check(pinbuf_lookup(ptr, &info));
	return info;
}

static bool is_aligned(const void *ptr, std::size_t alignment)
{
	return !(reinterpret_cast<uintptr_t>(ptr) % alignment);
}

TEST(containers_live_in_the_heap_and_leave_nothing)
{
	{
		pinned_vector<int> numbers(1000);
		std::list<int, pinbufxx::allocator<int>> nodes{ 1, 2 };
		auto shared = std::allocate_shared<int>(pinbufxx::allocator<int>(), 3);

		std::iota(numbers.begin(), numbers.end(), 0);
		numbers.reserve(50000);
		ASSERT(block_at(&numbers[999]).size == 50000 * sizeof(int) && numbers[999] == 999);
		ASSERT(is_live(&nodes.back()) && is_live(shared.get()));
	}
	ASSERT(!pinbuf_walk([](const pinbuf_info *, void *) { return 1; }, nullptr));
}

TEST(over_aligned_types_are_aligned)
{
	struct alignas(16384) wide {
		char byte;
	};
	pinned_vector<char> before(5000);
	pinned_vector<wide> first(1), second(1);

	ASSERT(is_aligned(first.data(), 16384) && is_aligned(second.data(), 16384));
}

TEST(heap_follows_the_elements_in_moves_and_swaps)
{
	pinbuf_heap *heap = pinbufxx::check(pinbuf_heap_create(nullptr));
	pinned_vector<int> one(10, 1, pinbufxx::allocator<int>(heap)), other(10);

	ASSERT(one.get_allocator() != other.get_allocator());
	ASSERT(one.get_allocator() == pinbufxx::allocator<char>(heap));
	swap(one, other);
	other.resize(1000);
	ASSERT(block_at(other.data()).heap == heap && block_at(one.data()).heap != heap);
	one = std::move(other);
	one.resize(5000);
	ASSERT(block_at(one.data()).heap == heap && one[9] == 1);
}

TEST(refusal_is_a_bad_alloc_with_the_reason)
{
	pinbuf_set_limit(1 << 20);
	auto caught = thrown_by<pinbufxx::bad_alloc>([] { return pinned_vector<char>(4 << 20); });

	ASSERT(mentions(caught, "PINBUF_LIMIT"));
	thrown_by<std::bad_alloc>([] { return pinbufxx::memory_resource().allocate(4 << 20); });
	thrown_by<std::bad_array_new_length>(
		[] { return pinbufxx::allocator<int>().allocate(SIZE_MAX / 4 + 1); });
	ASSERT(!pinbufxx::raw_allocator().AllocateRaw(64, 4 << 20));
}

TEST(memory_resource_serves_pmr_containers)
{
	pinbuf_heap *heap = pinbufxx::check(pinbuf_heap_create(nullptr));
	pinbufxx::memory_resource resource(heap), other;
	{
		std::pmr::vector<std::pmr::string> texts(&resource);
		void *block = resource.allocate(10, 8192);

		texts.emplace_back(500, 'x');
		ASSERT(block_at(texts[0].data()).heap == heap && is_aligned(block, 8192));
		resource.deallocate(block, 10, 8192);
	}
	ASSERT(resource == pinbufxx::memory_resource(heap) && other == pinbufxx::memory_resource());
	ASSERT(resource != other && other != *std::pmr::new_delete_resource());
	ASSERT(pinbuf_heap_destroy(heap, nullptr, nullptr) == 0);
}

TEST(guards_nest_and_blocks_go_home)
{
	counting_allocator outer, inner;
	void *blocks[4];
	{
		scoped_allocator first(PINBUF_ROLE_DEFAULT, adapt(outer));

		blocks[0] = pinbuf_aligned_alloc(4096, 10);
		thrown_by<int>([&] {
			scoped_allocator second(PINBUF_ROLE_DEFAULT, adapt(inner));

			blocks[1] = pinbuf_malloc(10);
			throw 1;
		});
		blocks[2] = pinbuf_malloc(10);
	}
	blocks[3] = pinbuf_malloc(10);
	ASSERT(outer.live == 2 && inner.live == 1 && is_aligned(blocks[0], 4096));
	ASSERT(block_at(blocks[3]).kind == PINBUF_KIND_HEAP);
	for (void *block : blocks)
		ASSERT(!pinbuf_free(block));
	ASSERT(outer.live == 0 && inner.live == 0);
}

TEST(scratch_guard_leaves_the_default_alone)
{
	counting_allocator counter;
	{
		scoped_allocator guard(PINBUF_ROLE_SCRATCH, adapt(counter));
		void *scratch = pinbuf_scratch_alloc(0, 10), *plain = pinbuf_malloc(10);

		ASSERT(counter.live == 1 && block_at(plain).kind == PINBUF_KIND_HEAP);
		ASSERT(!pinbuf_free(scratch) && !pinbuf_free(plain));
	}
	ASSERT(pinbuf_scratch_alloc(0, 10) && counter.live == 0);
}

TEST(refused_guard_changes_nothing)
{
	counting_allocator counter;
	scoped_allocator guard(PINBUF_ROLE_DEFAULT, adapt(counter));
	auto half = pinbufxx::sized<pinbuf_allocator>();

	half.free_fn = std::free;
	thrown_by<pinbufxx::error>([&] { scoped_allocator bad(PINBUF_ROLE_DEFAULT, half); });
	pinned_vector<int> numbers(1);

	ASSERT(counter.live == 1);
}

TEST(exception_does_not_cross_the_c_library)
{
	counting_allocator counter{ 0, true };
	scoped_allocator guard(PINBUF_ROLE_DEFAULT, adapt(counter));

	ASSERT(!pinbuf_malloc(10) && errno == ENOMEM);
}

TEST(raw_allocator_implements_a_runtime_interface)
{
	pinbufxx::raw_allocator<runtime_allocator> ours;
	runtime_allocator &theirs = ours;
	void *block = theirs.AllocateRaw(256, 1000);

	ASSERT(theirs.Name() == "pinbuf" && is_aligned(block, 256) && block_at(block).size == 1000);
	theirs.DeallocateRaw(block);
	ASSERT(!is_live(block) && !theirs.AllocateRaw(3, 10));
}

TEST(raw_allocator_can_be_plugged_in_itself)
{
	pinbufxx::raw_allocator ours;
	scoped_allocator guard(PINBUF_ROLE_DEFAULT, adapt(ours));
	pinned_vector<int> numbers(10);

	ASSERT(block_at(numbers.data()).kind == PINBUF_KIND_PLUGGED);
	ASSERT(pinbuf_in_heap(numbers.data()));
}

int main(int argc, char **argv)
{
	return run_tests(argc, argv);
}

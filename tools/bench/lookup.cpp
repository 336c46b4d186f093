// SPDX-License-Identifier: MIT
// From an interior pointer to its block, among a million, beside the usual registry.
#include <map>
#include <mutex>
#include <vector>

#include <pinbuf/pinbuf.h>

#include "harness/churn.h"

namespace
{
constexpr size_t live_blocks = 1000000;
constexpr size_t lookups = 200000;

struct query {
	const char *ptr;
	const void *base;
};

std::vector<query> queries;
std::map<const char *, size_t> registry;
std::mutex registry_lock;

const void *find_in_pinbuf(const char *ptr)
{
	pinbuf_info info;

	info.struct_size = sizeof(info);
	return pinbuf_lookup(ptr, &info) ? nullptr : info.base;
}

const void *find_in_map(const char *ptr)
{
	std::lock_guard<std::mutex> guard(registry_lock);
	auto block = registry.upper_bound(ptr);

	if (block == registry.begin())
		return nullptr;
	--block;
	return ptr < block->first + block->second ? block->first : nullptr;
}

template <const void *find(const char *)> double time_lookups(void *)
{
	double start = bench_now();

	for (const query &asked : queries)
		if (find(asked.ptr) != asked.base)
			bench_fail("a lookup found the wrong block");
	return (bench_now() - start) * 1e9 / lookups;
}
} // namespace

int main(int argc, char **argv)
{
	std::vector<const char *> blocks(live_blocks);
	uint64_t random = 1;
	bench_row row = {};

	bench_init(argc, argv);
	for (const char *&block : blocks) {
		size_t size = churn_size(&churn_small, &random);

		block = static_cast<char *>(pinbuf_malloc(size));
		if (!block)
			bench_fail("%s", pinbuf_last_error());
		registry[block] = size;
	}
	while (queries.size() < lookups) {
		const char *block = blocks[bench_random(&random) % live_blocks];

		queries.push_back({ block + bench_random(&random) % registry[block], block });
	}

	row.name = "lookup/million";
	row.title = "Look an interior pointer up among a million live blocks";
	row.unit = "ns";
	row.speedup = 3;
	row.entries[0] = { "pinbuf", time_lookups<find_in_pinbuf>, nullptr, false };
	row.entries[1] = { "std::map and a mutex", time_lookups<find_in_map>, nullptr, false };
	bench_run(&row);
	return 0;
}

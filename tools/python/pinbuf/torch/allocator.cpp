// SPDX-License-Identifier: MIT
/*
 * pinbuf's heaps behind torch's allocators. install() builds this against the user's torch.
 *
 * Unlike tensors made in Python, these blocks are reported to record_event() with each stream
 * that copies them, so a freed one waits for those streams alone.
 */
#include <pthread.h>

#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_set>

#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/Event.h>

#include "allocator.h"

namespace
{

constexpr size_t ALIGNMENT = 64;
constexpr uint8_t PRIORITY = 1; /* torch's own allocators have 0 */

allocator_library pinbuf;
at::HostAllocator *former_pinned; /* NULL in a torch without a GPU */
c10::Allocator *former_cpu;

/* The blocks that torch holds, and those that it has freed while a stream may use them. */
class ledger
{
      public:
	void add(void *data, size_t size, bool pinned)
	{
		const std::lock_guard guard(lock);

		live.emplace(static_cast<char *>(data), block{ data, size, pinned });
		if (pinned)
			count(&c10::CachingAllocator::Stat::increase, size);
	}

	/* These two return false for memory that is not ours. */
	bool note_use(void *ptr, c10::Stream stream)
	{
		const std::lock_guard guard(lock);
		auto found = live.lower_bound(static_cast<char *>(ptr));

		if (found == live.end() || ptr >= found->first + found->second.size)
			return false;
		if (const c10::MempoolId_t *pool = pool_capturing(stream))
			found->second.pools.insert(*pool);
		else
			found->second.streams.insert(stream);
		return true;
	}

	bool drop(void *data)
	{
		std::unique_lock guard(lock);
		auto entry = live.extract(static_cast<char *>(data));

		if (!entry)
			return false;
		if (entry.mapped().pinned)
			count(&c10::CachingAllocator::Stat::decrease, entry.mapped().size);
		block &freed = entry.mapped();

		if (forked || (freed.streams.empty() && !is_in_graph(freed))) {
			guard.unlock();
			pinbuf.free(data);
		} else if (is_in_graph(freed)) {
			in_graphs.push_back(std::move(freed));
		} else if (is_capturing() || advance(freed, false) != LOST) {
			waiting.push_back(std::move(freed));
		}
		return true;
	}

	/* Frees the waiting blocks that are done with; all of them, if it may @wait. */
	void reap(bool wait)
	{
		std::unique_lock guard(lock);

		while (!waiting.empty() && !forked && !is_capturing()) {
			const enum state state = advance(waiting.front(), wait);
			void *data = waiting.front().data;

			if (state == BUSY)
				return;
			waiting.pop_front();
			guard.unlock();
			if (state == DONE)
				pinbuf.free(data);
			guard.lock();
		}
	}

	void begin_capture(c10::MempoolId_t pool, std::function<bool(c10::Stream)> filter)
	{
		const std::optional<c10::Stream> stream = current_stream();
		const std::lock_guard guard(lock);

		captures.insert_or_assign(pool, capture{ stream, std::move(filter) });
		pools.insert(pool);
	}

	void end_capture(c10::MempoolId_t pool)
	{
		const std::lock_guard guard(lock);

		captures.erase(pool);
	}

	/* A graph has gone. Its last replay may still run, and is taken to be on this stream. */
	void release_pool(c10::MempoolId_t pool)
	{
		const std::lock_guard guard(lock);

		if (const auto found = pools.find(pool); found != pools.end())
			pools.erase(found);
		for (auto next = in_graphs.begin(); next != in_graphs.end();) {
			const auto freed = next++;

			if (is_in_graph(*freed))
				continue;
			if (const std::optional<c10::Stream> stream = current_stream())
				freed->streams.insert(*stream);
			waiting.splice(waiting.end(), in_graphs, freed);
		}
	}

	/*
	 * Recording or asking an event meanwhile would ruin the graph. A capture that fails is never
	 * ended, so only its filter can tell. The caller has the lock.
	 */
	bool is_capturing()
	{
		for (const auto &[pool, each] : captures)
			if (each.stream && pool_capturing(*each.stream))
				return true;
		return false;
	}

	/*
	 * Guards all else, and is held over a fork. The library is called without it, since a hook
	 * may wait for Python's lock, whose holder may wait for this one.
	 */
	std::mutex lock;
	bool forked = false; /* the streams and events are the parent's */
	at::HostStats stats;

      private:
	enum state {
		BUSY,
		DONE,
		LOST
	};

	struct block {
		void *data;
		size_t size;
		bool pinned;
		std::unordered_set<c10::Stream> streams{}; /* that have no event yet */
		std::list<c10::Event> events{};
		std::set<c10::MempoolId_t> pools{}; /* of the graphs that copy it at each replay */
	};

	struct capture {
		std::optional<c10::Stream> stream;
		std::function<bool(c10::Stream)> filter;
	};

	/* This and the next may run in a destructor. The program meets the GPU's error by itself. */
	static std::optional<c10::Stream> current_stream()
	try {
		const c10::impl::VirtualGuardImpl gpu(c10::kCUDA);

		return gpu.getStream(gpu.getDevice());
	} catch (const std::exception &) {
		return std::nullopt;
	}

	const c10::MempoolId_t *pool_capturing(c10::Stream stream)
	try {
		for (const auto &[pool, each] : captures)
			if (!forked && each.filter(stream))
				return &pool;
		return nullptr;
	} catch (const std::exception &) {
		return nullptr;
	}

	bool is_in_graph(const block &freed)
	{
		for (const c10::MempoolId_t &pool : freed.pools)
			if (pools.count(pool))
				return true;
		return false;
	}

	static enum state advance(block &freed, bool wait)
	try {
		for (const c10::Stream stream : std::exchange(freed.streams, {}))
			freed.events.emplace_back(stream.device_type()).record(stream);
		for (const c10::Event &event : freed.events) {
			if (wait)
				event.synchronize();
			else if (!event.query())
				return BUSY;
		}
		return DONE;
	} catch (const std::exception &) {
		/* This block is never reused. */
		return LOST;
	}

	void count(void (c10::CachingAllocator::Stat::*change)(size_t), size_t size)
	{
		(stats.active_requests.*change)(1);
		(stats.active_bytes.*change)(size);
	}

	/* Descending, so that lower_bound() finds the block around an address. */
	std::map<char *, block, std::greater<>> live;
	std::list<block> waiting, in_graphs;
	std::map<c10::MempoolId_t, capture> captures;
	std::multiset<c10::MempoolId_t> pools; /* once for each graph that lives */
};

/* Never destroyed, nor are the allocators: tensors die until the process does. */
ledger &blocks = *new ledger;

/* NULL if @former should serve instead. */
void *take(size_t size, bool pinned, const c10::Allocator *former)
{
	pinbuf_heap *heap = pinned ? pinbuf.pinned_heap : pinbuf.cpu_heap;

	for (const bool wait : { false, true }) {
		blocks.reap(wait);
		if (void *data = pinbuf.heap_alloc(heap, ALIGNMENT, size)) {
			blocks.add(data, size, pinned);
			if (const int error = pinbuf.gpu_refusal())
				TORCH_WARN_ONCE(
					"some of pinbuf's memory is not registered with the GPU, "
					"so copies will block: the driver's error is ",
					error);
			return data;
		}
	}
	TORCH_CHECK_WITH(OutOfMemoryError, former && !pinbuf.strict,
			 "pinbuf: ", pinbuf.last_error());
	TORCH_WARN_ONCE("pinbuf leaves what it cannot allocate to torch: ", pinbuf.last_error());
	return nullptr;
}

void free_pinned(void *data)
{
	blocks.drop(data);
}

struct pinned_allocator final : at::HostAllocator {
	c10::DataPtr allocate(size_t size) override
	{
		void *data = nullptr;

		if (size && (is_for_pool() || !(data = take(size, true, former_pinned))))
			return former_pinned->allocate(size);
		return { data, data, free_pinned, c10::kCPU };
	}

	void copy_data(void *to, const void *from, size_t size) const override
	{
		default_copy_data(to, from, size);
	}

	bool record_event(void *ptr, void *context, c10::Stream stream) override
	{
		return blocks.note_use(ptr, stream) ||
		       (former_pinned && former_pinned->record_event(ptr, context, stream));
	}

	void empty_cache() override
	{
		blocks.reap(false);
		pinbuf.heap_trim(pinbuf.pinned_heap);
		if (former_pinned)
			former_pinned->empty_cache();
	}

	/* The heap serves others too, so what it has in reserve is left to pinbuf.stats(). */
	at::HostStats get_stats() override
	{
		const std::lock_guard guard(blocks.lock);
		at::HostStats stats = blocks.stats;

		stats.allocations = stats.active_requests;
		stats.allocated_bytes = stats.active_bytes;
		return stats;
	}

	void reset_accumulated_stats() override
	{
		const std::lock_guard guard(blocks.lock);

		blocks.stats.active_requests.reset_accumulated();
		blocks.stats.active_bytes.reset_accumulated();
	}

	void reset_peak_stats() override
	{
		const std::lock_guard guard(blocks.lock);

		blocks.stats.active_requests.reset_peak();
		blocks.stats.active_bytes.reset_peak();
	}

	void begin_allocate_to_pool(c10::MempoolId_t pool,
				    std::function<bool(c10::Stream)> filter) override
	{
		if (former_pinned)
			former_pinned->begin_allocate_to_pool(pool, filter);
		blocks.begin_capture(pool, std::move(filter));
	}

	void end_allocate_to_pool(c10::MempoolId_t pool) override
	{
		if (former_pinned)
			former_pinned->end_allocate_to_pool(pool);
		blocks.end_capture(pool);
	}

	void release_pool(c10::MempoolId_t pool) override
	{
		if (former_pinned)
			former_pinned->release_pool(pool);
		blocks.release_pool(pool);
	}

#ifdef HAS_HOST_MEM_POOLS
	/* Those of torch.cuda.HostMemPool, which stay with torch. Only a GPU's torch makes them. */
	void create_pool(c10::MempoolId_t pool) override
	{
		former_pinned->create_pool(pool);
	}

	void begin_allocate_current_thread_to_pool(c10::MempoolId_t pool) override
	{
		former_pinned->begin_allocate_current_thread_to_pool(pool);
		routes++;
	}

	void end_allocate_current_thread_to_pool(c10::MempoolId_t pool) override
	{
		former_pinned->end_allocate_current_thread_to_pool(pool);
		routes -= routes > 0;
	}

	int get_pool_use_count(c10::MempoolId_t pool) override
	{
		return former_pinned->get_pool_use_count(pool);
	}

	bool retain_pool(c10::MempoolId_t pool) override
	{
		return former_pinned->retain_pool(pool);
	}

	bool is_host_mem_pool(c10::MempoolId_t pool) override
	{
		return former_pinned->is_host_mem_pool(pool);
	}
#endif

	/* torch's own allocator knows how long the blocks of a graph or a pool must last. */
	static bool is_for_pool()
	{
		const std::lock_guard guard(blocks.lock);

		return former_pinned && (routes || blocks.is_capturing());
	}

	static inline thread_local int routes; /* of this thread to a pool */
};

/* By way of raw_deallocate(), this also gets blocks of the former allocator. */
void free_cpu(void *data)
{
	c10::profiledCPUMemoryReporter().Delete(data);
	if (!blocks.drop(data))
		former_cpu->raw_deallocate(data);
}

struct cpu_allocator final : c10::Allocator {
	c10::DataPtr allocate(size_t size) override
	{
		void *data = size ? take(size, false, former_cpu) : nullptr;

		if (!data)
			return former_cpu->allocate(size);
		c10::profiledCPUMemoryReporter().New(data, size);
		return { data, data, free_cpu, c10::kCPU };
	}

	c10::DeleterFnPtr raw_deleter() const override
	{
		return free_cpu;
	}

	void copy_data(void *to, const void *from, size_t size) const override
	{
		default_copy_data(to, from, size);
	}
};

void lock_for_fork()
{
	blocks.lock.lock();
}

void unlock_in_parent()
{
	blocks.lock.unlock();
}

void unlock_in_child()
{
	blocks.forked = true;
	blocks.lock.unlock();
}

} // namespace

/* A later call can add the CPU's allocator. */
extern "C" void pinbuf_torch_install(const allocator_library *library)
{
	if (!pinbuf.heap_alloc) {
		pinbuf = *library;
		pthread_atfork(lock_for_fork, unlock_in_parent, unlock_in_child);
		/* torch for ROCm calls its GPUs CUDA too. */
		former_pinned = at::getHostAllocator(c10::kCUDA);
		at::setHostAllocator(c10::kCUDA, new pinned_allocator, PRIORITY);
	}
	if (library->cpu_heap && !former_cpu) {
		pinbuf.cpu_heap = library->cpu_heap;
		former_cpu = c10::GetCPUAllocator();
		c10::SetCPUAllocator(new cpu_allocator, PRIORITY);
	}
}

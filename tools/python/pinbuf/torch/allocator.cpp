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
#include <set>
#include <unordered_set>

#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/Event.h>

/* The library that Python uses, which is not known until run time. See _install.py. */
struct library {
	void *(*heap_alloc)(void *heap, size_t alignment, size_t size);
	int (*free)(void *ptr);
	size_t (*heap_trim)(void *heap);
	const char *(*last_error)();
	void *pinned_heap;
	void *cpu_heap; /* or NULL, to leave torch's CPU allocator alone */
	bool strict; /* a refusal is an error, and torch's own allocators do not step in */
};

namespace
{

constexpr size_t ALIGNMENT = 64;
constexpr uint8_t PRIORITY = 1; /* torch's own allocators have 0 */

struct library pinbuf;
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
		if (entry.mapped().streams.empty() || forked) {
			guard.unlock();
			pinbuf.free(data);
		} else if (!captures.empty() || advance(entry.mapped(), false) != LOST) {
			waiting.push_back(std::move(entry.mapped()));
		}
		return true;
	}

	/* Frees the waiting blocks that are done with; all of them, if it may @wait. */
	void reap(bool wait)
	{
		std::unique_lock guard(lock);

		while (!waiting.empty() && captures.empty() && !forked) {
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

	/*
	 * Guards all else, and is held over a fork. The library is called without it, since a hook
	 * may wait for Python's lock, whose holder may wait for this one.
	 */
	std::mutex lock;
	/* Graphs that are being captured. Recording or asking an event meanwhile would ruin them. */
	std::set<c10::MempoolId_t> captures;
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
	};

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
		/* The program meets the GPU's error by itself. This block is never reused. */
		return LOST;
	}

	void count(void (c10::CachingAllocator::Stat::*change)(size_t), size_t size)
	{
		(stats.active_requests.*change)(1);
		(stats.active_bytes.*change)(size);
	}

	/* Descending, so that lower_bound() finds the block around an address. */
	std::map<char *, block, std::greater<>> live;
	std::list<block> waiting;
};

/* Never destroyed, nor are the allocators: tensors die until the process does. */
ledger &blocks = *new ledger;

/* NULL if @former should serve instead. */
void *take(size_t size, bool pinned, const c10::Allocator *former)
{
	void *heap = pinned ? pinbuf.pinned_heap : pinbuf.cpu_heap;

	for (const bool wait : { false, true }) {
		blocks.reap(wait);
		if (void *data = pinbuf.heap_alloc(heap, ALIGNMENT, size)) {
			blocks.add(data, size, pinned);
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

		/* torch's own allocator keeps a block for as long as the graph that uses it. */
		if (size && (capturing() || !(data = take(size, true, former_pinned))))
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
			former_pinned->begin_allocate_to_pool(pool, std::move(filter));
		const std::lock_guard guard(blocks.lock);

		blocks.captures.insert(pool);
	}

	void end_allocate_to_pool(c10::MempoolId_t pool) override
	{
		if (former_pinned)
			former_pinned->end_allocate_to_pool(pool);
		const std::lock_guard guard(blocks.lock);

		blocks.captures.erase(pool);
	}

	void release_pool(c10::MempoolId_t pool) override
	{
		if (former_pinned)
			former_pinned->release_pool(pool);
	}

	static bool capturing()
	{
		const std::lock_guard guard(blocks.lock);

		return former_pinned && !blocks.captures.empty();
	}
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
extern "C" void pinbuf_torch_install(const struct library *library)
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

// SPDX-License-Identifier: GPL-2.0
/*
 * Just enough of a GPU for a torch that has none. It pins as torch's CUDA code does, through
 * getHostAllocator(kCUDA), and its streams end their work when the test says so.
 */
#include <array>

#include <ATen/core/CachingHostAllocator.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

extern "C" {
/* For each stream, the copies begun and those ended. */
std::array<long, 2> begun, ended;
long event_calls, former_blocks, former_records, former_pool_calls;
bool broken;
}

namespace
{

constexpr c10::DeviceType TYPE = c10::DeviceType::PrivateUse1;

struct event {
	c10::StreamId stream;
	long copies;
};

struct device final : c10::impl::NoOpDeviceGuardImpl<TYPE> {
	void record(void **handle, const c10::Stream &stream, c10::DeviceIndex,
		    c10::EventFlag) const override
	{
		event_calls++;
		*handle = new event{ stream.id(), begun.at(stream.id()) };
	}

	bool queryEvent(void *handle) const override
	{
		const event *mark = static_cast<event *>(handle);

		event_calls++;
		TORCH_CHECK(!broken, "the GPU has failed");
		return ended.at(mark->stream) >= mark->copies;
	}

	void synchronizeEvent(void *handle) const override
	{
		const event *mark = static_cast<event *>(handle);

		ended.at(mark->stream) = std::max(ended.at(mark->stream), mark->copies);
	}

	void destroyEvent(void *handle, c10::DeviceIndex) const noexcept override
	{
		delete static_cast<event *>(handle);
	}
};

at::HostAllocator *host()
{
	return at::getHostAllocator(c10::kCUDA);
}

struct hooks final : at::PrivateUse1HooksInterface {
	bool hasPrimaryContext(c10::DeviceIndex) const override
	{
		return true;
	}

	c10::Allocator *getPinnedMemoryAllocator() const override
	{
		return host();
	}
};

/* In the place of torch's own pinned allocator. */
struct former final : at::HostAllocator {
	c10::DataPtr allocate(size_t size) override
	{
		former_blocks++;
		return c10::GetDefaultCPUAllocator()->allocate(size);
	}

	bool record_event(void *, void *, c10::Stream) override
	{
		former_records++;
		return false;
	}

	void begin_allocate_to_pool(c10::MempoolId_t, std::function<bool(c10::Stream)>) override
	{
		former_pool_calls++;
	}

	void end_allocate_to_pool(c10::MempoolId_t) override
	{
		former_pool_calls++;
	}

	void release_pool(c10::MempoolId_t) override
	{
		former_pool_calls++;
	}

	at::HostStats get_stats() override
	{
		return {};
	}

	/* clang-format off */
	void copy_data(void *, const void *, size_t) const override {}
	void empty_cache() override {}
	void reset_accumulated_stats() override {}
	void reset_peak_stats() override {}
	/* clang-format on */
};

} // namespace

extern "C" {

void plug_in()
{
	const c10::impl::DeviceGuardImplRegistrar registrar(TYPE, new device);

	at::RegisterPrivateUse1HooksInterface(new hooks);
	at::setHostAllocator(c10::kCUDA, new former);
}

/* What Tensor.copy_(non_blocking=True) tells the allocator. */
bool begin_copy(void *ptr, int stream)
{
	begun.at(stream)++;
	return host()->record_event(ptr, nullptr,
				    c10::Stream(c10::Stream::UNSAFE, { TYPE, 0 }, stream));
}

/* What a CUDAGraph tells it. */
void begin_capture()
{
	host()->begin_allocate_to_pool({ 0, 1 }, [](c10::Stream) { return true; });
}

void end_capture()
{
	host()->end_allocate_to_pool({ 0, 1 });
	host()->release_pool({ 0, 1 });
}

void empty_cache()
{
	host()->empty_cache();
}

long active_bytes()
{
	return host()->get_stats().active_bytes.current;
}

void *raw_allocate(size_t size)
{
	return c10::GetCPUAllocator()->raw_allocate(size);
}

void raw_deallocate(void *ptr)
{
	c10::GetCPUAllocator()->raw_deallocate(ptr);
}
}

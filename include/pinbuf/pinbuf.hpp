// SPDX-License-Identifier: MIT
// libpinbuf for C++17: a buffer class, allocators, and ways to plug other allocators in.
#ifndef PINBUF_PINBUF_HPP
#define PINBUF_PINBUF_HPP

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <exception>
#include <memory_resource>
#include <new>
#include <stdexcept>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

#include <pinbuf/pinbuf.h>

// A namespace cannot share the name of struct pinbuf.
namespace pinbufxx
{

/// A failed call: its errno as code(), and the text of pinbuf_last_error() as what().
class error : public std::system_error
{
      public:
	explicit error(int number)
	    : std::system_error(number, std::generic_category()), text_(pinbuf_last_error())
	{
	}

	const char *what() const noexcept override
	{
		return text_.what();
	}

      private:
	std::runtime_error text_; // a string whose copy cannot throw
};

/// What allocators throw: a std::bad_alloc that gives the cause and the remedy.
class bad_alloc : public std::bad_alloc
{
      public:
	bad_alloc() noexcept
	{
		std::snprintf(text_, sizeof(text_), "%s", pinbuf_last_error());
	}

	const char *what() const noexcept override
	{
		return text_;
	}

      private:
	char text_[512];
};

/// Turns the result of a C call into an exception: check(pinbuf_map_lock(buf.get())).
inline int check(int result)
{
	if (result < 0)
		throw error(-result);
	return result;
}

template <class T> T *check(T *result)
{
	if (!result)
		throw error(errno);
	return result;
}

/// Zeroed options with struct_size set: auto opts = sized<pinbuf_load_opts>().
template <class Struct> Struct sized() noexcept
{
	Struct fields{};

	fields.struct_size = sizeof(fields);
	return fields;
}

/// One reference to a struct pinbuf, or none. Copies share the bytes, as with std::shared_ptr.
class buffer
{
      public:
	buffer() noexcept = default;

	explicit buffer(std::size_t size, const pinbuf_opts *opts = nullptr)
	    : buf_(check(pinbuf_new(size, opts)))
	{
	}

	buffer(const buffer &other) noexcept : buf_(pinbuf_ref(other.buf_))
	{
	}

	buffer(buffer &&other) noexcept : buf_(other.release())
	{
	}

	buffer &operator=(buffer other) noexcept
	{
		swap(other);
		return *this;
	}

	~buffer()
	{
		pinbuf_unref(buf_);
	}

	/// Takes over the caller's reference; @buf may be null.
	static buffer adopt(pinbuf *buf) noexcept
	{
		buffer owner;

		owner.buf_ = buf;
		return owner;
	}

	static buffer copy_of(const void *data, std::size_t size, const pinbuf_opts *opts = nullptr)
	{
		return adopt(check(pinbuf_new_copy(data, size, opts)));
	}

	static buffer load(const std::string &path, uint64_t offset = 0,
			   std::size_t size = PINBUF_TO_END, const pinbuf_load_opts *opts = nullptr)
	{
		return adopt(check(pinbuf_load(path.c_str(), offset, size, opts)));
	}

	/// Part of the same bytes, which it keeps alive.
	buffer slice(std::size_t offset, std::size_t count = PINBUF_TO_END) const
	{
		if (count == PINBUF_TO_END)
			count = offset < size() ? size() - offset : 0;
		return adopt(check(pinbuf_slice(buf_, offset, count)));
	}

	/// A copy with bytes of its own.
	buffer clone(const pinbuf_opts *opts = nullptr) const
	{
		return buf_ ? copy_of(data(), size(), opts) : buffer();
	}

	/// Loads a lazy buffer, and so may throw.
	std::byte *data() const
	{
		return buf_ ? static_cast<std::byte *>(check(pinbuf_data(buf_))) : nullptr;
	}

	std::byte *begin() const
	{
		return data();
	}

	std::byte *end() const
	{
		return data() + size();
	}

	std::size_t size() const noexcept
	{
		return pinbuf_size(buf_);
	}

	bool empty() const noexcept
	{
		return !size();
	}

	pinbuf_guarantee guarantee() const noexcept
	{
		return pinbuf_guarantee_of(buf_);
	}

	bool read_only() const noexcept
	{
		return buf_ && pinbuf_is_read_only(buf_);
	}

	explicit operator bool() const noexcept
	{
		return buf_ != nullptr;
	}

	/// For C calls; the reference stays here.
	pinbuf *get() const noexcept
	{
		return buf_;
	}

	/// Hands the reference to the caller.
	[[nodiscard]] pinbuf *release() noexcept
	{
		return std::exchange(buf_, nullptr);
	}

	void reset() noexcept
	{
		pinbuf_unref(release());
	}

	void swap(buffer &other) noexcept
	{
		std::swap(buf_, other.buf_);
	}

	friend void swap(buffer &one, buffer &other) noexcept
	{
		one.swap(other);
	}

      private:
	pinbuf *buf_ = nullptr;
};

namespace detail
{

inline constexpr std::size_t least_alignment = 64;

// Asking for 0 lets the library give more than the least: a page, for whole pages.
constexpr std::size_t at_least(std::size_t alignment) noexcept
{
	return alignment <= least_alignment && !(alignment & (alignment - 1)) ? 0 : alignment;
}

inline void *allocated(void *block)
{
	if (!block)
		throw bad_alloc();
	return block;
}

inline void *allocate(pinbuf_heap *heap, std::size_t alignment, std::size_t size)
{
	return allocated(heap ? pinbuf_heap_alloc(heap, at_least(alignment), size) :
				pinbuf_aligned_alloc(at_least(alignment), size));
}

// Carries an exception from a callback past the C code that called it.
template <class Function> struct callback {
	Function &function;
	std::exception_ptr thrown = nullptr;

	template <class Argument> static int call(Argument argument, void *context) noexcept
	{
		auto *self = static_cast<callback *>(context);

		try {
			self->function(argument);
			return 0;
		} catch (...) {
			self->thrown = std::current_exception();
			return -ECANCELED;
		}
	}

	template <class Result> Result checked(Result result) const
	{
		if (thrown)
			std::rethrow_exception(thrown);
		return check(result);
	}
};

// Refuses a name that C would cut short.
inline const char *c_name(const std::string &name)
{
	if (name.find('\0') != std::string::npos)
		throw std::invalid_argument("the name holds a NUL; leave that out");
	return name.c_str();
}

struct no_base {
};

} // namespace detail

/// Gives a buffer to the keeper under a name; see pinbuf_publish().
inline void publish(const std::string &name, const buffer &buf,
		    const pinbuf_keep_opts *opts = nullptr)
{
	check(pinbuf_publish(detail::c_name(name), buf.get(), opts));
}

/// Maps the keeper's buffer of that name; see pinbuf_attach().
inline buffer attach(const std::string &name, const pinbuf_keep_opts *opts = nullptr)
{
	return buffer::adopt(check(pinbuf_attach(detail::c_name(name), opts)));
}

/// If the keeper lacks it, one of all who ask calls @fill with a buffer of @size zeroed bytes.
/// If that throws, nothing is published, and the exception comes out here.
template <class Fill>
buffer attach(const std::string &name, std::size_t size, Fill &&fill,
	      const pinbuf_keep_opts *opts = nullptr)
{
	auto fill_buffer = [&](pinbuf *buf) { fill(buffer::adopt(pinbuf_ref(buf))); };
	detail::callback<decltype(fill_buffer)> filler{ fill_buffer };
	auto ours = opts ? *opts : sized<pinbuf_keep_opts>();

	ours.size = size;
	ours.fill = filler.template call<pinbuf *>;
	ours.context = &filler;
	return buffer::adopt(filler.checked(pinbuf_attach(detail::c_name(name), &ours)));
}

/// Has the keeper forget a name. Those who have attached its buffer keep that.
inline void withdraw(const std::string &name, const pinbuf_keep_opts *opts = nullptr)
{
	check(pinbuf_withdraw(detail::c_name(name), opts));
}

/// The keeper's names, in order.
inline std::vector<pinbuf_kept> kept(const pinbuf_keep_opts *opts = nullptr)
{
	std::vector<pinbuf_kept> all;
	auto append = [&](const pinbuf_kept *one) { all.push_back(*one); };
	detail::callback<decltype(append)> visitor{ append };

	visitor.checked(pinbuf_list_kept(visitor.call<const pinbuf_kept *>, &visitor, opts));
	return all;
}

/// For standard containers. Without a heap it allocates as pinbuf_malloc() does.
template <class T> class allocator
{
      public:
	using value_type = T;
	using propagate_on_container_move_assignment = std::true_type;
	using propagate_on_container_swap = std::true_type;

	allocator() noexcept = default;

	explicit allocator(pinbuf_heap *from) noexcept : heap_(from)
	{
	}

	template <class U> allocator(const allocator<U> &other) noexcept : heap_(other.heap())
	{
	}

	[[nodiscard]] T *allocate(std::size_t count)
	{
		if (count > SIZE_MAX / sizeof(T))
			throw std::bad_array_new_length();
		return static_cast<T *>(detail::allocate(heap_, alignof(T), count * sizeof(T)));
	}

	void deallocate(T *block, std::size_t) noexcept
	{
		pinbuf_free(const_cast<std::remove_cv_t<T> *>(block));
	}

	pinbuf_heap *heap() const noexcept
	{
		return heap_;
	}

	template <class U> bool operator==(const allocator<U> &other) const noexcept
	{
		return heap_ == other.heap();
	}

	template <class U> bool operator!=(const allocator<U> &other) const noexcept
	{
		return heap_ != other.heap();
	}

      private:
	pinbuf_heap *heap_ = nullptr;
};

/// For std::pmr containers. Without a heap it allocates as pinbuf_malloc() does.
class memory_resource : public std::pmr::memory_resource
{
      public:
	memory_resource() noexcept = default;

	explicit memory_resource(pinbuf_heap *from) noexcept : heap_(from)
	{
	}

      private:
	void *do_allocate(std::size_t size, std::size_t alignment) override
	{
		return detail::allocate(heap_, alignment, size);
	}

	void do_deallocate(void *block, std::size_t, std::size_t) override
	{
		pinbuf_free(block);
	}

	// Objects of one class start with the same pointer to its virtual functions. That needs no RTTI.
	bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override
	{
		const void *ours = this, *theirs = &other;

		return !std::memcmp(ours, theirs, sizeof(void *)) &&
		       static_cast<const memory_resource &>(other).heap_ == heap_;
	}

	pinbuf_heap *heap_ = nullptr;
};

/// A heap in the shape of TensorFlow's allocators. With their interface as @Base, it implements it.
/// It passes plugged-in allocators by, so one of those may draw on it.
template <class Base = detail::no_base> class raw_allocator : public Base
{
      public:
	raw_allocator() = default;

	explicit raw_allocator(pinbuf_heap *from) : heap_(from)
	{
	}

	std::string Name()
	{
		return "pinbuf";
	}

	/// Null on failure; see pinbuf_last_error().
	void *AllocateRaw(std::size_t alignment, std::size_t size)
	{
		return pinbuf_heap_alloc(heap_ ? heap_ : pinbuf_default_heap(PINBUF_MEMORY_PRIVATE),
					 detail::at_least(alignment), size);
	}

	void DeallocateRaw(void *block)
	{
		pinbuf_free(block);
	}

      private:
	pinbuf_heap *heap_ = nullptr;
};

/// Any object with AllocateRaw(alignment, size) and DeallocateRaw(ptr), as a plug-in allocator.
/// It must outlive its blocks. An exception from AllocateRaw() counts as no memory.
template <class Raw> pinbuf_allocator adapt(Raw &raw) noexcept
{
	auto plug = sized<pinbuf_allocator>();

	plug.context = const_cast<std::remove_cv_t<Raw> *>(&raw);
	plug.context_malloc_fn = [](void *context, std::size_t size) noexcept -> void * {
		try {
			return static_cast<Raw *>(context)->AllocateRaw(detail::least_alignment,
									size);
		} catch (...) {
			return nullptr;
		}
	};
	plug.context_free_fn = [](void *context, void *block) noexcept {
		static_cast<Raw *>(context)->DeallocateRaw(block);
	};
	return plug;
}

/// Plugs an allocator in for the whole process, and puts the previous one back when it goes.
class scoped_allocator
{
      public:
	[[nodiscard]] scoped_allocator(pinbuf_role role, const pinbuf_allocator &plug) : role_(role)
	{
		check(pinbuf_get_allocator(role, &previous_));
		check(pinbuf_set_allocator(role, &plug));
	}

	scoped_allocator(const scoped_allocator &) = delete;
	scoped_allocator &operator=(const scoped_allocator &) = delete;

	~scoped_allocator()
	{
		pinbuf_set_allocator(role_, &previous_);
	}

      private:
	pinbuf_role role_;
	pinbuf_allocator previous_ = sized<pinbuf_allocator>();
};

} // namespace pinbufxx

#endif

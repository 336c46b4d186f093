# SPDX-License-Identifier: MIT
# libpinbuf-preload. It holds the whole library and exports its calls, so that a program that also
# uses libpinbuf has one heap and one registry.

PRELOAD_OBJS := $(call objects,$(sort $(wildcard tools/preload/*.c)))
PRELOAD_SO := $(O)/libpinbuf-preload.so

# The library's calls to these go to bypass.c and fork.c.
PRELOAD_WRAPS := malloc calloc realloc reallocarray aligned_alloc posix_memalign strdup qsort \
	vasprintf __vasprintf_chk pthread_create pthread_setspecific pthread_atfork \
	mmap64 munmap mprotect madvise pb_dlopen

# A program may have a malloc() of its own, and the library must then use that as libc does.
PRELOAD_PREEMPTIBLE := malloc calloc realloc aligned_alloc posix_memalign free

all: $(PRELOAD_SO)

# Without builtins, or the compiler might turn malloc() and memset() into a call of calloc().
$(PRELOAD_OBJS): LOCAL_CFLAGS += -fPIC -fvisibility=hidden -fno-builtin

$(PRELOAD_SO).$(VERSION): LOCAL_LDLIBS += $(PRELOAD_WRAPS:%=-Wl,--wrap=%) \
	$(PRELOAD_PREEMPTIBLE:%=-Wl,--export-dynamic-symbol=%) -Wl,-z,now -ldl
$(PRELOAD_SO).$(VERSION): $(PRELOAD_OBJS) $(LIB_OBJS)
	$(link_shared)

# glibc declares that munlock() reads nothing, so gcc takes the bytes that it names for undefined.
$(O)/obj/tools/preload/pages.o: LOCAL_CFLAGS += -Wno-maybe-uninitialized -Wno-unknown-warning-option

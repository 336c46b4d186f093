/* SPDX-License-Identifier: MIT */
/*
 * libpinbuf: pinned memory for programs that move big buffers.
 *
 * Most programs need only these calls, which Documentation/guide.md introduces:
 *
 *	pinbuf_new, pinbuf_ref, pinbuf_unref    make, share and drop a buffer
 *	pinbuf_data, pinbuf_size                its bytes
 *	pinbuf_guarantee_of                     whether they are pinned
 *	pinbuf_slice                            a buffer of part of another
 *	pinbuf_malloc, pinbuf_free              plain pointers
 *	pinbuf_lookup                           the block around an address
 *	pinbuf_copyv                            a scattered copy
 *	pinbuf_load, pinbuf_load_pieces         read a file, or a model's tensors
 *	pinbuf_save                             write buffers to a file
 *	pinbuf_last_error                       why a call failed
 *
 * A block is one allocation. A heap cuts its blocks from regions, which are ranges of memory from
 * the kernel. A buffer is a run of bytes, such as a block, with a count of its users.
 *
 * A forked child shares the bytes of pinbuf_new() and pinbuf_load() with its parent. It gets a
 * copy of those of pinbuf_malloc().
 *
 * There is no init call, and every call is thread-safe. A call that returns a pointer fails with
 * NULL and errno; one that returns int fails with -errno. pinbuf_last_error() then says why.
 *
 * Option and result structs start with struct_size, so that they can grow. Set it to their sizeof,
 * and leave zero what you do not need. A struct_size of 0 is refused with EINVAL.
 *
 * In an option struct, 0 always means the default, and so it does for a limit. As the argument of
 * a call or in the environment, a limit of 0 is no bytes. In all three, PINBUF_UNLIMITED lifts a
 * limit on bytes, though no region can exceed 512 GiB.
 */
#ifndef PINBUF_PINBUF_H
#define PINBUF_PINBUF_H

#include <pinbuf/allocator.h>
#include <pinbuf/base.h>
#include <pinbuf/buffer.h>
#include <pinbuf/copy.h>
#include <pinbuf/dma.h>
#include <pinbuf/fence.h>
#include <pinbuf/file.h>
#include <pinbuf/gpu.h>
#include <pinbuf/heap.h>
#include <pinbuf/hook.h>
#include <pinbuf/keeper.h>
#include <pinbuf/malloc.h>
#include <pinbuf/map.h>
#include <pinbuf/place.h>
#include <pinbuf/plan.h>
#include <pinbuf/queue.h>
#include <pinbuf/region.h>
#include <pinbuf/registry.h>
#include <pinbuf/save.h>
#include <pinbuf/scratch.h>
#include <pinbuf/settings.h>
#include <pinbuf/share.h>
#include <pinbuf/slots.h>
#include <pinbuf/stats.h>
#include <pinbuf/stream.h>
#include <pinbuf/threads.h>

#endif

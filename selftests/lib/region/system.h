/* SPDX-License-Identifier: GPL-2.0 */
/* What the tests of regions share: the library's helpers, and the module's for changing a guest. */
#ifndef SELFTESTS_REGION_SYSTEM_H
#define SELFTESTS_REGION_SYSTEM_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "kmod/system.h"
#undef PAGE
#undef HUGE_PAGE
#include "common/library.h"

/* Older C libraries lack these. */
#ifndef SYS_io_uring_setup
#define SYS_io_uring_setup 425
#define SYS_io_uring_enter 426
#define SYS_io_uring_register 427
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif

static const enum pinbuf_memory memories[] = { PINBUF_MEMORY_SHARED, PINBUF_MEMORY_PRIVATE };

static inline struct pinbuf *new_region(size_t size, enum pinbuf_memory memory)
{
	return pinbuf_new_region(size, OPTS(pinbuf_region_opts, .memory = memory));
}

static inline struct pinbuf_room room_left(void)
{
	struct pinbuf_room room = { .struct_size = sizeof(room) };

	CHECK(!pinbuf_get_room(&room));
	return room;
}

#define ANY_ARGUMENT (-1)
#define KILLED 0

/* From now on the system call fails with @code, or is KILLED, if its third argument is @argument. */
static inline void refuse_call(long number, int argument, int code)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, argument, 0, argument != ANY_ARGUMENT),
		BPF_STMT(BPF_RET | BPF_K,
			 code ? SECCOMP_RET_ERRNO | code : SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ ARRAY_SIZE(steps), steps }));
}

#endif

// SPDX-License-Identifier: GPL-2.0
/* Commits the fault that it is loaded with, to show that tools/vm/run notices. For guests only. */
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/slab.h>

static char *fault = "";
module_param(fault, charp, 0);
MODULE_PARM_DESC(fault, "warning, deprecation, oops, hang, hold, leak or use-after-free");

/* Accessed with READ_ONCE() and WRITE_ONCE(), so that the compiler cannot see the faults. */
static int *pointer;

static int __init faulty_init(void)
{
	int i;

	if (!strcmp(fault, "warning")) {
		WARN(1, "planted warning\n");
	} else if (!strcmp(fault, "deprecation")) {
		pr_info("%ps uses a deprecated interface\n", faulty_init);
	} else if (!strcmp(fault, "oops")) {
		WRITE_ONCE(*READ_ONCE(pointer), 1);
	} else if (!strcmp(fault, "hang")) {
		set_current_state(TASK_UNINTERRUPTIBLE);
		schedule();
	} else if (!strcmp(fault, "hold")) {
		return PTR_ERR_OR_ZERO(filp_open("/dev/pinbuf", O_RDWR, 0));
	} else if (!strcmp(fault, "leak")) {
		/* Many, as a stale copy of a pointer on some stack can hide any one of them. */
		for (i = 0; i < 16; i++)
			WRITE_ONCE(pointer, kzalloc(128, GFP_KERNEL));
	} else if (!strcmp(fault, "use-after-free")) {
		WRITE_ONCE(pointer, kzalloc(128, GFP_KERNEL));
		kfree(pointer);
		return READ_ONCE(*READ_ONCE(pointer)) == 1 ? -EIO : 0;
	} else {
		return -EINVAL;
	}
	return 0;
}
module_init(faulty_init);

MODULE_DESCRIPTION("Planted faults for pinbuf's guest runner");
MODULE_LICENSE("GPL");

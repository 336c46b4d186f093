// SPDX-License-Identifier: GPL-2.0
/* /dev/pinbuf, and the module's start and end. An open device has no state. */
#include <linux/file.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "internal.h"

#define CREATE_FLAGS                                                              \
	(PINBUF_CREATE_CONTIGUOUS | PINBUF_CREATE_BELOW_4G | PINBUF_CREATE_HUGE | \
	 PINBUF_NODE_FLAGS | PINBUF_CREATE_EMPTY)

static struct file *device_create_region(struct file *device, union pinbuf_args *args)
{
	args->create.refusal = (struct pinbuf_ioc_refusal){};
	if (!(device->f_mode & FMODE_WRITE))
		return ERR_PTR(-EBADF);
	return pinbuf_create(&args->create);
}

static struct file *device_pin(struct file *device, union pinbuf_args *args)
{
	args->pin.refusal = (struct pinbuf_ioc_refusal){};
	if (!(device->f_mode & FMODE_WRITE))
		return ERR_PTR(-EBADF);
	return pinbuf_pin(&args->pin);
}

static int device_info(struct file *device, union pinbuf_args *args)
{
	pinbuf_stats_read(&args->device_info);
	return args->device_info.cgroup ? pinbuf_cache_read(&args->device_info) : 0;
}

static const struct pinbuf_request device_requests[] = {
	{
		.cmd = PINBUF_IOC_CREATE,
		.size = sizeof(struct pinbuf_ioc_create),
		.flags = CREATE_FLAGS,
		.replies = true,
		.open = device_create_region,
	},
	{
		.cmd = PINBUF_IOC_PIN,
		.size = sizeof(struct pinbuf_ioc_pin),
		.flags = PINBUF_PIN_READ_ONLY,
		.replies = true,
		.open = device_pin,
	},
	{
		.cmd = PINBUF_IOC_FIND,
		.size = sizeof(struct pinbuf_ioc_find),
		.replies = true,
		.open = pinbuf_find,
	},
	{
		.cmd = PINBUF_IOC_DEVICE_INFO,
		.size = sizeof(struct pinbuf_ioc_device_info),
		.old_size = offsetof(struct pinbuf_ioc_device_info, cache_bytes),
		.replies = true,
		.query = device_info,
	},
	{},
};

static long device_ioctl(struct file *device, unsigned int cmd, unsigned long arg)
{
	return pinbuf_dispatch(device_requests, device, cmd, (void __user *)arg);
}

/* A mapping of the device turns into a mapping of a new region, as one of /dev/zero does. */
static int device_mmap(struct file *device, struct vm_area_struct *vma)
{
	struct pinbuf_ioc_create create = { .size = vma->vm_end - vma->vm_start };
	struct file *file;
	int err;

	if (!(device->f_mode & FMODE_WRITE))
		return -EACCES;
	if (vma->vm_pgoff || !(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;

	file = pinbuf_create(&create);
	if (IS_ERR(file))
		return PTR_ERR(file);

	err = pinbuf_map_region(file->private_data, vma);
	if (!err)
		vma_set_file(vma, file);
	fput(file);
	return err;
}

static const struct file_operations device_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = device_mmap,
	.get_unmapped_area = pinbuf_get_unmapped_area,
};

static struct miscdevice pinbuf_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "pinbuf",
	.fops = &device_fops,
	.groups = pinbuf_stats_groups,
	.mode = 0660,
};

static int __init pinbuf_init(void)
{
	pinbuf_quota_init();
	return misc_register(&pinbuf_device);
}
module_init(pinbuf_init);

static void __exit pinbuf_exit(void)
{
	misc_deregister(&pinbuf_device);
	pinbuf_reaper_exit();
	pinbuf_map_exit();
}
module_exit(pinbuf_exit);

MODULE_DESCRIPTION("Pinned memory for programs that move big buffers");
MODULE_LICENSE("GPL");
MODULE_VERSION(PINBUF_VERSION);

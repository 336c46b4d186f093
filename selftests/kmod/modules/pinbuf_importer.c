// SPDX-License-Identifier: GPL-2.0
/* A dma-buf importer that plays the device with the CPU, for tests. One thread a file. */
#include <linux/dma-buf.h>
#include <linux/dma-direct.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uio.h>

#include "../../../kmod/compat.h"
#include "importer.h"

struct import {
	struct dma_buf_attachment *attachment;
	struct sg_table *table;
};

static struct miscdevice importer;

static int attach(struct import *import, int fd)
{
	struct dma_buf_attachment *attachment;
	struct dma_buf *dmabuf = dma_buf_get(fd);
	struct sg_table *table;
	int err;

	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);
	attachment = dma_buf_attach(dmabuf, importer.this_device);
	if (IS_ERR(attachment)) {
		err = PTR_ERR(attachment);
		goto put;
	}
	table = dma_buf_map_attachment_unlocked(attachment, DMA_BIDIRECTIONAL);
	if (IS_ERR(table)) {
		err = PTR_ERR(table);
		goto detach;
	}
	*import = (struct import){ attachment, table };
	return 0;

detach:
	dma_buf_detach(dmabuf, attachment);
put:
	dma_buf_put(dmabuf);
	return err;
}

static int increment(struct dma_buf *dmabuf)
{
	struct iosys_map map;
	size_t i;
	int err;

	err = dma_buf_vmap_unlocked(dmabuf, &map);
	if (err)
		return err;
	err = dma_buf_begin_cpu_access(dmabuf, DMA_BIDIRECTIONAL);
	if (!err) {
		for (i = 0; i < dmabuf->size; i++)
			((u8 *)map.vaddr)[i]++;
		err = dma_buf_end_cpu_access(dmabuf, DMA_BIDIRECTIONAL);
	}
	dma_buf_vunmap_unlocked(dmabuf, &map);
	return err;
}

static long importer_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct import *import = file->private_data;

	if (cmd == IMPORTER_ATTACH && !import->table)
		return attach(import, arg);
	if (cmd == IMPORTER_INCREMENT && import->table)
		return increment(import->attachment->dmabuf);
	return -EINVAL;
}

/* Moves bytes at one segment's bus address; our device has no IOMMU in front of it. */
static ssize_t transfer(struct kiocb *iocb, struct iov_iter *iter)
{
	const struct import *import = iocb->ki_filp->private_data;
	loff_t offset = iocb->ki_pos;
	struct scatterlist *segment;
	int i;

	if (!import->table)
		return -EINVAL;
	for_each_sgtable_dma_sg(import->table, segment, i) {
		if (sg_dma_len(segment) > dma_get_max_seg_size(importer.this_device))
			return -EMSGSIZE;
		if (offset < sg_dma_len(segment)) {
			dma_addr_t bus = sg_dma_address(segment) + offset;
			void *bytes = phys_to_virt(dma_to_phys(importer.this_device, bus));
			size_t size = sg_dma_len(segment) - offset;

			size = iov_iter_rw(iter) == READ ? _copy_to_iter(bytes, size, iter) :
							   _copy_from_iter(bytes, size, iter);
			iocb->ki_pos += size;
			return size;
		}
		offset -= sg_dma_len(segment);
	}
	return 0;
}

static int importer_open(struct inode *inode, struct file *file)
{
	file->private_data = kzalloc(sizeof(struct import), GFP_KERNEL);
	return file->private_data ? 0 : -ENOMEM;
}

static int importer_release(struct inode *inode, struct file *file)
{
	struct import *import = file->private_data;

	if (import->table) {
		struct dma_buf *dmabuf = import->attachment->dmabuf;

		dma_buf_unmap_attachment_unlocked(import->attachment, import->table,
						  DMA_BIDIRECTIONAL);
		dma_buf_detach(dmabuf, import->attachment);
		dma_buf_put(dmabuf);
	}
	kfree(import);
	return 0;
}

static const struct file_operations importer_fops = {
	.owner = THIS_MODULE,
	.open = importer_open,
	.release = importer_release,
	.unlocked_ioctl = importer_ioctl,
	.read_iter = transfer,
	.write_iter = transfer,
};

static struct miscdevice importer = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "pinbuf_importer",
	.fops = &importer_fops,
};

static int __init importer_init(void)
{
	int err = misc_register(&importer);

	if (err)
		return err;
	err = dma_coerce_mask_and_coherent(importer.this_device, DMA_BIT_MASK(64));
	if (err)
		misc_deregister(&importer);
	return err;
}
module_init(importer_init);

static void __exit importer_exit(void)
{
	misc_deregister(&importer);
}
module_exit(importer_exit);

MODULE_DESCRIPTION("A dma-buf importer for pinbuf's tests");
MODULE_LICENSE("GPL");
PINBUF_IMPORT_DMA_BUF();

// SPDX-License-Identifier: GPL-2.0
/*
 * A pseudo filesystem that gives each region an inode, and a name in /proc.
 *
 * It is mounted only while there are regions. That way it can hold the module, which it must: an
 * O_PATH descriptor keeps a dentry, and so a way into this code, after the region has gone.
 */
#include <linux/cred.h>
#include <linux/ctype.h>
#include <linux/file.h>
#include <linux/memcontrol.h>
#include <linux/mount.h>
#include <linux/pseudo_fs.h>
#include <linux/slab.h>

#include "internal.h"

/* Guarded by simple_pin_fs(); each region has one count. */
static struct vfsmount *pinbuf_mount;
static int pinbuf_mount_count;

void pinbuf_escape_name(char escaped[3 * PINBUF_NAME_SIZE], const char *name)
{
	for (; *name; name++) {
		if ((isascii(*name) && isalnum(*name)) || strchr("._:/+-", *name)) {
			*escaped++ = *name;
		} else {
			*escaped++ = '%';
			escaped = hex_byte_pack_upper(escaped, *name);
		}
	}
	*escaped = '\0';
}

static char *pinbuf_dname(struct dentry *dentry, char *buffer, int size)
{
	const struct pinbuf_region *region = d_inode(dentry)->i_private;
	char name[3 * PINBUF_NAME_SIZE];
	int length;

	pinbuf_escape_name(name, region->name);
	length =
		snprintf(buffer, size,
			 PINBUF_PROC_PREFIX "%s,id=%llu,size=%llu,huge=%llu,node=%d,uid=%u,name=%s",
			 region->kind->name, region->id, pinbuf_bytes(region->nr_pages),
			 pinbuf_bytes(region->nr_huge), region->node,
			 from_kuid_munged(current_user_ns(), region->uid), name);
	if (length >= size)
		return ERR_PTR(-ENAMETOOLONG);
	/* Callers of d_path() expect the text to end where the buffer does. */
	return memmove(buffer + size - length - 1, buffer, length + 1);
}

static void pinbuf_evict_inode(struct inode *inode)
{
	truncate_inode_pages_final(&inode->i_data);
	clear_inode(inode);
	kfree(inode->i_private);
}

static const struct dentry_operations pinbuf_dentry_ops = {
	.d_dname = pinbuf_dname,
};

static const struct super_operations pinbuf_super_ops = {
	.statfs = simple_statfs,
	.evict_inode = pinbuf_evict_inode,
};

static int pinbuf_init_fs_context(struct fs_context *fc)
{
	struct pseudo_fs_context *context = init_pseudo(fc, PINBUF_FS_MAGIC);

	if (!context)
		return -ENOMEM;
	context->ops = &pinbuf_super_ops;
	context->dops = &pinbuf_dentry_ops;
	return 0;
}

static struct file_system_type pinbuf_fs = {
	.owner = THIS_MODULE,
	.name = "pinbuf",
	.init_fs_context = pinbuf_init_fs_context,
	.kill_sb = kill_anon_super,
};

/*
 * On success the inode owns the region's struct. An anonymous inode suits us as it comes: it
 * cannot be opened through /proc or truncated, and dirtying its folios does nothing.
 */
int pinbuf_inode_attach(struct pinbuf_region *region)
{
	struct inode *inode;
	int err;

	err = simple_pin_fs(&pinbuf_fs, &pinbuf_mount, &pinbuf_mount_count);
	if (err)
		return err;

	inode = alloc_anon_inode(pinbuf_mount->mnt_sb);
	if (IS_ERR(inode)) {
		simple_release_fs(&pinbuf_mount, &pinbuf_mount_count);
		return PTR_ERR(inode);
	}
	/* Some kernels would make it a regular file, which could be truncated. */
	inode->i_mode = 0600;
	inode->i_flags |= S_NOATIME | S_NOCMTIME;
	inode->i_private = region;
	region->inode = inode;
	return 0;
}

void pinbuf_inode_put(struct pinbuf_region *region)
{
	mem_cgroup_put(region->memcg);
	iput(region->inode);
	simple_release_fs(&pinbuf_mount, &pinbuf_mount_count);
}

/* The file is a new user of the region, of which the caller must be one already. */
struct file *pinbuf_inode_open(struct pinbuf_region *region, int flags)
{
	struct file *file;

	file = alloc_file_pseudo(region->inode, pinbuf_mount, "pinbuf", flags | O_LARGEFILE,
				 &pinbuf_region_fops);
	if (IS_ERR(file))
		return file;

	ihold(region->inode);
	kref_get(&region->users);
	file->private_data = region;
	return file;
}

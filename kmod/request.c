// SPDX-License-Identifier: GPL-2.0
/* What all ioctls have in common: the struct comes in, goes out, and a descriptor is installed. */
#include <linux/file.h>
#include <linux/uaccess.h>

#include "internal.h"

static int read_args(const struct pinbuf_request *request, union pinbuf_args *args,
		     void __user *user)
{
	u32 size;
	int err;

	if (get_user(size, (u32 __user *)user))
		return -EFAULT;
	if (size < (request->old_size ?: request->size))
		return -EINVAL;
	if (size > PAGE_SIZE)
		return -E2BIG;

	err = copy_struct_from_user(args, request->size, user, size);
	if (err)
		return err;
	/* The caller may have changed it between the two reads. */
	args->head.struct_size = size;
	return args->head.flags & ~request->flags ? -EINVAL : 0;
}

/* Also after a failure, for the sake of the refusal. */
static int write_args(const struct pinbuf_request *request, const union pinbuf_args *args,
		      void __user *user)
{
	u32 size = min(request->size, args->head.struct_size);

	return request->replies && copy_to_user(user, args, size) ? -EFAULT : 0;
}

static int run_open(const struct pinbuf_request *request, struct file *file,
		    union pinbuf_args *args, void __user *user)
{
	struct file *opened;
	int fd, err;

	fd = get_unused_fd_flags(O_CLOEXEC);
	if (fd < 0)
		return fd;

	opened = request->open(file, args);
	err = write_args(request, args, user);
	if (IS_ERR(opened)) {
		err = PTR_ERR(opened);
		goto put_fd;
	}
	if (err)
		goto put_file;

	fd_install(fd, opened);
	return fd;

put_file:
	fput(opened);
put_fd:
	put_unused_fd(fd);
	return err;
}

long pinbuf_dispatch(const struct pinbuf_request *table, struct file *file, unsigned int cmd,
		     void __user *user)
{
	const struct pinbuf_request *request = table;
	union pinbuf_args args;
	int err, fault;

	while (request->cmd && request->cmd != cmd)
		request++;
	if (!request->cmd)
		return -ENOTTY;

	err = read_args(request, &args, user);
	if (err)
		return err;
	if (request->open)
		return run_open(request, file, &args, user);
	err = request->query(file, &args);
	fault = write_args(request, &args, user);
	return err ?: fault;
}

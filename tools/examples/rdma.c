// SPDX-License-Identifier: MIT
/*
 * RDMA writes between heap blocks. A hook registers each region once and keeps its keys as the
 * cookie, so a new block costs no registration. One queue pair, connected to itself, is both ends.
 *
 *	rdma DEVICE GID-INDEX [FILE]
 *
 * FILE is sent straight from the page cache: the same hook registers its pinned map.
 * DEVICE speaks RoCE, as Soft-RoCE does. RDMA counts what it registers against "ulimit -l".
 */
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/pinbuf.h>

#define PORT 1
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

static int attach(void *domain, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	unsigned int access = region->flags & PINBUF_REGION_READ_ONLY ? 0 : ACCESS;
	struct ibv_mr *mr = ibv_reg_mr(domain, region->base, region->size, access);

	if (!mr)
		return -errno;
	printf("registered %zu bytes\n", region->size);
	*cookie = (uintptr_t)mr;
	return 0;
}

static void detach(void *domain, const struct pinbuf_region_info *region, uint64_t cookie)
{
	ibv_dereg_mr((struct ibv_mr *)(uintptr_t)cookie);
}

static const struct ibv_mr *keys_of(const struct pinbuf_hook *hook, const void *ptr)
{
	uint64_t cookie;

	if (pinbuf_hook_cookie(hook, ptr, &cookie, NULL))
		errx(1, "%s", pinbuf_last_error());
	return (const struct ibv_mr *)(uintptr_t)cookie;
}

static void check(int code, const char *action)
{
	if (code)
		errx(1, "cannot %s: %s", action, strerror(code));
}

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (int i = 0; devices && devices[i] && !context; i++)
		if (!strcmp(ibv_get_device_name(devices[i]), name))
			context = ibv_open_device(devices[i]);
	if (!context)
		errx(1, "cannot open the RDMA device; see \"rdma link\" for their names");
	ibv_free_device_list(devices);
	return context;
}

static void connect_to_itself(struct ibv_qp *pair, int gid_index)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.qp_access_flags = ACCESS,
		.port_num = PORT,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = pair->qp_num,
		.ah_attr = { .grh = { .sgid_index = gid_index, .hop_limit = 1 },
			     .is_global = 1,
			     .port_num = PORT },
		.timeout = 20, /* 4 s */
		.retry_cnt = 7,
	};

	if (ibv_query_gid(pair->context, PORT, gid_index, &attr.ah_attr.grh.dgid))
		errx(1, "the port has no GID %d", gid_index);
	check(ibv_modify_qp(pair, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
	      "start the queue pair");
	attr.qp_state = IBV_QPS_RTR;
	check(ibv_modify_qp(pair, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER),
	      "get ready to receive");
	attr.qp_state = IBV_QPS_RTS;
	check(ibv_modify_qp(pair, &attr,
			    IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				    IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC),
	      "get ready to send");
}

static void rdma_write(struct ibv_qp *pair, const struct pinbuf_hook *hook, void *dst,
		       const void *src, uint32_t size)
{
	struct ibv_sge from = { (uintptr_t)src, size, keys_of(hook, src)->lkey };
	struct ibv_send_wr *refused, request = {
		.sg_list = &from,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)dst, keys_of(hook, dst)->rkey },
	};
	struct ibv_wc result;
	int ready = 0;

	check(ibv_post_send(pair, &request, &refused), "post the write");
	while (!ready)
		ready = ibv_poll_cq(pair->send_cq, 1, &result);
	if (ready < 0 || result.status != IBV_WC_SUCCESS)
		errx(1, "the write failed: %s",
		     ready < 0 ? "no completion" : ibv_wc_status_str(result.status));
}

static void write_and_check(struct ibv_qp *pair, const struct pinbuf_hook *hook,
			    struct pinbuf_heap *heap, const void *src, uint32_t size)
{
	unsigned char *dst = src ? pinbuf_heap_alloc(heap, 0, size) : NULL;

	if (!dst)
		errx(1, "%s", pinbuf_last_error());
	memset(dst, 0xff, size);
	rdma_write(pair, hook, dst, src, size);
	if (memcmp(dst, src, size))
		errx(1, "the bytes arrived wrong");
	printf("wrote %u bytes\n", size);
	pinbuf_free(dst);
}

static void write_file(struct ibv_qp *pair, const struct pinbuf_hook *hook,
		       struct pinbuf_heap *heap, const char *path)
{
	struct pinbuf_load_opts opts = { .struct_size = sizeof(opts),
					 .mode = PINBUF_FILE_MAP,
					 .flags = PINBUF_FILE_PIN,
					 .heap = heap };
	struct pinbuf *file = pinbuf_load(path, 0, PINBUF_TO_END, &opts);

	if (!file)
		errx(1, "%s", pinbuf_last_error());
	if (pinbuf_size(file) > 1 << 30)
		errx(1, "one write takes 1 GiB at most; name a smaller file");
	write_and_check(pair, hook, heap, pinbuf_data(file), (uint32_t)pinbuf_size(file));
	pinbuf_unref(file);
}

static void write_blocks(struct ibv_qp *pair, enum pinbuf_memory memory, const char *path)
{
	struct pinbuf_heap *heap = pinbuf_default_heap(memory);
	struct pinbuf_hook_ops ops = {
		.struct_size = sizeof(ops),
		.attach = attach,
		.detach = detach,
		.context = pair->pd,
		.flags = PINBUF_HOOK_PINS,
	};
	struct pinbuf_hook *hook = pinbuf_hook_add(heap, &ops);

	if (!hook)
		errx(1, "%s", pinbuf_last_error());
	for (uint32_t size = 200; size <= 200000; size *= 10) {
		unsigned char *src = pinbuf_heap_alloc(heap, 0, size);

		for (uint32_t at = 0; src && at < size; at++)
			src[at] = at % 251;
		write_and_check(pair, hook, heap, src, size);
		pinbuf_free(src);
	}
	if (path)
		write_file(pair, hook, heap, path);
	pinbuf_hook_remove(hook);
}

int main(int argc, char **argv)
{
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 1, .max_send_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_context *context;
	struct ibv_pd *domain;
	struct ibv_qp *pair;
	char *end = NULL;
	long gid_index = argc == 3 || argc == 4 ? strtol(argv[2], &end, 10) : -1;

	if (gid_index < 0 || gid_index > UINT8_MAX || end == argv[2] || *end)
		errx(2, "usage: rdma DEVICE GID-INDEX [FILE], such as rxe0 1");
	context = open_device(argv[1]);
	domain = ibv_alloc_pd(context);
	attr.send_cq = domain ? ibv_create_cq(context, 1, NULL, NULL, 0) : NULL;
	attr.recv_cq = attr.send_cq;
	pair = attr.send_cq ? ibv_create_qp(domain, &attr) : NULL;
	if (!pair)
		err(1, "cannot make a queue pair");
	connect_to_itself(pair, (int)gid_index);

	write_blocks(pair, PINBUF_MEMORY_PRIVATE, NULL);
	write_blocks(pair, PINBUF_MEMORY_SHARED, argv[3]);

	check(ibv_destroy_qp(pair), "free the queue pair");
	check(ibv_destroy_cq(attr.send_cq), "free the completion queue");
	/* This fails while a region is still registered. */
	check(ibv_dealloc_pd(domain), "free the protection domain");
	return ibv_close_device(context) ? 1 : 0;
}

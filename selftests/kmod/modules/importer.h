/* SPDX-License-Identifier: GPL-2.0 */
/* The interface of /dev/pinbuf_importer. An open file holds at most one dma-buf, until closed. */
#ifndef PINBUF_IMPORTER_H
#define PINBUF_IMPORTER_H

#include <linux/ioctl.h>

/*
 * Attach to a dma-buf and map it for DMA; the argument is its descriptor. pread() and pwrite()
 * then reach the bytes through the scatter list.
 */
#define IMPORTER_ATTACH _IO(0xBD, 0xF0)

/* Add 1 to each byte, through dma_buf_vmap(). */
#define IMPORTER_INCREMENT _IO(0xBD, 0xF1)

#endif

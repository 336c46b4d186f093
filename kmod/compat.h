/* SPDX-License-Identifier: GPL-2.0 */
/* Every test of the kernel's version. The rest of the module is written for the newest. */
#ifndef PINBUF_COMPAT_H
#define PINBUF_COMPAT_H

#include <linux/mm.h>
#include <linux/module.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0)
#error "pinbuf needs Linux 6.1 or later"
#endif

/* Without it, the core takes each split of a huge folio for done, and MADV_COLD would spin. */
#ifndef CONFIG_TRANSPARENT_HUGEPAGE
#error "pinbuf needs a kernel built with CONFIG_TRANSPARENT_HUGEPAGE"
#endif

/* Before, its helpers come with linux/kernel.h. */
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0)
#include <linux/hex.h>
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
#define dma_buf_map_attachment_unlocked dma_buf_map_attachment
#define dma_buf_unmap_attachment_unlocked dma_buf_unmap_attachment
#define dma_buf_vmap_unlocked dma_buf_vmap
#define dma_buf_vunmap_unlocked dma_buf_vunmap
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)
#define vm_flags_set(vma, flags) ((vma)->vm_flags |= (flags))
#define vm_flags_clear(vma, flags) ((vma)->vm_flags &= ~(flags))
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 5, 0)
#define pin_user_pages(start, nr, flags, pages) pin_user_pages(start, nr, flags, pages, NULL)
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 7, 0)
#define PINBUF_GET_POLICY_PARAMETERS(vma) struct vm_area_struct *vma, unsigned long address
#else
#define PINBUF_GET_POLICY_PARAMETERS(vma) \
	struct vm_area_struct *vma, unsigned long address, pgoff_t *interleave_index
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0)
#define PINBUF_IMPORT_DMA_BUF() MODULE_IMPORT_NS(DMA_BUF)
#else
#define PINBUF_IMPORT_DMA_BUF() MODULE_IMPORT_NS("DMA_BUF")
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 17, 0)
#define system_dfl_wq system_unbound_wq
#endif

#endif

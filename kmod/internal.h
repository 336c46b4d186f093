/* SPDX-License-Identifier: GPL-2.0 */
/* What the module's files share. */
#ifndef PINBUF_INTERNAL_H
#define PINBUF_INTERNAL_H

#include <linux/atomic.h>
#include <linux/fs.h>
#include <linux/kref.h>
#include <linux/mm.h>
#include <linux/pinbuf.h>
#include <linux/rwsem.h>

#include "compat.h"

#define PINBUF_HUGE_ORDER (PMD_SHIFT - PAGE_SHIFT)
#define PINBUF_HUGE_PAGES (1UL << PINBUF_HUGE_ORDER)

/* kvmalloc() stops short of 2 GiB, which bounds the array of pages. */
#define PINBUF_MAX_PAGES (SZ_2G / sizeof(struct page *) - PINBUF_HUGE_PAGES)

/* Any allocation that a user sizes must fail rather than call the OOM killer. */
#define PINBUF_GFP (GFP_KERNEL_ACCOUNT | __GFP_NOWARN | __GFP_RETRY_MAYFAIL)

#define PINBUF_NODE_FLAGS (PINBUF_CREATE_NODE_PREFERRED | PINBUF_CREATE_NODE_STRICT)

struct pinbuf_region;

/**
 * struct pinbuf_kind - how a region's pages were got
 * @name: as /proc shows it
 * @live: counts the regions of this kind
 * @mmap: sets a mapping up
 * @release: lets go of the pages. It may leave some on the region's @held list.
 */
struct pinbuf_kind {
	const char *name;
	atomic_long_t *live;
	int (*mmap)(struct pinbuf_region *region, struct vm_area_struct *vma);
	void (*release)(struct pinbuf_region *region);
};

/**
 * struct pinbuf_filling - a region of our own pages, on its way to being whole
 * @nr_wanted: its size to be, in pages
 * @node: as asked for, with one of the node flags
 * @fillers: held for reading to add pages, and for writing to discard them all
 * @lock: guards @taken, @err and @refusal; nests inside @fillers
 * @making_room: held by the one filler that has page cache dropped; nests inside @fillers
 * @taken: a bit for each chunk that a fill has asked for. Its entries are then that fill's alone.
 * @nr_filled: pages in finished chunks. It never reaches @nr_wanted if a chunk has failed.
 * @misses: chunks in a row that got no huge page
 * @err: why the first chunk to fail did; set once
 * @refusal: goes with @err
 */
struct pinbuf_filling {
	unsigned long nr_wanted;
	int node;
	struct rw_semaphore fillers;
	struct mutex lock;
	struct mutex making_room;
	unsigned long *taken;
	atomic_long_t nr_filled;
	atomic_t misses;
	int err;
	struct pinbuf_ioc_refusal refusal;
};

/**
 * struct pinbuf_region - pages that stay put: our own, or the caller's in the case of a pin
 * @users: files and exports. The last releases the pages; the struct goes with @inode.
 * @kind: pinbuf_allocated or pinbuf_pinned
 * @inode: ours alone, and what the folios that we allocated point to
 * @pages: one entry a page; NULL until it is filled
 * @nr_pages: of a pin, the entries so far; of a region, 0 until it is whole
 * @nr_huge: how many of them are part of a huge page
 * @nr_charged: pages that it has added to @uid's use of the caps
 * @nr_list: those of them that stand for @pages itself, in a read-only pin
 * @uid: who is charged
 * @id: 0 until the region is whole
 * @published: stored last, with release order, once it is whole
 * @read_only: a pin for reading
 * @alignment: of its mappings
 * @flags: enum pinbuf_ioc_create_flags
 * @node: where all its pages are, or NUMA_NO_NODE
 * @memcg: what the folios that we allocated are charged to
 * @filling: unused by a pin
 * @held: after the last user, the folios that something else still refers to
 * @lingering: on the reaper's list while @held has any
 * @name: NUL-padded
 *
 * Only @filling changes between pinbuf_region_publish() and the last user, so there is no lock.
 */
struct pinbuf_region {
	struct kref users;
	const struct pinbuf_kind *kind;
	struct inode *inode;
	struct page **pages;
	unsigned long nr_pages;
	unsigned long nr_huge;
	unsigned long nr_charged;
	unsigned long nr_list;
	kuid_t uid;
	u64 id;
	bool published;
	bool read_only;
	u64 alignment;
	u32 flags;
	int node;
	struct mem_cgroup *memcg;
	struct pinbuf_filling filling;
	struct list_head held;
	struct list_head lingering;
	char name[PINBUF_NAME_SIZE];
};

static inline u64 pinbuf_bytes(unsigned long nr_pages)
{
	return (u64)nr_pages << PAGE_SHIFT;
}

/* Whether a range of bytes is inside the region and not empty. */
static inline bool pinbuf_region_contains(const struct pinbuf_region *region, u64 offset, u64 size)
{
	u64 end = pinbuf_bytes(region->nr_pages);

	return size && offset < end && size <= end - offset;
}

/* request.c */

union pinbuf_args {
	struct {
		u32 struct_size;
		u32 flags;
	} head;
	struct pinbuf_ioc_create create;
	struct pinbuf_ioc_fill fill;
	struct pinbuf_ioc_pin pin;
	struct pinbuf_ioc_find find;
	struct pinbuf_ioc_device_info device_info;
	struct pinbuf_ioc_info info;
	struct pinbuf_ioc_extents extents;
	struct pinbuf_ioc_export export;
	struct pinbuf_ioc_read_only read_only;
};

/**
 * struct pinbuf_request - one ioctl
 * @cmd: its number; 0 ends a table
 * @size: of its struct
 * @old_size: of that struct before it grew, if it has
 * @flags: those that it knows
 * @replies: whether the struct goes back to the caller, as it does after a failure too
 * @query: runs a request that returns 0, or else
 * @open: one that returns a descriptor
 */
struct pinbuf_request {
	unsigned int cmd;
	u32 size;
	u32 old_size;
	u32 flags;
	bool replies;
	int (*query)(struct file *file, union pinbuf_args *args);
	struct file *(*open)(struct file *file, union pinbuf_args *args);
};

long pinbuf_dispatch(const struct pinbuf_request *table, struct file *file, unsigned int cmd,
		     void __user *user);

/* region.c */
extern const struct file_operations pinbuf_region_fops;
struct file *pinbuf_region_new(const struct pinbuf_kind *kind, const char *name);
int pinbuf_region_reserve(struct pinbuf_region *region, unsigned long nr_pages,
			  struct pinbuf_ioc_refusal *refusal);
void pinbuf_region_publish(struct pinbuf_region *region);
void pinbuf_region_put(struct pinbuf_region *region);

/* inode.c */
int pinbuf_inode_attach(struct pinbuf_region *region);
void pinbuf_inode_put(struct pinbuf_region *region);
struct file *pinbuf_inode_open(struct pinbuf_region *region, int flags);
void pinbuf_escape_name(char escaped[3 * PINBUF_NAME_SIZE], const char *name);

/* fill.c */
extern const struct pinbuf_kind pinbuf_allocated;
struct file *pinbuf_create(struct pinbuf_ioc_create *create);
int pinbuf_fill(struct file *file, union pinbuf_args *args);

/* pages.c */
unsigned long pinbuf_add_chunk(struct pinbuf_region *region, unsigned long first,
			       unsigned long nr_pages);
void pinbuf_release_pages(struct pinbuf_region *region);

/* pin.c */
extern const struct pinbuf_kind pinbuf_pinned;
struct file *pinbuf_pin(struct pinbuf_ioc_pin *pin);

/* cache.c */
int pinbuf_cache_hold(struct pinbuf_region *region, struct folio *folio,
		      struct pinbuf_ioc_refusal *refusal);
unsigned long pinbuf_cache_drop(const struct pinbuf_region *region, struct folio *folio);
unsigned long pinbuf_cache_pages_in(struct mem_cgroup *memcg);
int pinbuf_cache_read(struct pinbuf_ioc_device_info *info);

/* reaper.c */

/**
 * struct pinbuf_lingering - the pages that outlive their regions
 * @nr_pages: of all users
 * @nr_own: of the user who asked
 * @deadline: in jiffies; until then some may be about to go
 */
struct pinbuf_lingering {
	unsigned long nr_pages;
	unsigned long nr_own;
	u64 deadline;
};

void pinbuf_sweep(struct pinbuf_region *region);
void pinbuf_reaper_take(struct pinbuf_region *region);
struct pinbuf_lingering pinbuf_reaper_flush(kuid_t uid);
void pinbuf_reaper_exit(void);

/* map.c */
unsigned long pinbuf_get_unmapped_area(struct file *file, unsigned long hint, unsigned long len,
				       unsigned long pgoff, unsigned long flags);
int pinbuf_map_region(struct pinbuf_region *region, struct vm_area_struct *vma);
int pinbuf_map_pin(struct pinbuf_region *region, struct vm_area_struct *vma);
struct file *pinbuf_find(struct file *device, union pinbuf_args *args);
void pinbuf_map_exit(void);

/* extents.c */
int pinbuf_extents(struct file *file, union pinbuf_args *args);

/* dmabuf.c */
struct file *pinbuf_export(struct file *file, union pinbuf_args *args);

/* quota.c */
void pinbuf_quota_init(void);
kuid_t pinbuf_quota_user(void);
int pinbuf_charge(struct pinbuf_region *region, unsigned long nr_pages,
		  struct pinbuf_ioc_refusal *refusal);
void pinbuf_uncharge(struct pinbuf_region *region, unsigned long nr_pages);
void pinbuf_quota_note_peak(void);
void pinbuf_quota_read(struct pinbuf_ioc_device_info *info);

/* refusal.c */
int pinbuf_refuse(struct pinbuf_ioc_refusal *refusal, enum pinbuf_ioc_limit limit, u64 value,
		  u64 used);
int pinbuf_refuse_machine(struct pinbuf_ioc_refusal *refusal, unsigned long nr_taken);
int pinbuf_refuse_impossible(struct pinbuf_ioc_refusal *refusal, unsigned long nr_pages);
int pinbuf_refuse_shortage(struct pinbuf_ioc_refusal *refusal, unsigned long nr_taken,
			   unsigned long nr_failed, bool placed);
bool pinbuf_machine_has(unsigned long nr_pages);

/* stats.c */

struct pinbuf_stats {
	atomic_long_t regions;
	atomic_long_t pins;
	atomic_long_t exports;
	atomic_long_t refusals;
	atomic_long_t huge_pages;
	atomic_long_t pinned_pages; /* held by pins, but for the next */
	atomic_long_t cache_pages;
	atomic_long_t cache_pages_on[MAX_NUMNODES];
	atomic_long_t lingering_pages;
};

extern struct pinbuf_stats pinbuf_stats;
extern const struct attribute_group *pinbuf_stats_groups[];
void pinbuf_stats_read(struct pinbuf_ioc_device_info *info);

#endif

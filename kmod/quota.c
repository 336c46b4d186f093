// SPDX-License-Identifier: GPL-2.0
/* The caps on pinned memory, in all and for each user. */
#include <linux/cred.h>
#include <linux/ctype.h>
#include <linux/moduleparam.h>
#include <linux/sched/signal.h>
#include <linux/user_namespace.h>
#include <linux/xarray.h>

#include "internal.h"

#define NAP_MS 10

/* Guards all of the following. */
static DEFINE_MUTEX(quota_lock);
static unsigned long long max_total_bytes = ULLONG_MAX;
static unsigned long long max_user_bytes = ULLONG_MAX;
static unsigned long total_pages, peak_pages;
static DEFINE_XARRAY(user_pages); /* by user ID; no entry stands for 0 */

/* Takes a number, with K, M, G or T after it if need be. memparse() would wrap on overflow. */
static int set_cap(const char *text, const struct kernel_param *param)
{
	static const char units[] = "kmgt";
	unsigned long long bytes;
	unsigned int shift = 0;
	char copy[32], *digits;
	const char *unit;
	size_t length;

	if (strscpy(copy, text, sizeof(copy)) < 0)
		return -EINVAL;
	digits = strim(copy);
	length = strlen(digits);
	unit = length ? strchr(units, tolower(digits[length - 1])) : NULL;
	if (unit) {
		shift = 10 * (unit - units + 1);
		digits[length - 1] = '\0';
	}
	if (kstrtoull(digits, 0, &bytes) || bytes > ULLONG_MAX >> shift)
		return -EINVAL;

	mutex_lock(&quota_lock);
	*(unsigned long long *)param->arg = bytes << shift;
	mutex_unlock(&quota_lock);
	return 0;
}

static const struct kernel_param_ops cap_ops = {
	.set = set_cap,
	.get = param_get_ullong,
};

module_param_cb(max_total_bytes, &cap_ops, &max_total_bytes, 0644);
MODULE_PARM_DESC(max_total_bytes,
		 "Cap on all users together, such as 64G (default: 7/8 of memory)");
module_param_cb(max_user_bytes, &cap_ops, &max_user_bytes, 0644);
MODULE_PARM_DESC(max_user_bytes, "Cap on each user (default: none but the total)");

void pinbuf_quota_init(void)
{
	mutex_lock(&quota_lock);
	if (max_total_bytes == ULLONG_MAX)
		max_total_bytes = pinbuf_bytes(totalram_pages() / 8 * 7);
	mutex_unlock(&quota_lock);
}

/* The IDs in a user namespace count as its maker, who could otherwise take one cap for each. */
kuid_t pinbuf_quota_user(void)
{
	const struct user_namespace *ns;
	kuid_t uid = current_uid();

	for (ns = current_user_ns(); ns->parent; ns = ns->parent)
		if (!uid_eq(ns->owner, GLOBAL_ROOT_UID))
			uid = ns->owner;
	return uid;
}

static unsigned long pages_of(kuid_t uid)
{
	return xa_to_value(xa_load(&user_pages, __kuid_val(uid)));
}

/* Cannot fail for a user who has an entry. */
static int set_pages_of(kuid_t uid, unsigned long nr_pages)
{
	return xa_err(xa_store(&user_pages, __kuid_val(uid),
			       nr_pages ? xa_mk_value(nr_pages) : NULL, GFP_KERNEL));
}

static enum pinbuf_ioc_limit cap_exceeded(kuid_t uid, unsigned long nr_pages)
{
	if (pinbuf_bytes(total_pages + nr_pages) > max_total_bytes)
		return PINBUF_REFUSED_TOTAL;
	if (pinbuf_bytes(pages_of(uid) + nr_pages) > max_user_bytes)
		return PINBUF_REFUSED_USER;
	return PINBUF_REFUSED_NONE;
}

static bool fits_without(unsigned long nr_pages, unsigned long nr_lingering, u64 cap)
{
	return pinbuf_bytes(nr_pages - min(nr_pages, nr_lingering)) <= cap;
}

static bool only_lingering_is_in_the_way(const struct pinbuf_lingering *lingering, kuid_t uid,
					 unsigned long nr_pages)
{
	bool in_the_way;

	mutex_lock(&quota_lock);
	in_the_way = cap_exceeded(uid, nr_pages) &&
		     fits_without(total_pages + nr_pages, lingering->nr_pages, max_total_bytes) &&
		     fits_without(pages_of(uid) + nr_pages, lingering->nr_own, max_user_bytes);
	mutex_unlock(&quota_lock);
	return in_the_way;
}

/* Some of what is charged may only be waiting for the reaper, or for an io_uring's teardown. */
static void await_lingering(kuid_t uid, unsigned long nr_pages)
{
	struct pinbuf_lingering lingering = pinbuf_reaper_flush(uid);
	/* Taken once, or regions that begin to linger meanwhile could keep us here for ever. */
	u64 deadline = lingering.deadline;

	while (time_before64(get_jiffies_64(), deadline) &&
	       only_lingering_is_in_the_way(&lingering, uid, nr_pages)) {
		schedule_timeout_killable(msecs_to_jiffies(NAP_MS));
		if (fatal_signal_pending(current))
			return;
		lingering = pinbuf_reaper_flush(uid);
	}
}

int pinbuf_charge(struct pinbuf_region *region, unsigned long nr_pages,
		  struct pinbuf_ioc_refusal *refusal)
{
	unsigned long own = region->nr_charged;
	enum pinbuf_ioc_limit limit;
	int err;

	if (!nr_pages)
		return 0;

	mutex_lock(&quota_lock);
	if (cap_exceeded(region->uid, nr_pages)) {
		mutex_unlock(&quota_lock);
		await_lingering(region->uid, nr_pages);
		mutex_lock(&quota_lock);
	}

	limit = cap_exceeded(region->uid, nr_pages);
	if (limit == PINBUF_REFUSED_TOTAL)
		err = pinbuf_refuse(refusal, limit, max_total_bytes,
				    pinbuf_bytes(total_pages - own));
	else if (limit == PINBUF_REFUSED_USER)
		err = pinbuf_refuse(refusal, limit, max_user_bytes,
				    pinbuf_bytes(pages_of(region->uid) - own));
	else
		err = set_pages_of(region->uid, pages_of(region->uid) + nr_pages);

	if (!err) {
		total_pages += nr_pages;
		region->nr_charged += nr_pages;
	}
	mutex_unlock(&quota_lock);
	return err;
}

void pinbuf_uncharge(struct pinbuf_region *region, unsigned long nr_pages)
{
	if (!nr_pages)
		return;

	mutex_lock(&quota_lock);
	set_pages_of(region->uid, pages_of(region->uid) - nr_pages);
	total_pages -= nr_pages;
	region->nr_charged -= nr_pages;
	mutex_unlock(&quota_lock);
}

/* Apart from charging, so that a request that fails afterwards leaves no mark. */
void pinbuf_quota_note_peak(void)
{
	mutex_lock(&quota_lock);
	peak_pages = max(peak_pages, total_pages);
	mutex_unlock(&quota_lock);
}

void pinbuf_quota_read(struct pinbuf_ioc_device_info *info)
{
	mutex_lock(&quota_lock);
	info->max_total_bytes = max_total_bytes;
	info->max_user_bytes = min(max_user_bytes, max_total_bytes);
	info->total_bytes = pinbuf_bytes(total_pages);
	info->user_bytes = pinbuf_bytes(pages_of(pinbuf_quota_user()));
	info->peak_bytes = pinbuf_bytes(peak_pages);
	mutex_unlock(&quota_lock);
}

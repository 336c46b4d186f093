// SPDX-License-Identifier: GPL-2.0
/* The counters, for PINBUF_IOC_DEVICE_INFO and for /sys/class/misc/pinbuf. */
#include <linux/device.h>

#include "internal.h"

struct pinbuf_stats pinbuf_stats;

void pinbuf_stats_read(struct pinbuf_ioc_device_info *info)
{
	pinbuf_quota_read(info);
	info->max_region_bytes = pinbuf_bytes(PINBUF_MAX_PAGES);
	info->huge_page_bytes = PMD_SIZE;
	info->huge_bytes = pinbuf_bytes(atomic_long_read(&pinbuf_stats.huge_pages));
	info->lingering_bytes = pinbuf_bytes(atomic_long_read(&pinbuf_stats.lingering_pages));
	info->regions = atomic_long_read(&pinbuf_stats.regions);
	info->pins = atomic_long_read(&pinbuf_stats.pins);
	info->exports = atomic_long_read(&pinbuf_stats.exports);
	info->refusals = atomic_long_read(&pinbuf_stats.refusals);
	info->cache_bytes = pinbuf_bytes(atomic_long_read(&pinbuf_stats.cache_pages));
	info->cgroup_cache_bytes = 0;
}

#define COUNTER(field)                                                                            \
	static ssize_t field##_show(struct device *dev, struct device_attribute *attr, char *buf) \
	{                                                                                         \
		struct pinbuf_ioc_device_info info;                                               \
                                                                                                  \
		pinbuf_stats_read(&info);                                                         \
		return sysfs_emit(buf, "%llu\n", info.field);                                     \
	}                                                                                         \
	static DEVICE_ATTR_RO(field)

COUNTER(total_bytes);
COUNTER(peak_bytes);
COUNTER(huge_bytes);
COUNTER(lingering_bytes);
COUNTER(cache_bytes);
COUNTER(regions);
COUNTER(pins);
COUNTER(exports);
COUNTER(refusals);

static struct attribute *counters[] = {
	&dev_attr_total_bytes.attr, &dev_attr_peak_bytes.attr,
	&dev_attr_huge_bytes.attr,  &dev_attr_lingering_bytes.attr,
	&dev_attr_cache_bytes.attr, &dev_attr_regions.attr,
	&dev_attr_pins.attr,	    &dev_attr_exports.attr,
	&dev_attr_refusals.attr,    NULL,
};

static const struct attribute_group counter_group = { .attrs = counters };

const struct attribute_group *pinbuf_stats_groups[] = { &counter_group, NULL };

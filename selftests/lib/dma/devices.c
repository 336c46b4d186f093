// SPDX-License-Identifier: GPL-2.0
/*
 * The examples against the guest's devices. Each example checks the bytes that it moves.
 * selftest: where=guest
 */
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/test.h"
#include "support/example.h"
#include "support/witness.h"

#define PCI "/sys/bus/pci"
#define USUAL_MEMLOCK MiB(8)
#define COPIED "edu copied 4000 bytes\n"

/* The PCI address of a device, or NULL. The string need not be freed. */
static const char *find_pci(int vendor, int device)
{
	char path[PATH_MAX];
	glob_t found;

	if (glob(PCI "/devices/*/vendor", 0, NULL, &found))
		return NULL;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		if (number_in(found.gl_pathv[i], "") != vendor)
			continue;
		snprintf(path, sizeof(path), "%s/device", dirname(found.gl_pathv[i]));
		if (number_in(path, "") == device)
			return strrchr(found.gl_pathv[i], '/') + 1;
	}
	return NULL;
}

static const char *find_edu(void)
{
	return find_pci(0x1234, 0x11e8);
}

#define NEED_EDU()                                    \
	do {                                          \
		NEED_SYSTEM();                        \
		NEED(find_edu(), "needs QEMU's edu"); \
	} while (0)

static int transfers_above_4g(const struct outcome *outcome)
{
	int count = 0;

	for (const char *at = outcome->text; (at = strstr(at, " at 0x")); at++)
		count += strtoull(at + strlen(" at "), NULL, 16) >= GiB(4);
	return count;
}

TEST(edu_copies_by_physical_extents_or_not_at_all)
{
	const unsigned long high_node = 1 << 1;
	struct outcome outcome;

	NEED_EDU();
	/* So that addresses of more than 32 bits are tried too. */
	ASSERT_EQ(0, syscall(SYS_set_mempolicy, MPOL_PREFERRED, &high_node, 8L));
	outcome = run_example(AS_IS, "edu", find_edu(), NULL);

	if (test_uses_device()) {
		EXPECT_EQ(0, outcome.status);
		EXPECT_EQ(1, occurrences(&outcome, COPIED));
		EXPECT_GT(transfers_above_4g(&outcome), 0);
		EXPECT_LT(transfers_above_4g(&outcome), occurrences(&outcome, " bytes at "));
	} else {
		EXPECT_EQ(1, outcome.status);
		EXPECT_EQ(1, occurrences(&outcome, "modprobe pinbuf"));
		EXPECT_EQ(0, occurrences(&outcome, " bytes at "));
	}
}

TEST(edu_refuses_physical_addresses_that_an_iommu_would_translate)
{
	const char *const set_type = "echo %s >" PCI "/devices/%s/iommu_group/type";
	struct outcome outcome;

	NEED_EDU();
	NEED_DEVICE_BACKEND();
	ASSERT_EQ(0, shell(set_type, "DMA", find_edu()));
	outcome = run_example(AS_IS, "edu", find_edu(), NULL);
	ASSERT_EQ(0, shell(set_type, "identity", find_edu()));
	EXPECT_EQ(1, outcome.status);
	EXPECT_EQ(1, occurrences(&outcome, "an IOMMU translates"));
}

/* Makes TEST_NOBODY's group the module's, or root's again. */
static int grant_device(bool granted)
{
	return chown("/dev/pinbuf", -1, granted ? TEST_NOBODY : 0);
}

/* Returns the path of the group, which TEST_NOBODY now owns, or NULL. */
static const char *bind_to_vfio(const char *address)
{
	static char group[PATH_MAX];
	char link[PATH_MAX], target[PATH_MAX];

	snprintf(link, sizeof(link), PCI "/devices/%s/iommu_group", address);
	if (!realpath(link, target) ||
	    shell("modprobe -a vfio-pci vfio_iommu_type1; cd " PCI ";"
		  "echo vfio-pci >devices/%s/driver_override; echo %s >drivers_probe",
		  address, address))
		return NULL;
	snprintf(group, sizeof(group), "/dev/vfio%.32s", strrchr(target, '/'));
	return chown(group, TEST_NOBODY, -1) ? NULL : group;
}

TEST(an_ordinary_user_copies_through_vfio_within_the_lock_limit)
{
	const char *address = find_edu(), *group;
	struct outcome enough, too_little;

	NEED_EDU();
	group = bind_to_vfio(address);
	ASSERT_NE(NULL, group);
	EXPECT_EQ(0, grant_device(true));
	enough = run_example(USUAL_MEMLOCK, "vfio", group, address);
	too_little = run_example(0, "vfio", group, address);
	EXPECT_EQ(0, grant_device(false));
	EXPECT_EQ(0, shell("cd " PCI "/devices/%s; echo >driver_override; echo %s >driver/unbind",
			   address, address));

	EXPECT_EQ(0, enough.status);
	EXPECT_EQ(1, occurrences(&enough, COPIED));
	/* The heap's region and two others. */
	EXPECT_EQ(3, occurrences(&enough, "unmapped "));
	EXPECT_EQ(6, occurrences(&enough, "mapped "));
	EXPECT_EQ(0, occurrences(&enough, "unmapped 0 "));
	EXPECT_EQ(1, too_little.status);
	EXPECT_EQ(0, occurrences(&too_little, " bytes at "));
}

TEST(soft_roce_writes_between_heap_blocks)
{
	struct outcome outcome;

	NEED_SYSTEM();
	ASSERT_EQ(0, start_soft_roce());
	EXPECT_EQ(0, grant_device(true));
	outcome = run_example(USUAL_MEMLOCK, "rdma", "pinbuf_rxe", "1");
	EXPECT_EQ(0, grant_device(false));
	EXPECT_EQ(0, stop_soft_roce());

	EXPECT_EQ(0, outcome.status);
	EXPECT_EQ(8, occurrences(&outcome, "wrote "));
	/* One region of each default heap served sixteen blocks. */
	EXPECT_EQ(2, occurrences(&outcome, "registered "));
}

TEST_HARNESS_MAIN

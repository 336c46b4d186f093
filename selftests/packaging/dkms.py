#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""A new kernel that cannot have the module must not stop the system's upgrade."""
import tap

SKIPPED = 77
HUGE_PAGES = "CONFIG_TRANSPARENT_HUGEPAGE=y\n"


class Dkms(tap.TestCase):
    def setUp(self):
        super().setUp()
        tap.run("make", "-s", "-C", tap.TOP, "install-module", f"DESTDIR={self.dir}")
        self.module = next(self.dir.glob("usr/src/pinbuf-*")).name.replace("-", "/")
        (self.dir / "state").mkdir()
        self.dkms("add", self.module)

    def dkms(self, *words, status=0):
        return tap.run("fakeroot", "/usr/sbin/dkms", *words, "--dkmstree", self.dir / "state",
                       "--sourcetree", self.dir / "usr/src", "--installtree", self.dir / "modules",
                       status=status)

    def add_kernel(self, release, config):
        """Headers with which no build can succeed."""
        headers = self.dir / release
        (headers / "include").mkdir(parents=True)
        (headers / ".config").write_text(config)
        (headers / "Makefile").write_text(f"$(error $(shell touch {self.dir}/tried-{release}))")
        return "-k", release, "--kernelsourcedir", headers

    def check_skipped(self, release, config, reason):
        kernel = self.add_kernel(release, config)
        self.assertIn(reason, self.dkms("autoinstall", *kernel).stderr)
        self.assertIn(reason, self.dkms("build", self.module, *kernel, status=SKIPPED).stderr)
        self.assertFalse((self.dir / f"tried-{release}").exists())

    def test_old_kernels_are_skipped(self):
        for release in "5.15.0-91-generic", "6.0.12":
            self.check_skipped(release, HUGE_PAGES, "needs Linux 6.1 or later")

    def test_kernel_without_huge_pages_is_skipped(self):
        self.check_skipped("6.12.0-rt-amd64", "CONFIG_PREEMPT_RT=y\n", "transparent huge pages")

    def test_other_kernels_are_built_for(self):
        for release in "6.1.0-1-amd64", "6.10.3", "7.0.0", "10.0.0":
            self.dkms("autoinstall", *self.add_kernel(release, HUGE_PAGES), status=None)
            self.assertTrue((self.dir / f"tried-{release}").exists(), release)


if __name__ == "__main__":
    tap.main()

#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host,limited,guest
"""pinbuf doctor: it finds each problem, and the command that it prescribes mends it."""
import json
import os
import shutil
from pathlib import Path

import tap
from tap import PINBUF, run

FALLBACK = {"PINBUF_BACKEND": "fallback"}
IN_CONTAINER = (any(map(os.path.exists, ["/.dockerenv", "/run/.containerenv"]))
                or {"container", "KUBERNETES_SERVICE_HOST"} & set(os.environ))
HIDE_DEVICE = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /dev && exec "$@"', "sh"]
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def doctor(*prefix, program=PINBUF, **options):
    report = json.loads(run(*prefix, program, "doctor", "--json", **options).stdout)
    return report | {finding["topic"]: finding for finding in report["findings"]}


def apply_remedy(finding):
    run("sh", "-ec", f'sudo() {{ "$@"; }}; {finding["remedy"]}')


class Doctor(tap.TestCase):
    def change(self, path, value):
        old = Path(path).read_text()
        self.addCleanup(Path(path).write_text, old.partition("[")[2].partition("]")[0] or old)
        Path(path).write_text(value)

    def in_cgroup(self, name):
        group = Path("/sys/fs/cgroup", name)
        group.mkdir()
        self.addCleanup(group.rmdir)
        return ["sh", "-c", 'echo $$ >"$0"/cgroup.procs && exec "$@"', group]

    def test_reports_back_end_and_guarantee(self):
        report = doctor()
        self.assertEqual(report["guarantee"], tap.GUARANTEE)
        self.assertEqual(report["backend"], "device" if tap.HAS_DEVICE else "fallback")
        self.assertEqual(report["module"]["severity"], "ok" if tap.HAS_DEVICE else "warning")
        self.assertRegex(run(PINBUF, "doctor").stdout, f"^ok +memory +{tap.GUARANTEE}")

    def test_low_memlock_gives_pageable_memory_and_a_remedy(self):
        report = doctor(*tap.with_memlock(65536), env=FALLBACK)
        self.assertEqual(report["guarantee"], "pageable")
        self.assertEqual(report["limits"]["memlock"], 65536)
        self.assertIn("io_uring", report["memlock"]["detail"])
        self.assertIn("--ulimit" if IN_CONTAINER else "prlimit", report["memlock"]["remedy"])

    def test_room_is_shown_with_its_limit(self):
        report = doctor(env={"PINBUF_LIMIT": "3m"})
        self.assertEqual(report["limits"]["room"], 3 << 20)
        self.assertRegex(report["room"]["detail"], "^3.* MiB .* PINBUF_LIMIT")

    def test_container_is_given_its_own_remedies(self):
        report = doctor(*tap.with_memlock(65536), env=FALLBACK | {"container": "podman"})
        self.assertIn("--ulimit memlock=-1", report["memlock"]["remedy"])
        if not tap.HAS_DEVICE:
            self.assertIn("--device /dev/pinbuf", report["module"]["remedy"])

    def test_requirement_that_cannot_be_met_is_a_failure(self):
        report = doctor(env=FALLBACK | {"PINBUF_REQUIRE": "pinned"}, status=1)
        self.assertIsNone(report["guarantee"])
        self.assertEqual(report["memory"]["severity"], "error")

    def test_bad_setting_is_named(self):
        for name in "PINBUF_BACKEND", "PINBUF_REQUIRE", "PINBUF_LIMIT", "PINBUF_SCRATCH_LIMIT":
            finding = doctor(env={name: "4x; PINBUF_X"}, status=1)["settings"]
            self.assertEqual(finding["remedy"], f"unset {name}")

    @tap.need_device
    def test_unused_module_is_pointed_out(self):
        self.assertEqual(doctor(env=FALLBACK)["settings"]["remedy"], "unset PINBUF_BACKEND")

    @tap.need_system
    def test_remedy_lifts_each_cap(self):
        for cap in "user", "total":
            self.change(f"/sys/module/pinbuf/parameters/max_{cap}_bytes", "4096")
            apply_remedy(doctor(status=1)[f"{cap}-cap"])
            self.assertEqual(doctor()["guarantee"], "pinned")

    @tap.need_system
    def test_remedy_brings_huge_pages_back(self):
        self.change("/sys/kernel/mm/transparent_hugepage/enabled", "never")
        self.change("/sys/kernel/mm/transparent_hugepage/shmem_enabled", "deny")
        for _ in range(2):
            finding = doctor(env=FALLBACK)["huge-pages"]
            self.assertEqual(finding["severity"], "warning")
            apply_remedy(finding)
        self.assertEqual(doctor(env=FALLBACK)["huge_pages"], {"shared": True, "private": True})

    @tap.need_system
    def test_user_without_access_is_told_how_to_get_it(self):
        self.dir.chmod(0o755)
        program = shutil.copy(PINBUF, self.dir)
        report = doctor(*AS_NOBODY, program=program)
        self.assertEqual(report["backend"], "fallback")
        self.assertIn("chgrp pinbuf", report["module"]["remedy"])

        self.addCleanup(os.chown, "/dev/pinbuf", 0, os.stat("/dev/pinbuf").st_gid)
        os.chown("/dev/pinbuf", 0, 4242)
        self.assertRegex(doctor(*AS_NOBODY, program=program)["module"]["remedy"], "^sudo usermod")

    @tap.need_system
    def test_container_without_the_node_is_told_to_pass_it(self):
        report = doctor(*HIDE_DEVICE, env={"container": "docker"})
        self.assertIn("--device /dev/pinbuf", report["module"]["remedy"])

    @tap.need_system
    def test_service_without_the_node_gets_systemds_remedy(self):
        for name, shown in ("a@1.service", "a@1.service"), ("$(id).service", "UNIT"):
            report = doctor(*self.in_cgroup(name), *HIDE_DEVICE, env={"PINBUF_BACKEND": "device"},
                            status=1)
            self.assertRegex(report["module"]["remedy"], f"^sudo systemctl edit {shown} .*BindPath")
            self.assertIn("BindPaths=/dev/pinbuf", report["memory"]["detail"])

    @tap.need_system
    def test_older_module_is_pointed_out(self):
        hide = ["unshare", "-m", "sh", "-c", f'mount --bind {self.dir} /sys/module/pinbuf && "$@"']
        for version, severity in (None, "warning"), ("1.1.10", "warning"), ("1.100.0", "ok"):
            if version:
                (self.dir / "version").write_text(version + "\n")
            finding = doctor(*hide, "sh")["module"]
            self.assertEqual(finding["severity"], severity)
            self.assertIn(version or "1.1 or earlier", finding["detail"])

    @tap.need_system
    def test_io_uring_is_offered_in_place_of_the_module(self):
        self.assertNotIn("uring", doctor())
        self.assertEqual(doctor(*HIDE_DEVICE)["uring"]["severity"], "ok")
        report = doctor(*HIDE_DEVICE, env={"PINBUF_REQUIRE": "pinned"})
        self.assertEqual((report["backend"], report["guarantee"]), ("uring", "pinned"))

    @tap.need_system
    def test_group_with_several_members_is_told_to_cap_each(self):
        def doctor_with(members):
            (self.dir / "group").write_text(f"pinbuf:x:4242:{members}\n")
            bind = f'mount --bind {self.dir}/group /etc/group && exec "$@"'
            return doctor("unshare", "-m", "sh", "-c", bind, "sh")

        self.addCleanup(os.chown, "/dev/pinbuf", 0, os.stat("/dev/pinbuf").st_gid)
        os.chown("/dev/pinbuf", 0, 4242)
        self.change("/sys/module/pinbuf/parameters/max_user_bytes", "1000T")
        self.assertNotIn("user-cap", doctor_with("daemon"))
        finding = doctor_with("daemon,bin")["user-cap"]
        self.assertEqual(finding["severity"], "warning")
        apply_remedy(finding)
        report = doctor_with("daemon,bin")
        self.assertEqual(report["user-cap"]["severity"], "ok")
        self.assertEqual(report["device"]["user_limit"], report["device"]["total_limit"] // 2)

    @tap.need_system
    def test_cgroup_limit_is_found_in_a_parent(self):
        Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+memory")
        self.in_cgroup("doctor")
        enter = self.in_cgroup("doctor/inner")
        Path("/sys/fs/cgroup/doctor/memory.max").write_text("256M")
        limits = doctor(*enter)["limits"]
        self.assertEqual(limits["cgroup"], 256 << 20)
        self.assertTrue(200 << 20 < limits["room"] < 228 << 20, limits)
        limits = doctor(*enter, env=FALLBACK | {"PINBUF_REQUIRE": "pinned"}, status=1)["limits"]
        self.assertEqual((limits["cgroup"], limits["room"]), (256 << 20, 0))


if __name__ == "__main__":
    tap.main()

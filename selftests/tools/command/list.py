#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host,limited,guest
"""pinbuf list, on every back end that there is."""
import json
import mmap
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

import tap

HOLDER = tap.BUILD / "selftests/tools/command/helpers/holder"
BACKENDS = {"fallback": "locked"} | ({"device": "pinned"} if tap.HAS_DEVICE else {})
ODD_NAME = 'a "b",id=1 %41 é (deleted)'
KIB = 1024


def report() -> Any:
    return json.loads(tap.run(tap.PINBUF, "list", "--json").stdout)


def find(listing: Any, pid: int) -> Any:
    return next((process for process in listing["processes"] if process["pid"] == pid), None)


class Holding(tap.TestCase):
    def start(self, *command: Any, **options: Any) -> "subprocess.Popen[str]":
        process = self.enterContext(subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options))
        self.addCleanup(process.kill)
        return process

    def hold(self, backend: str) -> tuple["subprocess.Popen[str]", dict[str, int]]:
        """Start a process with one region of each sort, and return what it says of them."""
        holder = self.start(HOLDER, ODD_NAME, env=os.environ | {"PINBUF_BACKEND": backend})
        assert holder.stdout
        return holder, json.loads(holder.stdout.readline())


class Regions(Holding):
    def test_shows_each_region_once_with_its_facts(self) -> None:
        for backend, guarantee in BACKENDS.items():
            holder, said = self.hold(backend)
            listing = report()
            process = find(listing, holder.pid)
            regions = {region["name"]: region for region in process["regions"]}
            self.assertEqual(
                [(r["name"], r["memory"], r["size"]) for r in process["regions"]],
                [(ODD_NAME, "shared", 2176 * KIB), ("private", "private", 2112 * KIB),
                 ("slots", "shared", said["pool"]), ("descriptor", "shared", 128 * KIB),
                 ("in place", "private", 64 * KIB)])
            self.assertEqual(process["bytes"], 4480 * KIB + said["pool"])
            self.assertEqual((process["uid"], process["command"]), (os.getuid(), "hold\033[2J"))
            self.assertEqual(regions[ODD_NAME]["huge_bytes"], said["shared_huge"])
            self.assertEqual(regions["private"]["huge_bytes"], said["private_huge"])
            self.assertEqual(regions[ODD_NAME]["node"], said["node"])
            for name, region in regions.items():
                unmapped = backend == "fallback" and name == "descriptor"
                self.assertEqual((region["backend"], region["guarantee"]),
                                 (backend, "pageable" if unmapped else guarantee))
            self.assertEqual(process["locked_bytes"],
                             process["bytes"] - 128 * KIB if backend == "fallback" else 0)

            inherited = find(listing, said["child"])["regions"]
            self.assertIn(regions[ODD_NAME]["id"], [region["id"] for region in inherited])
            self.assertNotIn("private", [region["memory"] for region in inherited])
            # Programs beside this one may be halfway through mapping theirs: the largest counts.
            sizes = dict(sorted(((region["backend"], region["id"]), region["size"])
                                for each in listing["processes"] for region in each["regions"]))
            self.assertEqual(listing["bytes"], sum(sizes.values()))

    @tap.need_system
    def test_totals_stand_against_the_caps(self) -> None:
        cap = Path("/sys/module/pinbuf/parameters/max_user_bytes")
        self.addCleanup(cap.write_text, cap.read_text())
        cap.write_text("100M")
        holder, _ = self.hold("device")
        listing = report()
        held, module = find(listing, holder.pid)["bytes"], listing["module"]
        self.assertEqual(module["user_limit"], 100 * KIB * KIB)
        self.assertEqual(module["total_limit"], int(cap.with_name("max_total_bytes").read_text()))
        self.assertEqual([(user["uid"], user["bytes"]) for user in module["users"]], [(0, held)])
        self.assertEqual(module["total_bytes"], held + module["unlisted_bytes"])
        self.assertIn("of 100 MiB", tap.run(tap.PINBUF, "list").stdout)

    @tap.need_root
    def test_another_user_sees_only_the_total(self) -> None:
        holder, _ = self.hold("auto")
        # That user may not be able to reach the build directory.
        with tap.PINBUF.open("rb") as program:
            listing = json.loads(tap.run(f"/proc/self/fd/{program.fileno()}", "list", "--json",
                                         user=65534, group=65534, extra_groups=[],
                                         pass_fds=[program.fileno()]).stdout)
        self.assertIsNone(find(listing, holder.pid))
        if tap.HAS_DEVICE:
            self.assertGreater(listing["module"]["unlisted_bytes"], 4480 * KIB)


class Output(Holding):
    def test_text_is_safe_for_a_terminal(self) -> None:
        holder, _ = self.hold("auto")
        text = tap.run(tap.PINBUF, "list").stdout
        self.assertIn(f"{holder.pid} hold\\x1b[2J (", text)
        self.assertNotIn("\033", text)
        self.assertRegex(text, rf"2\.1 MiB +\d+% +\d+ +{tap.GUARANTEE} +shared +\d+ +a \"b\",id=1")

    def test_watch_follows_changes_and_ends_with_its_reader(self) -> None:
        holder, _ = self.hold("auto")
        watch = self.start(tap.PINBUF, "list", "--watch", "--json")
        assert watch.stdout
        self.assertIsNotNone(find(json.loads(watch.stdout.readline()), holder.pid))
        holder.communicate()
        later = (find(json.loads(watch.stdout.readline()), holder.pid) for _ in range(60))
        self.assertIn(None, later)
        watch.stdout.close()
        self.assertEqual(watch.wait(), -signal.SIGPIPE)

    def test_names_that_pose_as_ours_do_no_harm(self) -> None:
        for name in ("pinbuf:\n\033[2J\udcff" + "x" * 200, "pinbuf-private:ffffffffffffffff+2:",
                     "pinbuf-pin:1", "pinbuf-"):
            fd = os.memfd_create(name)
            self.addCleanup(os.close, fd)
            os.ftruncate(fd, 4096)
            self.enterContext(mmap.mmap(fd, 4096))
        self.assertEqual(find(report(), os.getpid())["bytes"], 4096)
        self.assertNotIn("\033", tap.run(tap.PINBUF, "list").stdout)

    def test_wrong_usage_is_named(self) -> None:
        self.assertIn("'all'", tap.run(tap.PINBUF, "list", "all", status=2).stderr)


if __name__ == "__main__":
    # A guest is slow to start programs, and the output is no different there.
    if "PINBUF_TEST_KERNEL" in os.environ:
        del Output
    tap.main()

#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""pinbuf load: its report, ranges, output, progress bar and errors."""
import json
import os
import pty
import random
import re
import subprocess
import zlib
from typing import Any

import tap

MODES = ("read", "direct", "auto", "map", "lazy")
MIB = 1 << 20


def crc(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


class Load(tap.TestCase):
    def setUp(self) -> None:
        super().setUp()
        self.data = random.Random(1).randbytes(3 * MIB + 73)
        self.file = self.dir / "model.bin"
        self.file.write_bytes(self.data)

    def report(self, *arguments: Any, **options: Any) -> Any:
        return json.loads(tap.run(tap.PINBUF, "load", "--json", *arguments, **options).stdout)

    def error(self, status: int, *arguments: Any, **options: Any) -> str:
        done = tap.run(tap.PINBUF, "load", *arguments, status=status, **options)
        self.assertEqual(done.stdout, "")
        return str(done.stderr)

    def test_every_mode_reports_size_guarantee_and_crc(self) -> None:
        for mode in MODES:
            report = self.report(self.file, "--mode", mode)
            self.assertEqual((report["size"], report["crc32"], report["mode"]),
                             (len(self.data), crc(self.data), mode))
            self.assertEqual(report["guarantee"], "pageable" if mode == "map" else tap.GUARANTEE)
            self.assertTrue(0 <= report["huge_share"] <= 1)

    def test_a_map_can_be_pinned(self) -> None:
        report = self.report(self.file, "--mode", "map", "--pin", "--may-change", "--range", "5:")
        self.assertEqual(report["crc32"], crc(self.data[5:]))
        self.assertEqual(report["guarantee"] == "pageable", tap.GUARANTEE == "pageable")
        self.assertIn("--mode map", self.error(2, self.file, "--pin"))

    def test_report_for_people_has_the_same_facts(self) -> None:
        text = tap.run(tap.PINBUF, "load", self.file).stdout
        for fact in (f"{len(self.data)} bytes", tap.GUARANTEE, crc(self.data), "2 MiB pages"):
            self.assertIn(fact, text)

    def test_crc_equals_zlibs_at_every_length_and_alignment(self) -> None:
        chance = random.Random(2)
        for size in (0, 1, 7, 8, 9, 8191, 8192, 8193, *chance.sample(range(8192, 70000), 20)):
            start = chance.randrange(64)
            report = self.report(self.file, "--mode=map", f"--range={start}:{size}")
            self.assertEqual(report["crc32"], crc(self.data[start:start + size]))

    def test_ranges_are_written_in_the_order_given(self) -> None:
        ranges = ["--range", "3m:", "--range", "0x10:1.5k", "--range", " 1 KiB : 2MB ",
                  "--range", "5:0"]
        wanted = self.data[3 * MIB:] + self.data[16:1552] + self.data[1024:1024 + 2 * MIB]
        for mode in MODES:
            output = self.dir / mode
            report = self.report(self.file, *ranges, "--mode", mode, "--output", output)
            self.assertEqual((report["size"], report["crc32"]), (len(wanted), crc(wanted)))
            self.assertTrue(output.read_bytes() == wanted)

    def test_several_files_are_summed_and_written_as_one(self) -> None:
        other = self.dir / "other.bin"
        other.write_bytes(self.data[::-1][:5000])
        files = [str(self.file), str(other), str(self.file)]
        wanted = b"".join(data[4096:] + data[:7]
                          for data in (self.data, other.read_bytes(), self.data))
        for mode in MODES:
            report = self.report(*files, "--range=4k:", "--range=0:7", "--mode", mode,
                                 "--output", self.dir / mode)
            self.assertEqual((report["file"], report["files"], report["ranges"], report["crc32"]),
                             (files[0], files, 6, crc(wanted)))
            self.assertTrue((self.dir / mode).read_bytes() == wanted)
        self.assertIn(str(other), self.error(1, self.file, other, "--range", "0:5001"))

    def test_output_that_cannot_be_replaced_needs_the_flag(self) -> None:
        output = self.dir / "closed" / "output"
        output.parent.mkdir()
        output.write_bytes(b"old")
        output.parent.chmod(0o555)
        self.addCleanup(output.parent.chmod, 0o755)
        unprivileged = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override"]
        command = [*unprivileged, tap.PINBUF, "load", self.file, "--output", output]
        self.assertIn("--overwrite", tap.run(*command, status=1).stderr)
        self.assertEqual(output.read_bytes(), b"old")
        tap.run(*command, "--overwrite")
        self.assertTrue(output.read_bytes() == self.data)

    def test_standard_output_gets_the_bytes_and_nothing_else(self) -> None:
        link = self.dir / "stdout"
        link.symlink_to("/proc/self/fd/1")
        for name in ("-", link):
            done = tap.run(tap.PINBUF, "load", self.file, "--output", name, "--json", text=False)
            self.assertTrue(done.stdout == self.data)
            self.assertEqual(json.loads(done.stderr)["crc32"], crc(self.data))
        self.assertTrue(link.is_symlink())

    def test_file_can_be_its_own_output(self) -> None:
        self.report(self.file, "--mode", "map", "--range", "30:43", "--output", self.file)
        self.assertEqual(self.file.read_bytes(), self.data[30:73])

    def test_pipe_is_read_up_to_a_limit(self) -> None:
        for name in ("-", "/dev/stdin"):
            report = self.report(name, "--range", "30:", input=self.data, text=False)
            self.assertEqual(report["crc32"], crc(self.data[30:]))
        self.assertIn("--unsized-limit", self.error(1, "/dev/zero", "--unsized-limit", "1m"))

    def test_low_limit_gives_pageable_memory_and_a_warning_unless_more_is_required(self) -> None:
        self.file.write_bytes(self.data * 4)
        command = [*tap.with_memlock(8 * MIB), tap.PINBUF, "load", self.file, "--json"]
        fallback = {"PINBUF_BACKEND": "fallback"}
        done = tap.run(*command, env=fallback | {"PINBUF_REQUIRE": ""})
        report = json.loads(done.stdout)
        self.assertEqual((report["guarantee"], report["crc32"]), ("pageable", crc(self.data * 4)))
        self.assertIn("warning: the memory is pageable", done.stderr)
        done = tap.run(*command, status=1, env=fallback | {"PINBUF_REQUIRE": "locked"})
        self.assertIn("ulimit -l", done.stderr)

    def test_bar_is_drawn_on_a_terminal_only_and_wiped(self) -> None:
        self.assertEqual(tap.run(tap.PINBUF, "load", self.file).stderr, "")
        for mode in ("read", "direct", "lazy"):
            ours, theirs = pty.openpty()
            with subprocess.Popen([tap.PINBUF, "load", self.file, self.file, "--mode", mode],
                                  stdout=subprocess.DEVNULL, stderr=theirs):
                pass
            os.write(theirs, b"END")
            screen = b""
            while not screen.endswith(b"END"):
                screen += os.read(ours, 4096)
            os.close(theirs)
            os.close(ours)
            self.assertRegex(screen, rb"(?s)loading   0% \[ +\].*loading 100% \[#+\].*\r +\r")
            self.assertEqual({b"6.0 MiB"}, set(re.findall(rb"of (\S+ \w+)", screen)))

    def test_odd_name_stays_text(self) -> None:
        odd = self.file.rename(self.dir / 'a"\x1b[2J\n')
        self.assertEqual(self.report(odd)["file"], str(odd))
        self.assertIn('a"\\x1b[2J\\x0a', tap.run(tap.PINBUF, "load", odd).stdout)
        self.assertNotIn("\x1b", self.error(1, odd, "--range", "1g:1"))

    def test_failures_name_their_cause(self) -> None:
        self.assertIn(str(self.dir / "none"), self.error(1, self.dir / "none"))
        self.assertIn("Is a directory", self.error(1, self.dir))
        self.assertIn(str(len(self.data)), self.error(1, self.file, "--range", "3m:74"))
        with open("/dev/full", "r+b", buffering=0) as full:
            done = tap.run(tap.PINBUF, "load", self.file, "--output", "-", status=1, stdout=full)
        self.assertIn("No space left", done.stderr)

    def test_wrong_usage_exits_with_2(self) -> None:
        self.error(2)
        for option, text in (("--range", "5"), ("--range", "-1:4"), ("--range", "0:4x"),
                             ("--range", ":4"), ("--range", "1:2:3"), ("--mode", "fast"),
                             ("--unsized-limit", "0")):
            self.assertIn(option, self.error(2, self.file, option, text))
        self.assertIn("--range", tap.run(tap.PINBUF, "load", "--help").stdout)


if __name__ == "__main__":
    tap.main()

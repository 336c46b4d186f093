#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Every public call has a man page, and the pages are well formed."""
import re
import shutil

import tap
from tap import BUILD, TOP, run


class Pages(tap.TestCase):
    def generate(self, top=TOP, **options):
        return run("/usr/bin/python3", "-B", TOP / "Documentation/man/generate.py",
                   self.dir / "man", "1.0.0", cwd=top, **options)

    def show(self, *page):
        done = run("man", "--warnings=w", "-M", self.dir / "man", *page,
                   env={"MANWIDTH": "120", "LC_ALL": "C.UTF-8", "MAN_DISABLE_SECCOMP": "1"})
        self.assertEqual(done.stderr, "", page)
        return " ".join(done.stdout.split())

    def test_every_exported_call_has_a_page(self):
        self.generate()
        listing = run("nm", "-D", "--defined-only", BUILD / "libpinbuf-preload.so").stdout
        calls = re.findall(r" T (pinbuf_\w+)", listing)
        self.assertIn("pinbuf_load", calls)
        for call in calls:
            self.assertIn(f".SS {call}()", (self.dir / f"man/man3/{call}.3").read_text())

    def test_pages_format_without_warnings(self):
        self.generate()
        for page in self.dir.glob("man/*/*"):
            if not page.is_symlink():
                self.assertIn("SEE ALSO", self.show("-l", page))

    def test_man_finds_a_call_the_command_and_the_device(self):
        self.generate()
        self.assertIn("int pinbuf_free(void *ptr);", self.show("pinbuf_free"))
        self.assertRegex(self.show("libpinbuf"), "DESCRIPTION Most programs .*? pinbuf_new, ")
        self.assertIn("--range LOW:HIGH", self.show("1", "pinbuf"))
        self.assertIn("struct pinbuf_ioc_create {", self.show("4", "pinbuf"))

    def test_call_without_a_fitting_comment_fails_the_build(self):
        header = shutil.copytree(TOP / "include", self.dir / "include") / "pinbuf/malloc.h"
        original = header.read_text()
        for changed, complaint in (
                (original + "int pinbuf_secret(void);\n", "pinbuf_secret() has no"),
                (original.replace("trim(void)", "trim(int how)"), "@ lines of pinbuf_trim")):
            header.write_text(changed)
            self.assertIn(complaint, self.generate(self.dir, status=1).stderr)


if __name__ == "__main__":
    tap.main()

#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What all subcommands share: help, usage errors, exit statuses and escaping."""
import json
import re

import tap
from tap import PINBUF, run


def subcommands():
    return re.findall(r"^  (\w+) ", run(PINBUF, "--help").stdout, re.MULTILINE)


class Command(tap.TestCase):
    def test_help_lists_the_subcommands(self):
        self.assertLessEqual({"doctor", "load", "run", "verify"}, set(subcommands()))

    def test_each_subcommand_has_help(self):
        for name in subcommands():
            done = run(PINBUF, name, "--help")
            self.assertTrue(done.stdout.startswith(f"usage: pinbuf {name} "), done.stdout)
            self.assertEqual(done.stderr, "")

    def test_version_is_that_of_the_header(self):
        version = run(PINBUF, "--version").stdout.split()[1]
        header = tap.TOP / "include/pinbuf/base.h"
        self.assertIn(f'PINBUF_VERSION "{version}"', header.read_text())

    def test_wrong_usage_exits_with_2(self):
        cases = [[], ["mend"], ["doctor", "extra"], ["verify", "extra"], ["verify", "--dir"],
                 ["doctor", "--json=yes"], ["run"], ["run", "--range"]]
        cases += [[name, option] for name in subcommands() for option in ("--nonsense", "-Z")]
        for arguments in cases:
            done = run(PINBUF, *arguments, status=2)
            self.assertEqual(done.stdout, "")
            self.assertIn("--help", done.stderr)

    def test_unknown_option_is_the_one_that_is_named(self):
        for word in "-watch", "-w", "--wait", "--json=yes":
            for arguments in [word], ["--json", word], [word, "--json"], ["--json", "x", word]:
                done = run(PINBUF, "list", *arguments, status=2)
                self.assertIn(f"unknown option '{word}'", done.stderr)

    def test_output_that_cannot_be_written_is_a_failure(self):
        with open("/dev/full", "w") as full:
            for arguments in ["--help"], ["doctor"], ["list"], ["load", "--help"]:
                done = run(PINBUF, *arguments, stdout=full, status=1)
                self.assertEqual(done.stderr.count("No space"), 1, arguments)

    def test_controls_never_reach_the_terminal(self):
        text = run(PINBUF, b"\x1b[2J\n\xff\xc2\x9b\xe2\x80\xae\xc3\xa9", status=2).stderr
        self.assertIn(r"\x1b[2J\x0a\xff\xc2\x9b\xe2\x80\xae" + "é", text)

    def test_any_path_stays_one_json_string(self):
        directory = self.dir / '"\\\n\x1bé\udcff'
        directory.mkdir()
        done = run(*tap.without("sys_admin"), PINBUF, "verify", "--json", "--dir", directory)
        report = json.loads(done.stdout)
        self.assertIn('"\\\n\x1bé\ufffd', report["checks"][-1]["detail"])

    def test_manual_has_every_option(self):
        manual = (tap.TOP / "Documentation/command.md").read_text()
        for name in subcommands():
            section = next(part for part in manual.split("\n## ")[1:]
                           if re.match(rf"(pinbuf .*\b|.*\n\n`pinbuf ){name}\b", part))
            for option in re.findall(r"^ +(--[\w-]+)", run(PINBUF, name, "--help").stdout, re.M):
                self.assertIn(option, section, name)

    def complete(self, *words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _pinbuf; ' \
                 'printf "%s\\n" "${COMPREPLY[@]}"'
        return run("bash", "-c", script, tap.TOP / "tools/install/completion.bash", PINBUF, *words,
                   cwd=self.dir).stdout.split()

    def test_shell_completes_commands_options_and_modes(self):
        self.assertEqual(self.complete("do"), ["doctor"])
        self.assertEqual(self.complete("run", "--s"), ["--stats", "--strict"])
        self.assertEqual(self.complete("load", "--mode", "d"), ["direct"])
        self.assertIn("true", self.complete("run", "--range", "1", "--", "tru"))


if __name__ == "__main__":
    tap.main()

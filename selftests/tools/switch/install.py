#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""pinbuf.install(), and python -m pinbuf."""
import with_torch  # noqa: F401

import contextlib
import errno
import io
import sys
from unittest import mock

import numpy
import safetensors
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import tap
from binding import MIB, TestCase, pinbuf

SCRIPT = """
import sys
assert not {"numpy", "safetensors", "torch"} & set(sys.modules)
import neighbour, pinbuf, safetensors.numpy
print(__name__, sys.argv[1:], pinbuf.lookup(safetensors.numpy.load_file("file")["x"]).kind)
sys.exit(3)
"""


class Switch(TestCase):
    """safetensors is imported before the switch, and torch after it."""

    def setUp(self):
        super().setUp()
        pinbuf.install()
        self.path, self.values = self.dir / "file", numpy.arange(MIB).reshape(4, -1)
        save_file({"x": self.values}, self.path)

    def test_names_that_were_imported_earlier_are_switched(self):
        with safe_open(self.path, "np") as file:
            self.assertIsInstance(file, safetensors.safe_open)
            for loaded in file.get_tensor("x"), file.get_slice("x")[:], load_file(self.path)["x"]:
                self.assertTrue((loaded == self.values).all())
                self.assertEqual(pinbuf.lookup(loaded).kind, "map")
        with mock.patch("pinbuf.safetensors.numpy.save_file") as ours:
            save_file({}, self.path)
        ours.assert_called_once_with({}, self.path)

    @tap.need_locked
    def test_pinned_copies_on_request_and_a_changed_file_is_an_error(self):
        pinbuf.install(pin_memory=True)
        with safe_open(self.path, "np") as file:
            block = pinbuf.lookup(loaded := file.get_tensor("x"))
            with self.path.open("ab") as end:
                end.write(b"more")
            with self.refused(errno.EIO):
                file.get_tensor("x")
        self.assertEqual((block.kind, block.guarantee), ("heap", tap.GUARANTEE))
        self.assertTrue((loaded == self.values).all())

    def test_what_we_refuse_goes_to_the_original(self):
        pinbuf.install(pin_memory=True)
        with mock.patch("pinbuf._switch.room", return_value=mock.Mock(memory_bytes=MIB)):
            self.assertIsNone(pinbuf.lookup(load_file(self.path)["x"]))
        self.addCleanup(pinbuf.set_limit, None)
        pinbuf.trim()
        pinbuf.set_limit(1)
        loaded = load_file(self.path)["x"]
        self.assertTrue((loaded == self.values).all())
        self.assertIsNone(pinbuf.lookup(loaded))

    def test_it_tells_on_request_what_it_takes_and_why_not(self):
        self.addCleanup(pinbuf.install)
        (self.dir / "old").write_bytes((2).to_bytes(8, "little") + b"{}")
        with contextlib.redirect_stderr(io.StringIO()) as told:
            for verbose in False, True:
                pinbuf.install(verbose=verbose)
                load_file(self.path)
                self.assertEqual(load_file(self.dir / "old"), {})
        self.assertRegex(told.getvalue(), r"\A.*file' is mapped\n.*old' is left .*not padded.*\n\Z")

    def test_exceptions_are_the_originals(self):
        with safe_open(self.path, "np") as file:
            self.assertRaises(safetensors.SafetensorError, file.get_tensor, "absent")
        self.assertRaises(safetensors.SafetensorError, file.keys)
        self.assertRaises(safetensors.SafetensorError, save_file, {}, self.dir / "absent/file")
        self.path.write_bytes(b"damaged")
        self.assertRaises(safetensors.SafetensorError, load_file, self.path)

    def test_loaders_that_pin_use_our_slots_also_after_accelerate_has_rebuilt_them(self):
        import accelerate
        from pinbuf.torch import DataLoader
        from torch.utils import data

        prepare = accelerate.Accelerator(cpu=True).prepare
        for loader, is_ours in ((data.DataLoader(self.values), False),
                                (data.DataLoader(self.values, pin_memory=True), True),
                                (prepare(DataLoader(self.values, num_workers=1)), True)):
            for batch, row in zip(loader, self.values, strict=True):
                self.assertTrue((batch.numpy() == row).all())
                self.assertEqual(bool(pinbuf.lookup(batch)), is_ours)

    def test_a_script_or_a_module_runs_as_under_python(self):
        (self.dir / "scripts").mkdir()
        (self.dir / "scripts/neighbour.py").touch()
        (self.dir / "scripts/script.py").write_text(SCRIPT)
        (self.dir / "scripts/file").symlink_to(self.path)
        command = sys.executable, "-m", "pinbuf"
        for words, folder in (["scripts/script.py"], ""), (["-m", "script"], "scripts"):
            done = tap.run(*command, *words, "-m", "--", "a b", cwd=self.dir / folder, status=3)
            self.assertEqual(done.stdout, "__main__ ['-m', '--', 'a b'] map\n")
        self.assertIn("no file 'absent'", tap.run(*command, "absent", status=2).stderr)


if __name__ == "__main__":
    tap.main()

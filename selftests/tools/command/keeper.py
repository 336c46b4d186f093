#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""pinbuf keep, put, get, drop and kept, and the keeper under a stand-in for systemd."""
import errno
import json
import os
import random
import re
import socket
import struct
import subprocess
import sys
import zlib
from pathlib import Path
from unittest import mock

import tap
from keeping import start_keeper
from tap import PINBUF, run

DATA = random.Random(1).randbytes(300_001)


def get(name, *prefix):
    return json.loads(run(*prefix, PINBUF, "get", "--json", "--", name).stdout)


def kept():
    return json.loads(run(PINBUF, "kept", "--json").stdout)["buffers"]


def put(name, data, *options):
    run(PINBUF, "put", *options, "--", name, "-", input=data, text=False)


def crc(data):
    return f"{zlib.crc32(data):08x}"


class Commands(tap.TestCase):
    def test_files_of_every_kind_come_back_whole(self):
        start_keeper(self)
        (self.dir / "data").write_bytes(DATA)
        (self.dir / "empty").touch()
        for path in self.dir / "data", self.dir / "empty", Path("/proc/version"):
            data = path.read_bytes()
            run(PINBUF, "put", "name", path)
            self.assertEqual(get("name"), {"name": "name", "size": len(data), "crc32": crc(data),
                                           "guarantee": tap.GUARANTEE})
            run(PINBUF, "get", "name", "--output", self.dir / "copy")
            self.assertEqual((self.dir / "copy").read_bytes(), data)
        put("name", DATA)
        self.assertEqual(run(PINBUF, "get", "name", "--output", "-", text=False).stdout, DATA)
        run(PINBUF, "drop", "name")
        for command in "get", "drop":
            self.assertIn("no such name", run(PINBUF, command, "name", status=1).stderr)

    def test_listing_shows_names_as_text(self):
        start_keeper(self)
        put("-\x1b[2J\n", b"abc", "--tag", "v1", "--writable")
        [entry] = kept()
        self.assertTrue(0 < entry.pop("age") < 600)
        self.assertEqual(entry, {"name": "-\x1b[2J\n", "tag": "v1", "size": 3, "writable": True,
                                 "guarantee": tap.GUARANTEE, "owner": os.geteuid(),
                                 "filling": False})
        self.assertRegex(run(PINBUF, "kept").stdout.splitlines()[1],
                         rf"^ +3 B +{tap.GUARANTEE} +writable +\S+ +0:\d\d:\d\d  -\\x1b\[2J\\x0a$")

    def test_shell_completes_names_and_runs_none(self):
        start_keeper(self)
        for name in "llama", "l$(touch planted)", "other":
            put(name, b"")
        script = 'source "$0"; COMP_WORDS=("$1" get l); COMP_CWORD=2; _pinbuf; ' \
                 'printf "%s\\n" "${COMPREPLY[@]}"'
        done = run("bash", "-c", script, tap.TOP / "tools/install/completion.bash", PINBUF,
                   cwd=self.dir)
        self.assertEqual(done.stdout.splitlines(), ["l$(touch planted)", "llama"])
        self.assertFalse((self.dir / "planted").exists())

    def test_guarantee_is_the_one_that_holds(self):
        os.environ["PINBUF_BACKEND"] = "fallback"
        self.addCleanup(os.environ.pop, "PINBUF_BACKEND")
        cannot_lock = tap.with_memlock(0)
        for prefix, expected in ([], "locked"), (cannot_lock, "pageable"):
            keeper = start_keeper(self, prefix=prefix)
            put("name", DATA)
            self.assertEqual(kept()[0]["guarantee"], expected)
            self.assertEqual(get("name", *cannot_lock)["guarantee"], expected)
            self.assertEqual(get("name")["guarantee"], "locked")
            keeper.terminate()
            keeper.wait()

    def test_socket_is_private_and_only_a_dead_one_is_replaced(self):
        path = self.dir / "keeper"
        keeper = start_keeper(self)
        self.assertEqual(path.stat().st_mode & 0o777, 0o600)
        self.assertIn("already", run(PINBUF, "keep", status=1).stderr)
        keeper.kill()
        keeper.wait()
        self.assertIn('"pinbuf keep"', run(PINBUF, "put", "a", "/dev/zero", status=1).stderr)
        keeper = start_keeper(self)
        keeper.terminate()
        self.assertEqual((keeper.wait(), path.exists()), (0, False))
        path.write_text("mine")
        self.assertIn("no socket", run(PINBUF, "keep", status=1).stderr)
        self.assertEqual(path.read_text(), "mine")

    def test_log_has_a_line_for_each_name_that_comes_or_goes(self):
        keeper = start_keeper(self, stderr=subprocess.PIPE)
        put("a\n", b"abc")
        put("a\n", b"", "--private")
        run(PINBUF, "drop", "a\n")
        keeper.terminate()
        size = r'"a\x0a": {} B of user ' + str(os.geteuid())
        self.assertEqual(keeper.stderr.read().decode().splitlines(), [
            f"kept {size.format(3)}", f"superseded {size.format(3)}",
            f"kept {size.format(0)}, private", f"dropped {size.format(0)}, private"])

    def test_system_s_unit_allows_half_of_the_memory(self):
        unit = (tap.TOP / "tools/install/systemd/system/pinbuf-keeper.service.in").read_text()
        start_keeper(self, *re.search(r'pinbuf" keep(.*)', unit)[1].replace("%%", "%").split())
        half = os.sysconf("SC_PHYS_PAGES") // 2 * os.sysconf("SC_PAGE_SIZE")
        for size, error in (half, 0), (half + 1, errno.EDQUOT):
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
                client.connect(os.environ["PINBUF_KEEPER"])
                client.send(struct.pack("8sIIQQ32x960s", b"PINBUFKP", 1, 5, 0, size, b"name"))
                self.assertEqual(struct.unpack_from("I", client.recv(1024), 48), (error,))

    def with_own_run(self, script, *arguments):
        """Run a script that has a /run to itself."""
        if os.geteuid():
            self.skipTest("needs root")
        return run("unshare", "-m", "sh", "-ec", f"mount -t tmpfs none /run; {script}", *arguments,
                   env={"XDG_RUNTIME_DIR": "/run", "PATH": f"{self.dir}:{os.environ['PATH']}"})

    def test_clients_find_the_system_s_keeper_and_show_its_other_users_nothing(self):
        done = self.with_own_run("""mkdir /run/pinbuf; unset PINBUF_KEEPER
            PINBUF_KEEPER=/run/pinbuf/keeper timeout 100 "$0" keep & trap 'kill $!' EXIT
            until "$0" kept >/dev/null; do kill -0 $!; sleep 0.01; done
            PINBUF_KEEPER=/run/pinbuf/keeper "$0" put open /dev/null
            "$0" get open >/dev/null; "$0" put own /dev/null; "$0" kept --json""", PINBUF)
        self.assertEqual([(each["name"], "private" in each)
                          for each in json.loads(done.stdout)["buffers"]],
                         [("open", False), ("own", True)])

    def test_package_stops_the_keepers_when_it_is_removed_but_not_for_an_upgrade(self):
        (self.dir / "deb-systemd-invoke").symlink_to("/bin/echo")
        done = self.with_own_run('mkdir -p /run/systemd/system; sh "$0" upgrade; sh "$0" remove',
                                 tap.TOP / "debian/pinbuf-tools.prerm")
        self.assertEqual(done.stdout.splitlines(), [
            f"--{scope} stop pinbuf-keeper.socket pinbuf-keeper.service"
            for scope in ("system", "user")])

    def test_users_that_the_keeper_cannot_tell_apart_get_no_private_name(self):
        if os.geteuid():
            self.skipTest("needs root")
        start_keeper(self, prefix=["unshare", "--user"])
        self.assertIn("user namespace",
                      run(PINBUF, "put", "--private", "a", "/dev/null", status=1).stderr)

    def test_wrong_usage_exits_with_2(self):
        for arguments in (["put", "a"], ["get"], ["drop", "a", "b"], ["kept", "a"],
                          ["keep", "--limit", "much"], ["keep", "--permissions", "999"],
                          ["keep", "--limit", "101%"], ["get", "a", "--timeout", "soon"]):
            run(PINBUF, *arguments, status=2)


# Puts the descriptors that it is given at 3, 4, ..., as systemd does, and becomes the keeper.
LAUNCH = """
import fcntl, os, sys
high = [fcntl.fcntl(int(fd), fcntl.F_DUPFD_CLOEXEC, 500) for fd in sys.argv[2:]]
os.closerange(3, 500)
for number, fd in enumerate(high, 3):
    os.dup2(fd, number)
os.execve(sys.argv[1], ["pinbuf", "keep"], os.environ | {"LISTEN_PID": str(os.getpid())})
"""


class Systemd(tap.TestCase):
    """The test plays systemd: it owns the socket, hears the notices and holds the store."""

    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.dict(os.environ, PINBUF_KEEPER=str(self.dir / "keeper")))
        self.listener = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self.listener.bind(str(self.dir / "keeper"))
        self.listener.listen()
        self.notices = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.notices.bind(str(self.dir / "notices"))
        self.notices.settimeout(60)
        self.store, self.keeper = {}, None
        self.restart()

    def hear(self):
        text, fds, *_ = socket.recv_fds(self.notices, 4096, 1)
        notice = dict(line.split("=") for line in text.decode().splitlines())
        if "FDSTORE" in notice:
            self.assertNotIn(notice["FDNAME"], self.store)
            self.store[notice["FDNAME"]] = self.enterContext(open(fds[0], "rb"))
        if "FDSTOREREMOVE" in notice:
            self.store.pop(notice["FDNAME"]).close()
        return notice

    def catch_up(self):
        self.notices.sendto(b"MARK=1", str(self.dir / "notices"))
        while "MARK" not in self.hear():
            pass

    def restart(self):
        if self.keeper:
            self.keeper.kill()
            self.keeper.wait()
        passed = list({"keeper": self.listener, **self.store}.items())
        random.Random(len(passed)).shuffle(passed)
        fds = [each.fileno() for _, each in passed]
        self.keeper = self.enterContext(subprocess.Popen(
            [sys.executable, "-S", "-c", LAUNCH, PINBUF, *map(str, fds)], pass_fds=fds,
            env=os.environ | {"NOTIFY_SOCKET": str(self.dir / "notices"),
                              "LISTEN_FDS": str(len(fds)),
                              "LISTEN_FDNAMES": ":".join(name for name, _ in passed)}))
        self.addCleanup(self.keeper.kill)
        while "READY" not in self.hear():
            pass

    def test_restart_loses_no_buffer(self):
        for name, data, *options in (("a:\n", b"old"), ("a:\n", DATA, "--tag", "v1"),
                                     ("b", b"", "--writable", "--private"), ("dropped", b"x")):
            put(name, data, *options)
            self.catch_up()
        run(PINBUF, "drop", "dropped")
        self.catch_up()
        self.assertEqual(len(self.store), 4)
        before = kept()
        for _ in range(2):
            self.restart()
        after = kept()
        for old, new in zip(before, after):
            self.assertLess(old.pop("age"), new.pop("age"))
        self.assertEqual(before, after)
        self.assertEqual(get("a:\n")["crc32"], crc(DATA))

    def test_kill_at_any_step_of_a_replacement_leaves_one_whole_version(self):
        put("name", b"old")
        self.catch_up()
        states = [{name: os.dup(each.fileno()) for name, each in self.store.items()}]
        put("name", b"new")
        for _ in range(4):
            self.hear()
            states.append({name: os.dup(each.fileno()) for name, each in self.store.items()})
        for state, expected in zip(states, (b"old", b"old", b"new", b"new", b"new")):
            self.store = {name: self.enterContext(open(fd, "rb")) for name, fd in state.items()}
            self.restart()
            self.assertEqual((get("name")["crc32"], len(self.store)), (crc(expected), 2))

    def test_names_may_share_a_region(self):
        run(sys.executable, "-c", "import pinbuf; shared = pinbuf.SharedBuffer.copy_of(b'abc');"
            "pinbuf.publish('a', shared); pinbuf.publish('b', shared); pinbuf.withdraw('a')",
            env={"PYTHONPATH": str(tap.BUILD / "python")})
        self.catch_up()
        self.restart()
        self.assertEqual(get("b")["crc32"], crc(b"abc"))


class Units(tap.TestCase):
    def test_systemd_finds_no_fault_in_them(self):
        for kind in "system", "user":
            for unit in (tap.TOP / "tools/install/systemd" / kind).iterdir():
                (self.dir / unit.name.removesuffix(".in")).write_text(
                    unit.read_text().replace("@BINDIR@", str(tap.BUILD.resolve())))
            done = run("systemd-analyze", "verify", "--man=no", *self.dir.iterdir())
            self.assertNotIn("pinbuf", done.stderr)


if __name__ == "__main__":
    tap.main()

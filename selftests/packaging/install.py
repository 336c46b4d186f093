#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: timeout=1800
"""A stranger's path: clone, install or build packages, delete the clone, and use what is left."""
import functools
import json
import os
import shutil
import tempfile
import zlib
from pathlib import Path

import tap
from documents import examples_in, write_model
from tap import TOP, run

SCRATCH = tempfile.TemporaryDirectory()
HOME = Path(SCRATCH.name)
PREFIX = HOME / "prefix"
UNPACKED = HOME / "unpacked"
GROUP_ID = 4242

for variable in "O", "WERROR":
    os.environ.pop(variable, None)
if not tap.CAN_PIN:
    os.environ["PINBUF_REQUIRE"] = "none"


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def example(document, language):
    return next(each.code for each in examples_in(TOP / document) if each.language == language)


@functools.cache
def build_from_clone():
    """Everything that needs the checkout. Returns what it saw there."""
    clone, staged = HOME / "clone", HOME / "staged & spaced"
    make = functools.partial(run, "make", "-s", f"-j{os.cpu_count()}", "-C", clone)
    run("git", "clone", "--quiet", f"file://{TOP}", clone)
    seen = {"demo": make("demo").stdout}

    make("install", "install-module", f"DESTDIR={staged}")
    seen["installed"] = files_under(staged)
    make("uninstall", "uninstall-module", f"DESTDIR={staged}")
    seen["left"] = files_under(staged)

    make("install", "DESTDIR=/", f"PREFIX={PREFIX}")
    make("deb")
    for package in clone.glob("build/deb/*.deb"):
        run("dpkg-deb", "--extract", shutil.copy(package, HOME), UNPACKED)
    seen["changed"] = run("git", "-C", clone, "status", "--porcelain").stdout
    shutil.rmtree(clone)
    return seen


class FromClone(tap.TestCase):
    def setUp(self):
        super().setUp()
        self.seen = build_from_clone()
        self.dir.chmod(0o755)
        self.model = write_model(self.dir)
        (self.dir / "example.c").write_text(example("README.md", "c"))


class Checkout(FromClone):
    def test_make_demo_works(self):
        self.assertRegex(self.seen["demo"], "checked +all .*\nguarantee +(pinned|locked|pageable)")

    def test_building_changes_no_source(self):
        self.assertEqual(self.seen["changed"], "")

    def test_uninstall_removes_all_that_install_added(self):
        for path in ("bin/pinbuf", "lib/libpinbuf.so.1", "include/linux/pinbuf.h",
                     "share/man/man3/pinbuf_load.3", "share/bash-completion/completions/pinbuf"):
            self.assertIn(f"usr/local/{path}", self.seen["installed"])
        for folder in "modules-load.d", "modprobe.d":
            self.assertIn(f"usr/lib/{folder}/pinbuf.conf", self.seen["installed"])
        self.assertEqual(self.seen["left"], set())


class Installed(FromClone):
    prefix, libdir, sysroot = PREFIX, PREFIX / "lib", ""

    def use(self, *command):
        return run(*command, cwd=self.dir, env={
            "PKG_CONFIG_PATH": f"{self.libdir}/pkgconfig", "LD_LIBRARY_PATH": str(self.libdir),
            "PKG_CONFIG_SYSROOT_DIR": str(self.sysroot)})

    def test_readme_example_builds_with_pkg_config(self):
        for compiler, query in ("", ""), ("-static", "--static"):
            flags = self.use("sh", "-c", f"pkg-config {query} --cflags --libs pinbuf").stdout
            self.use("sh", "-c", f"cc {compiler} -o example example.c {flags}")
            self.use("./example", "model.bin")

    def test_readme_example_builds_with_cmake(self):
        (self.dir / "CMakeLists.txt").write_text(example("Documentation/install.md", "cmake") + """
            add_executable(static example.c)
            target_link_libraries(static pinbuf::static)
            add_executable(intercepted example.c)
            target_link_libraries(intercepted pinbuf::preload)
        """)
        self.use("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.use("cmake", "--build", "out")
        for program in "example", "static", "intercepted":
            self.use(f"out/{program}", "model.bin")

    def test_command_loads_a_file(self):
        report = json.loads(run(self.prefix / "bin/pinbuf", "load", self.model, "--json").stdout)
        self.assertEqual(report["crc32"], f"{zlib.crc32(self.model.read_bytes()):08x}")

    def test_command_finds_its_preload_library(self):
        done = run(self.prefix / "bin/pinbuf", "run", "--stats", "--range", "1:", "ls", "/")
        self.assertRegex(done.stderr, " blocks=[1-9]")


class Packages(Installed):
    prefix, libdir, sysroot = UNPACKED / "usr", UNPACKED / "usr/lib/x86_64-linux-gnu", UNPACKED

    def test_have_the_library_s_version_and_no_lintian_error(self):
        version = run(self.prefix / "bin/pinbuf", "--version").stdout.split()[1]
        packages = [path for path in HOME.glob(f"*_{version}_*.deb") if "dbgsym" not in path.name]
        self.assertEqual({path.name.split("_")[0] for path in packages},
                         {"libpinbuf1", "libpinbuf-dev", "pinbuf-tools", "pinbuf-dkms"})
        run("lintian", "--fail-on", "error", *packages)


class Dkms(FromClone):
    def build_module(self, kernel):
        headers = Path(run(TOP / "tools/vm/fetch", "headers", kernel).stdout.strip())
        release = (headers.parent / "release").read_text().strip()
        version = next(UNPACKED.glob("usr/src/pinbuf-*")).name.removeprefix("pinbuf-")
        tree = Path(tempfile.mkdtemp(dir=self.dir))
        run("/usr/sbin/dkms", "build", f"pinbuf/{version}", "-k", release,
            "--dkmstree", tree, "--sourcetree", UNPACKED / "usr/src", "--kernelsourcedir", headers)
        return next(tree.glob(f"pinbuf/{version}/{release}/*/module/pinbuf.ko*"))

    def check(self, kernel):
        output = run(TOP / "tools/vm/run", "--kernel", kernel, "--hardware", "none", "--",
                     TOP / "selftests/packaging/guest/use-module", self.build_module(kernel),
                     UNPACKED, GROUP_ID, cwd=self.dir,
                     env={"PINBUF_BACKEND": "device"}).stdout
        self.assertIn(f"node: 660 {GROUP_ID}\n", output)
        self.assertRegex(output, 'member: .*"guarantee": "pinned"')
        self.assertRegex(output, "stranger: .*usermod -aG pinbuf")

    def test_module_for_6_1_serves_its_group(self):
        self.check("6.1")

    def test_module_for_6_12_serves_its_group(self):
        self.check("6.12")


if __name__ == "__main__":
    tap.main()

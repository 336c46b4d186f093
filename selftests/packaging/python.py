#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""pip installs the Python package from a git URL, an sdist or a wheel, and its stubs are true."""
import shutil
import sys

import tap
from documents import examples_in
from tap import TOP, run

USE = """
import importlib.metadata, sys, numpy, pinbuf
assert pinbuf.__file__.startswith(sys.prefix)
assert pinbuf.__version__ == importlib.metadata.version("pinbuf")
with pinbuf.numpy_allocator():
    assert pinbuf.lookup(numpy.ones(3))
print(numpy.from_dlpack(pinbuf.load("data")[6:]).tobytes().decode())
"""
INTERCEPTED = """
import pinbuf
assert pinbuf.lookup(bytearray(3 << 20))
print(pinbuf.library_path())
"""
MISUSE = """
import pinbuf
part: pinbuf.Buffer = pinbuf.load("data", mode="map")[1:]
with pinbuf.SlotPool("1m", 2) as pool:
    pinbuf.copy(pool[pool.acquire()], part)
pinbuf.load("data", mode="quick")
"""


class Pip(tap.TestCase):
    def commit_working_tree(self, repository):
        """What is tested is the tree as it stands, committed or not."""
        files = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=TOP)
        for name in filter(None, files.stdout.split("\0")):
            if (TOP / name).is_file():
                (repository / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(TOP / name, repository / name)
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@invalid", *words,
                cwd=repository)

    def fresh_python(self, *options):
        run(sys.executable, "-m", "venv", *options, self.dir / "a venv")
        return [self.dir / "a venv/bin/python", "-I"]

    def test_package_from_a_git_url_works_alone_and_is_typed(self):
        repository, venv = self.dir / "repository", self.dir / "a venv"
        python = self.fresh_python("--system-site-packages", "--without-pip")
        self.commit_working_tree(repository)
        run(*python, "-m", "pip", "install", "--no-cache-dir", f"git+{repository.as_uri()}",
            env={"CFLAGS": "-O0"})
        shutil.rmtree(repository)

        (self.dir / "data").write_text("hello pinned")
        done = run(*python, "-c", USE, cwd=self.dir, env={"PINBUF_REQUIRE": "none"})
        self.assertEqual(done.stdout, "pinned\n")

        self.assertEqual(run(venv / "bin/pinbuf", "run", "--", *python, "-c", INTERCEPTED).stdout,
                         f"{venv}/lib/libpinbuf-preload.so.1\n")
        package, = venv.glob("lib/*/site-packages/pinbuf")
        for source in (TOP / "tools/python/pinbuf").rglob("*.*"):
            shipped = package / source.relative_to(TOP / "tools/python/pinbuf")
            self.assertTrue(source.suffix == ".pyc" or shipped.exists(), shipped)

        run(*python, "-m", "mypy.stubtest", "pinbuf._native", cwd=self.dir)
        done = run(*python, "-m", "mypy", "--strict", "-c", MISUSE, cwd=self.dir, status=1)
        self.assertRegex(done.stdout, r'\A<string>:6: error: Argument "mode".*\nFound 1 error')

    def test_wheel_from_the_sdist_runs_the_readmes_example_with_no_compiler(self):
        self.commit_working_tree(self.dir / "repository")
        run("make", "wheel", "O=build", cwd=self.dir / "repository", env={"CFLAGS": "-O0"})
        wheel, = self.dir.glob("repository/build/dist/*-manylinux*.whl")
        python, bare = self.fresh_python(), {"PATH": str(self.dir / "a venv/bin")}
        run(*python, "-m", "pip", "install", "--no-index", wheel, env=bare)
        shutil.rmtree(self.dir / "repository")
        run("pinbuf", "run", "--", *python, "-c", INTERCEPTED, env=bare)

        # torch is too large to install again.
        packages, = self.dir.glob("a venv/lib/*/site-packages")
        tests = run(TOP / "tools/dev/venv").stdout.strip()
        (packages / "torch.pth").write_text(f"{tests}/{packages.relative_to(self.dir / 'a venv')}")
        example = next(each for each in examples_in(TOP / "README.md") if each.language == "python")
        (self.dir / "example.py").write_text(example.code)
        self.assertIn("torch.Size", run(*python, "example.py", cwd=self.dir, env=bare).stdout)


if __name__ == "__main__":
    tap.main()

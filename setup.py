# SPDX-License-Identifier: MIT
"""For pip: the package in tools/python and the pinbuf command, which are built by make."""
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from setuptools import Extension, find_packages, setup  # type: ignore
from setuptools.command.build_ext import build_ext  # type: ignore

VERSION = re.findall(r'PINBUF_VERSION "(.*)"', Path("include/pinbuf/base.h").read_text())[0]
OUTPUT = Path("build/pip")
MADE = OUTPUT / "made"


class BuildWithMake(build_ext):  # type: ignore
    def build_extension(self, extension: Extension) -> None:
        # Objects from another Python must not be taken for fresh.
        shutil.rmtree(MADE, ignore_errors=True)
        self.spawn(["make", f"-j{len(os.sched_getaffinity(0))}", f"O={MADE}",
                    f"PYTHON={shlex.quote(sys.executable)}", "all", "python"])
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(MADE / "python/pinbuf/_native.so", target)
        shutil.copy(MADE / "python/pinbuf/libpinbuf-python.so", target.parent)


OUTPUT.mkdir(parents=True, exist_ok=True)
setup(
    version=VERSION,
    packages=find_packages("tools/python"),
    package_dir={"": "tools/python"},
    package_data={"": ["*.pyi", "py.typed", "*.cpp", "*.h"]},
    include_package_data=False,
    # "pinbuf run" looks for its library in ../lib.
    data_files=[("bin", [f"{MADE}/pinbuf"]),
                ("lib", [f"{MADE}/libpinbuf-preload.so.{VERSION.split('.')[0]}"])],
    license_files=["LICENSES/MIT*"],
    ext_modules=[Extension("pinbuf._native", sources=[])],
    cmdclass={"build_ext": BuildWithMake},
    options={"build": {"build_base": str(OUTPUT)}, "egg_info": {"egg_base": str(OUTPUT)}},
)

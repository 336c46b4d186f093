# SPDX-License-Identifier: MIT
"""For pip: the package in tools/python, whose extension is built by make."""
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from setuptools import Extension, setup  # type: ignore
from setuptools.command.build_ext import build_ext  # type: ignore

OUTPUT = Path("build/pip")


class BuildWithMake(build_ext):  # type: ignore
    def build_extension(self, extension: Extension) -> None:
        # Objects from another Python or NumPy must not be taken for fresh.
        shutil.rmtree(self.build_temp, ignore_errors=True)
        native = f"{self.build_temp}/python/pinbuf/_native.so"
        self.spawn(["make", f"-j{len(os.sched_getaffinity(0))}", f"O={self.build_temp}",
                    f"PYTHON={shlex.quote(sys.executable)}", native])
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(native, target)


OUTPUT.mkdir(parents=True, exist_ok=True)
setup(
    version=re.findall(r'PINBUF_VERSION "(.*)"', Path("include/pinbuf/base.h").read_text())[0],
    packages=["pinbuf"],
    package_dir={"": "tools/python"},
    package_data={"pinbuf": ["*.pyi", "py.typed"]},
    include_package_data=False,
    license_files=["LICENSES/MIT*"],
    ext_modules=[Extension("pinbuf._native", sources=[])],
    cmdclass={"build_ext": BuildWithMake},
    options={"build": {"build_base": str(OUTPUT)}, "egg_info": {"egg_base": str(OUTPUT)}},
)

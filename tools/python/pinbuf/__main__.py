# SPDX-License-Identifier: MIT
"""Run a Python program after pinbuf.install()."""
import argparse
import os
import runpy
import sys

from ._switch import install


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pinbuf", description=__doc__)
    parser.add_argument("--pin-memory", action="store_true",
                        help="load files as pinned copies, rather than mapping them")
    parser.add_argument("--verbose", action="store_true",
                        help="tell which files and loaders pinbuf takes, or else why not")
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT names a module")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGUMENT]...")
    options = parser.parse_args()
    if not options.command:
        parser.error("name the script to run")
    sys.argv = options.command
    if not options.is_module and not os.path.exists(sys.argv[0]):
        parser.error(f"there is no file {sys.argv[0]!r}; put -m before the name of a module")

    install(pin_memory=options.pin_memory, verbose=options.verbose)
    if options.is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()

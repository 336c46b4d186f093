#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""The streaming example gets through 1 GiB as an ordinary user with 8 MiB of locked memory."""
import os
import random
import shutil
import zlib

import tap

MIB = 1 << 20
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


class StreamExample(tap.TestCase):
    def test_one_gib_under_8_mib_of_memlock(self) -> None:
        file, crc = self.dir / "model.bin", 0
        noise = random.Random(1).randbytes(MIB + 1024)
        with file.open("wb") as out:
            for index in range(1024):
                crc = zlib.crc32(noise[index:index + MIB], crc)
                out.write(noise[index:index + MIB])
        # That user may have no way into the source tree.
        program = shutil.copy(tap.BUILD / "examples/stream", self.dir)
        for path in (self.dir, file, program):
            os.chmod(path, 0o755)

        done = tap.run("prlimit", f"--memlock={8 * MIB}", *(NOBODY if os.geteuid() == 0 else []),
                       program, file,
                       env={"PINBUF_BACKEND": "fallback", "PINBUF_REQUIRE": "locked"})
        self.assertEqual(done.stdout, f"{1 << 30} bytes through locked memory, crc32 {crc:08x}\n")


if __name__ == "__main__":
    tap.main()

#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=guest,arm64
"""The main job: a real file of over 100 MiB arrives in pinned 2 MiB pages, with the right CRC."""
import json
import zlib
from pathlib import Path

import tap


class LoadPinned(tap.TestCase):
    def check(self, file: Path, mode: str, data: bytes) -> None:
        done = tap.run(tap.PINBUF, "load", file, "--json", "--mode", mode)
        report = json.loads(done.stdout)
        self.assertEqual(done.stderr, "")
        self.assertEqual((report["size"], report["guarantee"], report["crc32"], report["direct"]),
                         (len(data), "pinned", f"{zlib.crc32(data):08x}", mode == "direct"))
        self.assertGreater(report["huge_share"], 0.95)

    @tap.need_device
    def test_kernel_source_archive(self) -> None:
        archive = Path(tap.run(tap.TOP / "tools/vm/fetch", "source").stdout.strip())
        data = archive.read_bytes()
        self.assertGreater(len(data), 100 << 20)
        self.check(archive, "read", data)


if __name__ == "__main__":
    tap.main()

#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=guest,arm64
"""The main job: a real file of over 100 MiB arrives in pinned huge pages, with the right CRC."""
import json
import resource
import zlib
from pathlib import Path

import tap

HUGE_PAGE = resource.getpagesize() ** 2 // 8


def faults_of_loading(file: Path) -> int:
    file.read_bytes()  # a cold file is read ahead by faults of its own
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
    tap.run(tap.PINBUF, "load", file, "--json")
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt - before


class LoadPinned(tap.TestCase):
    def check(self, file: Path, mode: str, data: bytes) -> None:
        done = tap.run(tap.PINBUF, "load", file, "--json", "--mode", mode)
        report = json.loads(done.stdout)
        self.assertEqual(done.stderr, "")
        self.assertEqual((report["size"], report["guarantee"], report["crc32"], report["direct"]),
                         (len(data), "pinned", f"{zlib.crc32(data):08x}", mode == "direct"))
        # A large huge page is not spent on the file's tail.
        self.assertGreater(report["huge_share"], 0.99 - len(data) % HUGE_PAGE / len(data))

    @tap.need_device
    def test_kernel_source_archive(self) -> None:
        archive = Path(tap.run(tap.TOP / "tools/vm/fetch", "source").stdout.strip())
        data = archive.read_bytes()
        self.assertGreater(len(data), 100 << 20)
        self.check(archive, "read", data)

    @tap.need_device
    def test_a_huge_page_costs_one_fault(self) -> None:
        """Against a smaller file, which pays as much for starting the program and its threads."""
        faults = []
        for mebibytes in 64, 192:
            with (self.dir / "file").open("wb") as file:
                file.truncate(mebibytes << 20)
            # NUMA balancing now and then adds faults to a load.
            faults.append(min(faults_of_loading(self.dir / "file") for _ in range(3)))
        print(f"# {faults[1] - faults[0]} faults for {(128 << 20) // HUGE_PAGE} more huge pages")
        self.assertAlmostEqual(faults[1] - faults[0], (128 << 20) // HUGE_PAGE, delta=16)


if __name__ == "__main__":
    tap.main()

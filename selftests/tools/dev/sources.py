#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""The check of licence lines and layers refuses what it should."""
import tap

MIT = "// SPDX-License-Identifier: MIT\n"


class Sources(tap.TestCase):
    def check(self, name, text, status):
        (self.dir / name).parent.mkdir(parents=True, exist_ok=True)
        (self.dir / name).write_text(text)
        output = tap.run(tap.TOP / "tools/dev/check-sources", name, cwd=self.dir, status=status)
        self.assertEqual(name in output.stdout, bool(status))

    def test_licence_must_be_that_of_the_folder(self):
        self.check("lib/base/a.c", MIT, 0)
        self.check("lib/base/a.c", "int a;\n", 1)
        self.check("kmod/a.c", MIT, 1)

    def test_layer_includes_only_those_before_it(self):
        self.check("lib/alloc/a.c", MIT + '#include "region/region.h"\n', 0)
        for header in '"buffer/buffer.h"', "<copy/plan.h>", '"../file/a.h"', "<linux/pinbuf.h>":
            self.check("lib/alloc/a.c", f"{MIT}#include {header}\n", 1)

    def test_tools_include_only_public_headers(self):
        self.check("tools/pinbuf/a.c", MIT + "#include <pinbuf/pinbuf.h>\n", 0)
        for header in '"base/util.h"', '"../../lib/base/util.h"':
            self.check("tools/pinbuf/a.c", f"{MIT}#include {header}\n", 1)


if __name__ == "__main__":
    tap.main()

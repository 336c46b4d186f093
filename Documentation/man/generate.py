# SPDX-License-Identifier: MIT
"""Write the man pages: one for each header, with a link for each call; the command; the device.

usage: generate.py DIRECTORY VERSION
"""
import re
import sys
from pathlib import Path
from typing import Iterable, Iterator

import roff
from headers import Entry, Header, HeaderError, parse_header


def name_section(names: Iterable[str], summary: str) -> str:
    summary = re.sub(r"^[A-Z](?=[a-z ])", lambda found: found[0].lower(), summary)
    return f".SH NAME\n{', '.join(names)} \\- {roff.escape(summary)}"


def describe(entry: Entry) -> Iterator[str]:
    is_call = entry.kind == "function"
    yield roff.heading(f"{entry.name}()" if is_call else f"{entry.kind} {entry.name}", "SS")
    yield roff.prose(f"{entry.summary[0].upper()}{entry.summary[1:]}.")
    if entry.kind != "enum":
        yield roff.code(entry.declaration)
    for name, text in entry.members.items():
        yield roff.item(roff.prose(name if entry.kind == "enum" else f"@{name}"), roff.prose(text))
    yield from roff.from_kernel_doc(entry.text)


def describe_header(header: Header) -> Iterator[str]:
    yield roff.heading("DESCRIPTION")
    yield from roff.from_kernel_doc(header.text)
    for entry in header.entries:
        yield from describe(entry)
    if header.macros:
        yield roff.heading("CONSTANTS")
    for definitions, comment in header.macros:
        yield from roff.from_kernel_doc(comment)
        yield roff.code(definitions)


def see_also(*pages: str) -> str:
    return ".SH SEE ALSO\n" + ", ".join(re.sub(r"(.*)\(", r"\\fB\1\\fP(", page) for page in pages)


def library_page(header: Header, umbrella: Header) -> Iterator[str]:
    name = f"pinbuf/{header.path.name}"
    include = "pinbuf/pinbuf.h" if name in umbrella.path.read_text() else name
    library = "pinbuf-preload" if header.path.stem == "preload" else "pinbuf"
    yield name_section((entry.name for entry in header.functions), header.summary)
    yield roff.heading("SYNOPSIS")
    yield roff.code("\n".join([f"#include <{include}>\n",
                               *(entry.declaration for entry in header.functions)]))
    yield f".PP\nLink with {roff.bold('-l' + library)}."
    yield from describe_header(header)
    yield see_also("libpinbuf(3)")


def overview_page(umbrella: Header, headers: list[Header]) -> Iterator[str]:
    yield name_section(["libpinbuf"], umbrella.summary.removeprefix("libpinbuf: "))
    yield roff.heading("SYNOPSIS")
    yield roff.code("#include <pinbuf/pinbuf.h>\n\ncc ... $(pkg-config --cflags --libs pinbuf)")
    yield from describe_header(umbrella)
    for header in headers:
        yield roff.heading(header.summary, "SS")
        for entry in header.functions:
            yield roff.item(f"{roff.bold(entry.name)}(3)", roff.prose(entry.summary))
    yield see_also("pinbuf(1)", "pinbuf(4)")


def device_page(header: Header) -> Iterator[str]:
    yield name_section(["pinbuf"], header.summary)
    yield roff.heading("SYNOPSIS")
    yield roff.code("#include <linux/pinbuf.h>")
    yield from describe_header(header)
    yield see_also("pinbuf(1)", "libpinbuf(3)")


def command_page(manual: str) -> Iterator[str]:
    yield name_section(["pinbuf"], "inspect, test and use pinned memory")
    yield roff.heading("DESCRIPTION")
    yield from roff.from_markdown(re.sub(r"(?m)^# .*", "", manual, count=1))
    yield see_also("libpinbuf(3)", "pinbuf(4)")


def write_pages(directory: Path, version: str) -> None:
    def write(name: str, section: int, lines: Iterator[str]) -> Path:
        path = directory / f"man{section}" / f"{name}.{section}"
        path.parent.mkdir(parents=True, exist_ok=True)
        title = f'.TH {name.upper()} {section} "" "pinbuf {version}"\n.nr HY 0\n.nh\n.ad l'
        path.write_text("\n".join([title, *lines, ""]))
        return path

    umbrella = parse_header(Path("include/pinbuf/pinbuf.h"))
    headers = [header for header in map(parse_header, sorted(Path("include/pinbuf").glob("*.h")))
               if header.functions]
    for header in headers:
        page = write(header.functions[0].name, 3, library_page(header, umbrella))
        for entry in header.functions[1:]:
            page.with_stem(entry.name).symlink_to(page.name)
    write("libpinbuf", 3, overview_page(umbrella, headers))
    write("pinbuf", 4, device_page(parse_header(Path("include/uapi/linux/pinbuf.h"))))
    write("pinbuf", 1, command_page(Path("Documentation/command.md").read_text()))


if __name__ == "__main__":
    try:
        write_pages(Path(sys.argv[1]), sys.argv[2])
    except HeaderError as error:
        sys.exit(str(error))

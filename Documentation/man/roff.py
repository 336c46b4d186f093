# SPDX-License-Identifier: MIT
"""Writing the man macros, from kernel-doc's prose and from plain Markdown."""
import re
import textwrap
from typing import Iterator


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-")
    text = re.sub(r"[^\0-\x7f]", lambda found: rf"\[u{ord(found[0]):04X}]", text)
    return re.sub(r"(?m)^(?=[.'])", r"\\&", text)


def heading(title: str, macro: str = "SH") -> str:
    return f".{macro} {escape(title)}"


def code(text: str) -> str:
    return f".PP\n.in +4n\n.EX\n{escape(text.rstrip().expandtabs(8))}\n.EE\n.in"


def item(term: str, text: str) -> str:
    return f".TP\n{term}\n{text}"


def bold(text: str) -> str:
    return rf"\fB{escape(text)}\fP"


def prose(text: str) -> str:
    """A line of kernel-doc: @names are italic, and calls and constants bold."""
    text = re.sub(r"@(\w+)", r"\\fI\1\\fP", escape(" ".join(text.split())))
    return re.sub(r"\b(pinbuf_\w+(?=\()|PINBUF_\w+)", r"\\fB\1\\fP", text)


def from_kernel_doc(text: str) -> Iterator[str]:
    """Indented lines keep their layout."""
    for block in re.findall(r"(?m)(?:^[ \t].*\n?)+|(?:^\S.*\n?)+", text):
        if block[0].isspace():
            yield code(textwrap.dedent(block))
        else:
            yield ".PP\n" + re.sub(r"^(Return|Errors):", r"\\fB\1:\\fP", prose(block))


def inline(text: str) -> str:
    """A line of Markdown. Links keep only their words."""
    text = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", " ".join(text.split())).replace(r"\|", "|")
    return re.sub(r"`([^`]*)`|\*\*(.*?)\*\*", r"\\fB\1\2\\fP", escape(text))


def from_markdown(text: str) -> Iterator[str]:
    """Headings, paragraphs, lists and code; each row of a table becomes a term and its text."""
    text = re.sub(r"(?s)<!--.*?-->", "", text)
    for block in re.findall(r"(?ms)^```.*?^```|^#[^\n]*|(?:^(?!```)[^\n]+\n?)+", text):
        if block.startswith("```"):
            yield code(block.partition("\n")[2].removesuffix("```"))
        elif block.startswith("#"):
            marks, _, title = block.partition(" ")
            yield heading(title.upper()) if marks == "##" else heading(title, "SS")
        elif block.startswith("|"):
            for row in block.splitlines()[2:]:
                term, *rest = re.split(r"(?<!\\)\|", row.strip()[1:-1])
                yield item(inline(term), inline("; ".join(map(str.strip, rest))))
        elif block.startswith("- "):
            for point in re.split(r"(?m)^- ", block)[1:]:
                yield f".IP \\(bu 2\n{inline(point)}"
        else:
            yield f".PP\n{inline(block)}"

# SPDX-License-Identifier: MIT
"""Reading a header's comments and the declarations that follow them."""
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

COMMENT = r"/\*(?:(?!\*/).)*\*/"
KERNEL_DOC = re.compile(r"^/\*\*\n(.*?)^ \*/\n(?:((?:struct|enum) \w+ \{.*?^\};|[^/]*?;))?",
                        re.MULTILINE | re.DOTALL)
TITLE = re.compile(r"(?:(struct|enum|typedef) )?(\w+)(?:\(\))? - (.*)")


class HeaderError(Exception):
    """A comment is missing, or does not fit its declaration."""


@dataclass
class Entry:
    kind: str  # function, struct, enum or typedef
    name: str
    summary: str
    members: dict[str, str]
    text: str
    declaration: str


@dataclass
class Header:
    path: Path
    summary: str
    text: str
    entries: list[Entry]
    macros: list[tuple[str, str]]  # definitions, and the comment above them

    @property
    def functions(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == "function"]


def uncomment(comment: str) -> str:
    body = comment.removeprefix("/*").removesuffix("*/")
    return re.sub(r"(?m)^ \* ?", "", body).strip()


def declared_members(kind: str, declaration: str) -> list[str]:
    """The names of a function's parameters, a struct's fields or an enum's values."""
    code = re.sub(COMMENT, "", declaration, flags=re.DOTALL)
    if kind == "enum":
        return re.findall(r"(?m)^\t(\w+)", code)
    code = re.sub(r"\(\*(\w+)\)\s*\([^)]*\)", r"\1", code) if kind != "typedef" else code
    inside = code.partition("{")[2] if kind == "struct" else code.rpartition("(")[2]
    return [name for name in re.findall(r"(\w+)(?:\[\w*\])?\s*[,;)]", inside) if name != "void"]


def parse_entry(path: Path, comment: str, declaration: str) -> Entry:
    head, _, text = uncomment(comment).partition("\n\n")
    first, *members = (" ".join(part.split()) for part in re.split(r"\n@(?=\w+:)", head))
    title = TITLE.fullmatch(first)
    if not title or title[2] not in declaration:
        raise HeaderError(f"{path}: '{first}' is not the title of the declaration after it")
    described = {name: words.strip() for name, _, words in (m.partition(":") for m in members)}
    entry = Entry(title[1] or "function", title[2], title[3], described, text,
                  textwrap.dedent(declaration))
    if sorted(described) != sorted(declared_members(entry.kind, declaration)):
        raise HeaderError(f"{path}: the @ lines of {entry.name} do not match its declaration")
    return entry


def parse_header(path: Path) -> Header:
    source = path.read_text()
    summary, _, text = uncomment(re.findall(COMMENT, source, re.DOTALL)[1]).partition("\n\n")
    entries = [parse_entry(path, *found) for found in KERNEL_DOC.findall(source)]
    macros = [(definitions, uncomment(comment)) for comment, definitions in re.findall(
        rf"(?:^({COMMENT})\n)?((?:^#define PINBUF_\w+[ \t]+[^\n]+\n)+)", source,
        re.MULTILINE | re.DOTALL) if "_DECLS" not in definitions]
    header = Header(path, " ".join(summary.split()).rstrip("."), text, entries, macros)

    code = re.sub(COMMENT, "", source, flags=re.DOTALL)
    for name in re.findall(r"(?m)^\w[^(\n]*?\b(pinbuf_\w+)\(", code):
        if name not in (entry.name for entry in header.functions):
            raise HeaderError(f"{path}: {name}() has no kernel-doc comment")
    return header

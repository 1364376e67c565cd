"""Holds the Rust and JavaScript APIs to their records in api/, from rustdoc's pages and the package's types.

With --write it records them instead. A line may be added to a record, but one that goes breaks somebody's program.
"""

import argparse
import difflib
import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
# These are promised, and the compiler's other automatic traits are not.
MARKERS = re.compile(r"impl(<.*?>)? (Send|Sync) for")


def plain(markup: str) -> str:
    """One line, without where a long one was broken."""
    text = html.unescape(re.sub(r"<summary.*?</summary>|<[^>]*>|ⓘ", "", markup.replace("<div", " <div")))
    return re.sub(r"(?<=\() |,? (?=\))|,$", "", " ".join(text.split()))


def rust_item(page: str) -> Iterator[str]:
    declaration = re.search(r'<pre class="rust item-decl">(.*?)</pre>', page, re.DOTALL)
    if not declaration:
        return
    is_function = "fn " in plain(declaration[1]).partition("(")[0] and "trait " not in plain(declaration[1])
    yield from filter(None, map(plain, [declaration[1]] if is_function else declaration[1].splitlines()))
    own, _, automatic = page.partition('id="blanket-implementations"')[0].partition('id="synthetic-implementations"')
    for level, header in re.findall(r'<h([34]) class="code-header">(.*?)</h\1>', own, re.DOTALL):
        line = plain(header)
        if line.startswith("pub ") or (level == "3" and line.startswith("impl") and " for " in line):
            yield f"    {line}"
    headers = map(plain, re.findall(r'<h3 class="code-header">(.*?)</h3>', automatic, re.DOTALL))
    yield from (f"    {line}" for line in headers if MARKERS.match(line))


def rust(pages: Path) -> Iterator[str]:
    for path in sorted(pages.rglob("*.*.html")):
        if lines := list(rust_item(path.read_text())):
            yield from [f"## {path.relative_to(pages).as_posix().removesuffix('.html')}", *lines, ""]


def javascript(types: Path) -> Iterator[str]:
    """The entry points, and every file that they lead to."""
    files = [types / f"{entry}.d.ts" for entry in ("index", "text", "vision", "speech", "train", "finetune")]
    for path in files:
        text = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
        for module in re.findall(r'from "(\.[^"]*)\.js"', text):
            found = (path.parent / f"{module}.d.ts").resolve()
            files += [found] * (found not in files)
        yield f"// {path.relative_to(types).as_posix()}"
        yield from (
            line for line in text.splitlines() if line.strip() not in ("", "#private;") and line[:7] != "import "
        )
        yield ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path, help="rustdoc's folder for the crate")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    changes: list[str] = []
    for name, lines in {"rust": rust(arguments.pages), "javascript": javascript((ROOT / "web/dist").resolve())}.items():
        record, now = ROOT / f"api/{name}.txt", "\n".join(lines)
        if arguments.write:
            record.write_text(now)
        changes += difflib.unified_diff(record.read_text().splitlines(), now.splitlines(), str(record), lineterm="")
    if changes:
        sys.exit("\n".join([*changes, "The API has changed. If it has only grown, run: scripts/lint --record-api"]))


if __name__ == "__main__":
    main()

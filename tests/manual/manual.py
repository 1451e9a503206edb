"""The manual's pages, and the code in them."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = {str(path.relative_to(ROOT)): path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^(?:<!-- from (\S+) -->\n)?```(\w*)\n(.*?)^```", re.M | re.S)
BLOCKS = [(page, *block) for page, text in PAGES.items() for block in BLOCK.findall(text)]


def is_command(span):
    """Whether code within a sentence can be typed as it stands, unlike a file's name or a summary of options."""
    rest = re.sub(r"^(\w+=\S+ )*", "", span)
    if re.search(r"[\[|]", span):
        return False
    if re.match(r"tools/|tests/", rest):
        program = ROOT / rest.split()[0]
        # A bare name only mentions a tool that some page shows how to call.
        is_mention = " " not in rest and any(re.search(rf"{rest} [^#]", text) for text in PAGES.values())
        return program.is_file() and os.access(program, os.X_OK) and not is_mention
    return bool(re.match(r"build/(ulp-|tests/)|(cmake -B|ctest|python3 tools/bench) .", rest))


def commands():
    """Each distinct shell command and its first page. The .ir files run those of `build/braze`, and CI the callers."""
    found = {}
    for page, text in PAGES.items():
        lines = [line for _, language, code in BLOCK.findall(text) if language == "sh" for line in code.splitlines()]
        for line in lines + list(filter(is_command, re.findall(r"`([^`\n]+)`", BLOCK.sub("", text)))):
            if not re.search(r"build/braze |manual/follow|\.ci/run", command := re.sub(r" +# .*", "", line)):
                found.setdefault(command, page)
    return found

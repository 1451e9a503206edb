"""What the manual quotes, links to and names exists, and none of its code escapes the other tests."""

import re
import unittest

from manual import BLOCK, BLOCKS, PAGES, ROOT

RUNNERS = {
    "cpp": ["tests/api/CMakeLists.txt"],
    "python": ["tests/manual/pytorch_test.py"],
    "sh": ["tests/manual/commands.ir", "tests/manual/cuda.ir"],
}


def read(*names):
    return "".join((ROOT / name).read_text() for name in names)


def squeezed(text):
    return "".join(text.split())


def anchors(text):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", text, re.M)}


class Pages(unittest.TestCase):
    def test_links_lead_somewhere(self):
        for page, text in PAGES.items():
            prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", text))
            for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]*))?\)", prose):
                target = (ROOT / page).parent / file if file else ROOT / page
                with self.subTest(page=page, link=f"{file}#{anchor}"):
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target.read_text()))

    def test_paths_exist(self):
        folders = "ir|formats|autodiff|fuser|codegen|runtime|api|tools|tests|examples|cmake"
        for page, text in PAGES.items():
            for path in re.findall(rf"(?<![\w/])(?:{folders})/[\w./-]*\w", text):
                with self.subTest(page=page, path=path):
                    self.assertTrue((ROOT / path).exists())

    def test_excerpts_are_in_their_files(self):
        excerpts = [(page, source, code) for page, source, _, code in BLOCKS if source]
        self.assertTrue(excerpts)
        for page, source, code in excerpts:
            for line in code.splitlines():
                with self.subTest(page=page, line=line):
                    self.assertTrue(squeezed(re.sub(r"  (#|//) .*", "", line)) in squeezed(read(source)), source)

    def test_other_code_is_run(self):
        for page, source, language, code in BLOCKS:
            if source or not language or (language == "sh" and "build/braze " not in code):
                continue
            with self.subTest(page=page, code=code):
                self.assertTrue(page in read(*RUNNERS.get(language, [])))

    def test_tools_have_the_options_shown(self):
        for page, _, language, code in BLOCKS:
            for tool, rest in re.findall(r"(tools/[\w/-]+)([^#\n]*)", code if language == "sh" else ""):
                sources = [*(ROOT / tool).rglob("*.py")] if (ROOT / tool).is_dir() else [tool]
                for option in re.findall(r"--[\w-]+", rest):
                    with self.subTest(page=page, tool=tool, option=option):
                        self.assertTrue(f'"{option}"' in read(*sources))


if __name__ == "__main__":
    unittest.main()

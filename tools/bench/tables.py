"""Markdown tables of figures."""

from collections.abc import Iterable, Iterator, Sequence


def table_lines(head: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> Iterator[str]:
    """The first `words` columns hold text, and the others numbers."""
    yield f"| {' | '.join(head)} |"
    yield "|" + " --- |" * words + " ---: |" * (len(head) - words)
    for cells in rows:
        yield f"| {' | '.join(cells)} |"


def table(head: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> str:
    return "\n".join(table_lines(head, rows, words))


def print_table(head: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> None:
    """Prints each row as soon as it has been measured."""
    for line in table_lines(head, rows, words):
        print(line, flush=True)


def figure(value: float) -> str:
    """With three significant digits or more."""
    return f"{value:,.{3 if value < 1 else 2 if value < 10 else 1 if value < 100 else 0}f}"

"""What the terminal shows. Users' names are wrapped in Text, so they are never read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from treeimpute_core.engine.context import Control
from treeimpute_core.summary import ColumnSummary, Summary

if TYPE_CHECKING:
    from treeimpute_core.multiple_files import LongSummary


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print to standard output. Numbers are aligned right."""
    listed = list(rows)
    numeric = [any(isinstance(row[i], int | float) for row in listed) for i in range(len(headers))]
    columns = [
        Column(header, justify="right" if is_number else "left", overflow="fold")
        for header, is_number in zip(headers, numeric, strict=True)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in listed:
        table.add_row(*(Text(f"{c:,}" if isinstance(c, int) else printable(str(c))) for c in row))
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(table)


class Share(float):
    def __str__(self) -> str:
        return f"{self:.1%}"


def _note(column: ColumnSummary) -> str:
    return "; ".join(filter(None, [column.reason, *column.notes]))


def print_sample_size(n_rows: int | None) -> None:
    if n_rows:
        print(f"The fit used a sample of {n_rows:,} rows; --sample-rows sets its size.")


def print_summary(summary: Summary) -> None:
    rows = [
        (c.name, c.kind or "", c.filled, Share(c.filled_share), c.left, _note(c))
        for c in summary.columns
        if c.filled or c.left or c.reason
    ]
    if rows:
        print_table(
            ["column", "kind", "filled", "weighted" if summary.weight else "share", "left", "note"],
            rows,
        )
    print(
        f"Filled {summary.filled:,} gaps in {summary.rows:,} rows with {summary.method} and "
        f"{summary.fill}; {summary.left:,} left."
    )
    print_sample_size(summary.sample_rows)
    for rule, n_rows in summary.rules.items():
        if n_rows:
            rows_text = "1 row" if n_rows == 1 else f"{n_rows:,} rows"
            print(f"Observed cells break the rule {printable(rule)} in {rows_text}, and stay.")
    if summary.imputation:
        print(f"This is imputation {summary.imputation} alone; --imputations M makes several.")
    if summary.trace.steps:
        print(f"Stopped after {summary.trace.sweeps} sweeps: {summary.trace.stopped}.")


def print_long_summary(summary: "LongSummary") -> None:
    print_summary(summary)
    m, rows = len(summary.imputations), summary.imputations[0].rows
    original = " The input is above them, as .imp 0." if summary.with_original else ""
    print(f"These are totals over .imp 1 to {m}, of {rows:,} rows each.{original}")


@contextmanager
def progress() -> Iterator[Control]:
    """Show a bar on standard error, if that is a terminal."""
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task = bar.add_task("Reading", total=None)
    console.quiet = not console.is_terminal  # or the bar would leave an empty line in a log
    with bar:
        yield Control(
            lambda stage, done, total: bar.update(
                task, description=stage, completed=done, total=total
            )
        )

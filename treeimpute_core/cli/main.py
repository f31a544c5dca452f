"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from pydantic import BaseModel

from treeimpute_core.cli.estimation import mean, propensity
from treeimpute_core.cli.evaluation import evaluate
from treeimpute_core.cli.options import PATH, given_options, settings_options, take_options
from treeimpute_core.engine.registry import installed
from treeimpute_core.errors import InputError
from treeimpute_core.settings import ApplySettings, Settings

BAD_INPUT = 2
_INTERRUPTED = 130
_OBJECTS_A_COLLECTION = 50_000
_COMMAND_PLUGINS = "treeimpute.commands"


class _LongForm(BaseModel):
    imputations: int | None = None
    with_original: bool = False


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="treeimpute")
def cli() -> None:
    """Fill missing values in tables with decision trees.

    For impute, fit, apply and evaluate, a table may be a file, a folder of files or a URL.

    Exit codes: 0 done, 1 a check failed, 2 bad input.
    """


@cli.command()
@click.argument("source", metavar="IN")
@click.argument("target", metavar="OUT")
@click.option("--imputations", metavar="M", type=int, help="Write M imputations, in long form.")
@click.option("--with-original", is_flag=True, default=None, help="Write IN above them, as .imp 0.")
@settings_options(Settings, without={"trust"})
def impute(source: str, target: str, **arguments: Any) -> None:
    """Fill the gaps of the table IN and write it to OUT."""
    from treeimpute_core.cli.display import print_long_summary, print_summary, progress
    from treeimpute_core.jobs import impute_file
    from treeimpute_core.multiple_files import impute_long_file

    options = given_options(arguments)
    long = take_options(options, _LongForm)
    if long.imputations is not None:
        with progress() as control:
            totals = impute_long_file(
                source, target, options, long.imputations, long.with_original, control
            )
        return print_long_summary(totals)
    if long.with_original:
        raise InputError("--with-original needs --imputations")
    with progress() as control:
        summary = impute_file(source, target, options, control)
    return print_summary(summary)


@cli.command()
@click.argument("source", metavar="IN")
@click.argument("model")
@settings_options(Settings, without={"trust"})
def fit(source: str, model: str, **arguments: Any) -> None:
    """Learn from the table IN and save the imputer as MODEL."""
    from treeimpute_core.cli.display import print_sample_size, print_table, progress
    from treeimpute_core.jobs import fit_file

    with progress() as control:
        imputer = fit_file(source, model, given_options(arguments), control)
    fitted = imputer.fitted
    rows = [
        (name, "categorical" if observed.variable.n_classes else "numeric", len(observed.cells), "")
        for name, observed in sorted(fitted.observed.items())
    ] + [(name, "", "", f"not filled: {why}") for name, why in fitted.schema.unfilled.items()]
    print_table(["column", "kind", "donors", "note"], rows)
    method, fill, _ = fitted.recipe
    print(f"Fitted {len(fitted.observed):,} columns with {method.name} and {fill.name}.")
    print_sample_size(imputer.sample_rows)


@cli.command()
@click.argument("model")
@click.argument("source", metavar="IN")
@click.argument("target", metavar="OUT")
@settings_options(ApplySettings)
def apply(model: str, source: str, target: str, **arguments: Any) -> None:
    """Fill the table IN with a saved MODEL and write it to OUT."""
    from treeimpute_core.cli.display import print_summary, progress
    from treeimpute_core.jobs import apply_file

    with progress() as control:
        summary, _ = apply_file(model, source, target, given_options(arguments), control)
    print_summary(summary)


@cli.command()
@click.argument("model", type=PATH)
@click.argument("column")
@click.option("--svg", metavar="FILE", type=PATH, help="Also write a picture.")
@click.option("--depth", default=4, help="Levels of splits to show or to score. Default: 4.")
@click.option("--sweep", type=int, help="Of an iterative method, from 1. Default: the last.")
@click.option("--trust", is_flag=True, help=ApplySettings.model_fields["trust"].description)
def explain(
    model: Path, column: str, svg: Path | None, depth: int, sweep: int | None, trust: bool
) -> None:
    """Show the tree of COLUMN in a saved MODEL, or its forest's variable importance."""
    from treeimpute_core.atomic import check_target, replacing
    from treeimpute_core.explain import explain
    from treeimpute_core.imputer import Imputer

    explanation = explain(Imputer.load(model, trust=trust), column, depth=depth, sweep=sweep)
    if svg:
        check_target(svg, model)
        with replacing(svg) as scratch:
            scratch.write_text(explanation.svg(), encoding="utf-8")
    print(explanation.text())


cli.add_command(evaluate)
cli.add_command(mean)
cli.add_command(propensity)


@cli.command()
def plugins() -> None:
    """List the installed plugins and their options."""
    from treeimpute_core.cli.display import print_table

    rows = []
    for kind, entries in installed().entries.items():
        for name, (plugin, package) in sorted(entries.items()):
            rows.append((kind, name, package, (plugin.__doc__ or "").strip().partition("\n")[0]))
            rows += [
                ("", "", "", f"  {option}={field.default!r}: {field.description or ''}")
                for option, field in plugin.model_fields.items()
            ]
    print_table(["kind", "name", "package", "description and options"], rows)
    for problem in [*installed().problems, *installed(_COMMAND_PLUGINS).problems]:
        print(problem)


@cli.command("compile")
def compile_kernels() -> None:
    """Compile all methods, fills and checks now, as for a container image."""
    from treeimpute_core.cli.display import progress
    from treeimpute_core.trees.kernel_cache import cache_statement
    from treeimpute_core.warming import warm_up

    with progress() as control:
        warm_up(control)
    print(cache_statement())


def _collect_less_garbage() -> None:
    """Searching the libraries' objects, as they load and at exit, is a fifth of a short run."""
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    atexit.register(gc.freeze)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"treeimpute: warning: {message}", err=True)


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is the command's own
        _collect_less_garbage()
        arguments = sys.argv[1:]
    for name, entry in installed(_COMMAND_PLUGINS).entries["command"].items():
        cli.commands.setdefault(name, entry.plugin)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column's name that the terminal cannot show must not fail a finished run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return int(cli.main(arguments or ["--help"], "treeimpute", standalone_mode=False) or 0)
    except click.Abort:
        return _INTERRUPTED
    except click.ClickException as error:
        message = error.format_message()
    except (InputError, OSError) as error:
        message = str(error)
    click.echo(f"treeimpute: {' '.join(message.splitlines())}", err=True)
    return BAD_INPUT

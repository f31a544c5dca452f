"""The `treeimpute check` command."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
from pydantic import create_model

from treeimpute_core.cli.options import PATH, given_options, settings_options
from treeimpute_core.engine.hookspecs import hookimpl
from treeimpute_core.errors import InputError
from treeimpute_core.settings import CHECK_OPTIONS, Settings
from treeimpute_core.tables.files.options import FileOptions

CHECK_FAILED = 1

_FIELDS: dict[str, Any] = {
    name: (Settings.model_fields[name].annotation, Settings.model_fields[name])
    for name in CHECK_OPTIONS
}
_Options = create_model("CheckOptions", __base__=FileOptions, **_FIELDS)


@click.command()
@click.argument("original", type=PATH)
@click.argument("imputed", type=PATH)
@click.option("--docs", type=PATH, metavar="DIR", help="Write Data Docs to this folder.")
@settings_options(_Options)
def check(original: Path, imputed: Path, docs: Path | None, **arguments: Any) -> None:
    """Judge the fills of the table IMPUTED, given its ORIGINAL."""
    if find_spec("great_expectations") is None:
        raise InputError("check needs Great Expectations: install treeimpute with the extra [gx]")
    from treeimpute_core.cli.display import printable, progress
    from treeimpute_expectations.files import validate_files

    with progress() as control:
        control.on_progress("Checking", 0, 1)
        verdict = validate_files(original, imputed, docs_dir=docs, options=given_options(arguments))
    for line in verdict.describe().split("\n"):
        click.echo(printable(line))
    if verdict.docs_index is not None:
        click.echo(f"Data Docs: {verdict.docs_index}")
    if not verdict.success:
        raise click.exceptions.Exit(CHECK_FAILED)


@hookimpl
def treeimpute_commands() -> list[click.Command]:
    return [check]

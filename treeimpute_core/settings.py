"""Every option, defined once for Python keywords, the TOML file, the CLI and the operators."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from treeimpute_core.errors import InputError, unknown_name
from treeimpute_core.tables.files.options import FileOptions

Options = TypeVar("Options", bound=BaseModel)

# A frame's columns may be labelled by numbers, and one name need not be put in a list.
ColumnName = Annotated[str, BeforeValidator(str)]
ColumnNames = Annotated[
    tuple[ColumnName, ...],
    BeforeValidator(lambda names: [names] if isinstance(names, str | int) else names),
]


class ApplySettings(FileOptions):
    """The options that may change after an imputer is fitted."""

    seed: int = Field(0, ge=0, lt=2**63, description="Seed of all random choices.")
    threads: int | None = Field(None, ge=1, le=1024, description="Default: one for each CPU.")
    flags: bool = Field(False, description="Add a boolean <column>_imputed beside each column.")


class Settings(ApplySettings):
    method: str = Field("guide-forest", description="The model of each column.")
    fill: str | None = Field(None, description="What a gap gets. Default: the method's own.")
    key: ColumnName | None = Field(None, description="The column that identifies a row.")
    columns: ColumnNames = Field((), description="Fill only these columns.")
    exclude: ColumnNames = Field((), description="Neither fill these nor predict from them.")
    kinds: dict[ColumnName, Literal["numeric", "categorical", "identifier"]] = Field(
        {}, description="A column's kind: numeric, categorical or identifier."
    )
    options: dict[str, Any] = Field({}, description="An option of the method or the fill.")

    def named_columns(self) -> list[str]:
        return [*filter(None, [self.key]), *self.columns, *self.exclude, *self.kinds]


def validated(model: type[Options], values: Mapping[str, Any]) -> Options:
    """Build `model`, or raise one line about the first value that is wrong."""
    for name in values.keys() - model.model_fields.keys():
        raise unknown_name("option", name, model.model_fields)
    try:
        return model.model_validate(dict(values))
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        if first["loc"]:
            name = ".".join(str(part) for part in first["loc"])
            message = f"option {name} = {first['input']!r}: {message[0].lower()}{message[1:]}"
        raise InputError(message) from None


def settings_from(*layers: Mapping[str, Any]) -> Settings:
    """Merge options, later layers winning. Names that Settings lacks are the plugins' options."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            if name not in Settings.model_fields:
                name, value = "options", {name: value}
            both_tables = isinstance(value, Mapping) and isinstance(merged.get(name), Mapping)
            merged[name] = {**merged[name], **value} if both_tables else value
    return validated(Settings, merged)


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"no such file: {path}") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None

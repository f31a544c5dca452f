"""The operators that fit imputers and fill tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context

from treeimpute_airflow import staging
from treeimpute_airflow.base import Location, TreeimputeOperator, local_path, merged_options
from treeimpute_core.atomic import check_target
from treeimpute_core.errors import InputError

if TYPE_CHECKING:
    from treeimpute_core import Settings, Summary


class _ImputerOperator(TreeimputeOperator):
    """Reads `source` with options from `config`, then `options`, then the direct keywords."""

    template_fields: Sequence[str] = ("source", "method", "fill", "seed", "options", "config")

    def __init__(
        self,
        *,
        source: Location,
        method: str | None = None,
        fill: str | None = None,
        seed: int | str | None = None,
        options: Mapping[str, Any] | None = None,
        config: Location | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source = source
        self.method = method
        self.fill = fill
        self.seed = seed
        self.options = options
        self.config = config

    def given_options(self) -> dict[str, Any]:
        from treeimpute_core.settings import read_config

        keywords = {"method": self.method, "fill": self.fill, "seed": self.seed}
        # A template has no other way to say "not set" than to render as nothing.
        given = {name: value for name, value in keywords.items() if value not in (None, "")}
        config = read_config(local_path("config", self.config)) if self.config else None
        return merged_options(config, self.options, given)


class _FillingOperator(_ImputerOperator):
    """Writes a filled table to `target`, or stages it until it is published at `stage_for`."""

    template_fields: Sequence[str] = (*_ImputerOperator.template_fields, "target", "stage_for")

    def __init__(
        self, *, target: Location | None = None, stage_for: Location | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.target = target
        self.stage_for = stage_for

    def inputs(self) -> dict[str, Path]:
        return {"source": local_path("source", self.source)}

    def write(self, target: Path, **inputs: Path) -> tuple["Summary", "Settings"]:
        raise NotImplementedError

    def work(self, context: Context) -> dict[str, Any]:
        if (self.target is None) == (self.stage_for is None):
            raise InputError("give either target or stage_for")
        field = "target" if self.stage_for is None else "stage_for"
        inputs, target = self.inputs(), local_path(field, getattr(self, field))
        target.parent.mkdir(parents=True, exist_ok=True)
        check_target(target, *inputs.values())
        if self.stage_for is not None:
            target = staging.staged_path(target, context)
        try:
            summary, settings = self.write(target, **inputs)
        finally:
            staging.remove_empty_folder(target)
        self.stop_if_killed()
        self._log_columns(summary)
        return {
            **{name: str(path) for name, path in inputs.items()},
            "table": str(target),
            **summary.model_dump(include={"method", "fill", "seed", "rows"}),
            "filled": summary.filled,
            "left": summary.left,
            # The check must read the files and see the columns as this task did.
            "options": settings.model_dump(
                mode="json", exclude_defaults=True, exclude={"method", "fill", "seed", "options"}
            ),
        }

    def _log_columns(self, summary: "Summary") -> None:
        for column in summary.columns:
            if column.filled:
                self.log.info("Filled %d gaps in %r", column.filled, column.name)
            if column.left:
                self.log.warning("Left %d gaps in %r: %s", column.left, column.name, column.reason)


class ImputeOperator(_FillingOperator):
    """Fit an imputer to a table and fill its gaps. Every parameter is templated.

    :param source: The table with gaps.
    :param target: Where to write the filled table, unchecked.
    :param stage_for: Instead of `target`: where `PublishOperator` will put the table. Until then
        it lies in a hidden folder of this run's own.
    :param method: The model of each column.
    :param fill: What a gap gets.
    :param seed: Seed of all random choices.
    :param options: Any option of `treeimpute_core.Imputer`.
    :param config: A TOML file of options, which the parameters above override.
    """

    def write(self, target: Path, **inputs: Path) -> tuple["Summary", "Settings"]:
        from treeimpute_core import Settings
        from treeimpute_core.jobs import impute_file

        options = self.given_options()
        return impute_file(inputs["source"], target, options, self.control()), Settings(**options)


class ApplyImputerOperator(_FillingOperator):
    """Fill a table with a saved imputer. Every parameter is templated.

    The parameters are those of `ImputeOperator`, without the options that fitting fixed, and:

    :param model: The model file, or the output of a `FitImputerOperator`.
    """

    template_fields: Sequence[str] = (*_FillingOperator.template_fields, "model")

    def __init__(self, *, model: Location | Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.model = model

    def inputs(self) -> dict[str, Path]:
        model = self.model.get("model") if isinstance(self.model, Mapping) else self.model
        return super().inputs() | {"model": local_path("model", model)}

    def write(self, target: Path, **inputs: Path) -> tuple["Summary", "Settings"]:
        from treeimpute_core.jobs import apply_file

        options = self.given_options()
        return apply_file(inputs["model"], inputs["source"], target, options, self.control())


class FitImputerOperator(_ImputerOperator):
    """Fit an imputer to a table and save it. Every parameter is templated.

    The parameters are those of `ImputeOperator`, with this in place of the targets:

    :param model: Where to write the model. It is as confidential as the table.
    """

    template_fields: Sequence[str] = (*_ImputerOperator.template_fields, "model")

    def __init__(self, *, model: Location, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.model = model

    def work(self, context: Context) -> dict[str, Any]:
        from treeimpute_core.jobs import fit_file

        source, model = local_path("source", self.source), local_path("model", self.model)
        model.parent.mkdir(parents=True, exist_ok=True)
        fitted = fit_file(source, model, self.given_options(), self.control()).fitted
        self.stop_if_killed()
        method, fill, _ = fitted.recipe
        return {
            "source": str(source),
            "model": str(model),
            "method": method.name,
            "fill": fill.name,
            "columns": len(fitted.observed),
        }

"""Choosing the expectations that suit a table."""

from typing import Any

from treeimpute_core.errors import unknown_name
from treeimpute_core.settings import Settings
from treeimpute_core.summary import ColumnSummary, Reason, Summary
from treeimpute_core.tables.containers import FLAG_SUFFIX, container_of
from treeimpute_core.tables.inference import infer_schema
from treeimpute_expectations.base import ImputationExpectation
from treeimpute_expectations.batch import APPLIES_SUFFIX, ORIGINAL_SUFFIX, Batch, companions
from treeimpute_expectations.classes import (
    ExpectGapsToBeFilledOrExplained,
    ExpectImputedCategorySharesToMatchComparableRows,
    ExpectImputedDistributionToMatchComparableRows,
    ExpectImputedVarianceToBeKept,
    ExpectObservedCellsToBeUnchanged,
    FillExpectation,
)

# The chance that sampling noise alone fails a table. Its checks share it.
FALSE_ALARM_RATE = 0.01
_FILL_CHECKS: dict[str | None, tuple[type[FillExpectation], ...]] = {
    "numeric": (ExpectImputedVarianceToBeKept, ExpectImputedDistributionToMatchComparableRows),
    "categorical": (ExpectImputedCategorySharesToMatchComparableRows,),
    # Reports that the fills of such a column, an identifier say, cannot be judged.
    None: (ExpectImputedDistributionToMatchComparableRows,),
}


def default_expectations(
    batch: Batch, manifest: Summary | None, settings: Settings
) -> list[ImputationExpectation]:
    frame, labels = batch
    for name in settings.named_columns():
        if name not in labels:
            raise unknown_name("column", name, labels)
    roles, shared = _roles(batch, manifest, settings)
    fill_checks = {
        label: _FILL_CHECKS[roles[label].kind]
        for label in labels.values()
        if label + FLAG_SUFFIX in frame and frame[label + FLAG_SUFFIX].any()
    }
    alpha = FALSE_ALARM_RATE / max(1, sum(len(checks) for checks in fill_checks.values()))
    expectations: list[ImputationExpectation] = []
    for label, role in roles.items():
        for check in fill_checks.get(label, ()):
            expectations.append(check(column=label, alpha=alpha, **shared))
        if label + ORIGINAL_SUFFIX in frame:
            expectations.append(ExpectObservedCellsToBeUnchanged(column=label))
        # Where the rows that apply are known, that reason excuses no other gap.
        is_spent = role.reason == Reason.NOT_APPLICABLE and label + APPLIES_SUFFIX in frame
        reason = None if is_spent or role.reason is None else str(role.reason)
        expectations.append(
            ExpectGapsToBeFilledOrExplained(column=label, reason=reason, reason_notes=role.notes)
        )
    return expectations


def _roles(
    batch: Batch, manifest: Summary | None, settings: Settings
) -> tuple[dict[str, ColumnSummary], dict[str, Any]]:
    """Return each column's kind and reason, and the options under which a check agrees on them.

    The caller's settings come first, then the manifest, then what `impute` would infer.
    """
    frame, labels = batch
    stated = {labels[c.name]: c for c in (manifest.columns if manifest else []) if c.name in labels}
    kinds: dict[str, str] = {labels[name]: kind for name, kind in settings.kinds.items()}
    if settings.key is not None:
        kinds[labels[settings.key]] = "identifier"
    weight = None if settings.weight is None else labels[settings.weight]
    unused = [*settings.exclude, *settings.outcome, *settings.reasons.values()]
    exclude = [labels[name] for name in unused]
    schema = infer_schema(
        container_of(frame.drop(columns=companions(frame))),
        Settings(kinds=kinds, exclude=exclude, weight=weight),  # type: ignore[arg-type, call-arg]
    )
    inferred = {c.name: "categorical" if c.categorical else "numeric" for c in schema.columns}
    roles = {}
    for label in labels.values():
        kind, reason = inferred.get(label), schema.unfilled.get(label)
        role = ColumnSummary(name=label, kind=kind, filled=0, left=0, reason=reason)  # type: ignore[arg-type]
        if label in stated and label not in kinds and label not in exclude:
            role = stated[label]
            if role.kind is None and kind is not None:
                exclude.append(label)
            elif role.kind is not None and role.kind != kind:
                kinds[label] = role.kind
        elif label in stated and reason is None:
            role = stated[label].model_copy(update={"kind": kind})
        roles[label] = role
    priors = {labels[name]: shares for name, shares in settings.priors.items()}
    return roles, {"kinds": kinds, "exclude": exclude, "weight": weight, "priors": priors}

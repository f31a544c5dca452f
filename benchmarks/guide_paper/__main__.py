"""Rerun the studies of Loh, Zhang, Zhang and Zhou (2020), and report on them.

Each imputer's results go to a file of their own, so that one can be rerun without the others.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchmarks.compare import program
from benchmarks.guide_paper import bias, prediction
from benchmarks.runs import RunError
from treeimpute_core.atomic import replacing
from treeimpute_core.errors import InputError

STUDIES = {"bias": bias.IMPUTERS, "prediction": prediction.IMPUTERS}


def _path(folder: Path, study: str, imputer: str) -> Path:
    return folder / f"{study},{imputer.replace('/', ',')}.csv"


def _run(options: argparse.Namespace) -> None:
    options.results.mkdir(parents=True, exist_ok=True)
    for imputer in options.imputers:
        if options.command == "bias":
            trials = dict(zip(bias.SIZES, options.trials, strict=True))
            batches = bias.run(imputer, trials, options.rscript)
        else:
            batches = prediction.run(imputer, options.folds, options.repeats, options.rscript)
        start, results = time.perf_counter(), []
        for batch in batches:
            results.append(batch)
            seconds = time.perf_counter() - start
            print(f"{imputer}: batch {len(results)} done after {seconds:.0f} s", file=sys.stderr)
        with replacing(_path(options.results, options.command, imputer)) as scratch:
            pd.concat(results).to_csv(scratch, index=False)


def _report(options: argparse.Namespace) -> None:
    from benchmarks.guide_paper import plots, report

    found = {}
    for study, imputers in STUDIES.items():
        paths = [_path(options.results, study, imputer) for imputer in imputers]
        if frames := [pd.read_csv(path) for path in paths if path.exists()]:
            found[study] = pd.concat(frames, ignore_index=True)
    if not found:
        raise InputError(f"{options.results} holds no results: run bias or prediction first")
    pictures = options.plots or options.results
    pictures.mkdir(parents=True, exist_ok=True)
    if "bias" in found:
        print(report.bias_table(found["bias"]), end="\n\n")
        plots.overall_bias(found["bias"], pictures / "guide-bias.png")
        plots.bias_by_term(found["bias"], pictures / "guide-coefficients.png")
    if "prediction" in found:
        print(report.prediction_tables(found["prediction"]))
        if (found["prediction"]["imputer"] == prediction.REFERENCE).any():
            plots.prediction_errors(found["prediction"], pictures / "guide-prediction.png")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.guide_paper", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    add = {}
    for name, purpose in {
        "bias": "the bias of coefficients in five simulated examples",
        "prediction": "cross-validated prediction on real tables",
        "report": "print the results that are there, and plot them",
    }.items():
        add[name] = commands.add_parser(
            name, help=purpose, formatter_class=argparse.ArgumentDefaultsHelpFormatter
        ).add_argument
        add[name]("--results", type=Path, default=Path("build/guide_paper"), help="a folder")
    for study, imputers in STUDIES.items():
        add[study]("--imputers", nargs="+", choices=imputers, default=imputers, help="to run")
        add[study]("--rscript", type=program, default="Rscript", help="R's Rscript, with mice")
    add["bias"]("--trials", nargs=3, type=int, default=[60, 40, 20], help=f"at n = {bias.SIZES}")
    add["prediction"]("--folds", type=int, default=10, help="of the cross-validation")
    add["prediction"]("--repeats", type=int, default=1, help="each with new holes and folds")
    add["report"]("--plots", type=Path, help="a folder for the plots, instead of the results'")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.command == "bias" and min(options.trials) < 2:
        parser.error("a standard error needs at least 2 trials")
    if options.command == "prediction" and not (2 <= options.folds <= 100 and options.repeats > 0):
        parser.error("--folds must be from 2 to 100, and --repeats at least 1")
    try:
        (_report if options.command == "report" else _run)(options)
    except (InputError, OSError, RunError) as problem:
        print(f"error: {problem}", file=sys.stderr)
        return 1 if isinstance(problem, RunError) else 2
    return 0


if __name__ == "__main__":
    sys.exit(main())

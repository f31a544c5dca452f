"""Run treeimpute beside its peers, and print time, peak memory and the quality of the fills."""

import argparse
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import imputers, kept, report, tables
from benchmarks.imputers import OURS, PYTHON_PEERS, R_PEERS, Contender
from benchmarks.runs import Cost, RunError, Runner
from benchmarks.worker import WARM_UP_ROWS
from treeimpute_core.atomic import check_target, replacing
from treeimpute_core.errors import InputError
from treeimpute_core.stats import scores
from treeimpute_core.stats.holes import MECHANISMS, Holes

ROW_COLUMNS = [
    *("table", "rows", "columns", "holes", "rate", "seed", "imputer"),
    *Cost._fields,
    *("error", "variance", "energy", "reused", "failure"),
]


def measure(
    runner: Runner,
    contender: Contender,
    truth: pd.DataFrame,
    holes: Holes,
    seed: int,
    kept_at: Path | None,
) -> dict[str, Any]:
    """Cost and scores of one run, or why it failed. Only a run that scores is kept."""
    try:
        if kept_at is not None and kept_at.exists():
            run, reused = kept.load(kept_at), True
        else:
            run, reused = runner.run(contender, truth.mask(holes), seed), False
        quality = {
            "error": scores.error(truth, run.completed, holes),
            "variance": scores.variance(truth, run.completed, holes),
            "energy": scores.energy(truth, run.completed),
        }
    except (RunError, InputError) as failure:
        return {"reused": False, "failure": str(failure)}
    if kept_at is not None and not reused:
        kept.save(run, kept_at)
    return run.cost._asdict() | quality | {"reused": reused, "failure": ""}


def result_rows(
    truths: dict[str, pd.DataFrame], contenders: list[Contender], options: argparse.Namespace
) -> Iterator[dict[str, Any]]:
    """Imputers take turns, so that a change in the machine's load falls on all of them."""
    runner = Runner(options.threads, options.rscript)
    punch = MECHANISMS[options.holes]
    first = next(iter(truths.values())).head(WARM_UP_ROWS)
    for contender in contenders:
        if contender.program == OURS:
            # Fill numba's cache, or the compiler's memory would count towards the first run.
            with suppress(RunError):
                runner.run(contender, first.mask(punch(first, options.rate)), seed=0)
    for table, truth in truths.items():
        workload = {"table": table, "rows": len(truth), "columns": truth.shape[1]}
        workload |= {"holes": options.holes, "rate": options.rate}
        for seed in dict.fromkeys(options.seeds):
            holes = punch(truth, options.rate, seed)
            for contender in contenders:
                kept_at = None
                if options.keep and contender.program != OURS:
                    kept_at = kept.path_for(options.keep, table, contender, truth.mask(holes), seed)
                outcome = measure(runner, contender, truth, holes, seed, kept_at)
                yield workload | {"seed": seed, "imputer": contender.label} | outcome


def compare(options: argparse.Namespace) -> int:
    """Return 1 if one of treeimpute's runs failed; a peer's failure is only a result."""
    labels = [*options.imputers, *(R_PEERS if options.r_peers else ())]
    contenders = [imputers.parse(label) for label in dict.fromkeys(labels)]
    truths = {name: tables.load(name, options.survey) for name in tables.expand(options.tables)}
    if options.csv:
        check_target(options.csv, *filter(None, [options.survey]))
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    load = os.getloadavg()[0]
    results = []
    for row in result_rows(truths, contenders, options):
        results.append(row)
        status = "reused" if row["reused"] else f"{row.get('seconds', 0):.2f} s"
        status = f"failed: {row['failure']}" if row["failure"] else status
        print(f"{row['table']}, seed {row['seed']}, {row['imputer']}: {status}", file=sys.stderr)
    rows = pd.DataFrame(results, columns=ROW_COLUMNS)
    print(report.render(rows))
    if options.threads > 1 and load + options.threads > (os.cpu_count() or 1) + 0.5:
        print(
            f"The load average was {load:.1f} at the start, so do not trust the times: LightGBM "
            "and miceforest run many times slower when their threads have to share a core."
        )
    if options.csv:
        with replacing(options.csv) as scratch:
            rows.to_csv(scratch, index=False)
    ours = [contender.label for contender in contenders if contender.program == OURS]
    return int(any(row["failure"] for row in results if row["imputer"] in ours))


def program(name: str) -> str:
    # Runs start in the repository's root, where a relative path would mean another file.
    found = shutil.which(name)
    return str(Path(found).absolute()) if found else name


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add(
        "--imputers",
        nargs="+",
        default=[OURS, *PYTHON_PEERS],
        metavar="NAME",
        help=f"{OURS}, METHOD/FILL or one of {', '.join(imputers.PEERS)}, each with optional "
        "settings, as in guide-forest/node-mean:trees=100 or mice-cart:sweeps=3. Times are "
        f"compared with the first (default: {OURS} and the Python peers)",
    )
    add("--r-peers", action="store_true", help=f"add the slow peers: {', '.join(R_PEERS)}")
    add("--rscript", type=program, default="Rscript", metavar="PATH", help="R's Rscript")
    add(
        "--tables",
        nargs="+",
        default=["small", tables.SURVEY],
        metavar="NAME",
        help=f"groups ({', '.join(tables.GROUPS)}) or tables, such as penguins "
        "(default: small survey)",
    )
    add(
        "--survey",
        type=Path,
        metavar="PATH",
        help="the 2015 Consumer Expenditure survey as Parquet (default: all of TV16 stands in)",
    )
    add("--seeds", nargs="+", type=int, default=[0], metavar="N", help="one run each (default: 0)")
    add("--holes", choices=MECHANISMS, default="mcar", help="how cells go missing (default: mcar)")
    add("--rate", type=float, default=0.2, help="the share of cells blanked (default: 0.2)")
    add("--threads", type=int, default=2, metavar="N", help="for every imputer (default: 2)")
    add("--keep", type=Path, metavar="DIR", help="store the peers' runs here, and reuse them")
    add("--csv", type=Path, metavar="PATH", help="save a row per table, imputer and seed")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        if options.threads < 1 or min(options.seeds) < 0:
            raise InputError("--threads must be at least 1, and --seeds at least 0")
        return compare(options)
    except (InputError, OSError) as problem:
        print(f"error: {problem}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())

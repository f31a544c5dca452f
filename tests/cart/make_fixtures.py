"""Record rpart's answers: `python tests/cart/make_fixtures.py`. Needs R, rpart, jsonlite."""

import json
import subprocess

from cases import CASES, FIXTURES, table_of


def main():
    for name, case in CASES.items():
        frame, weights, folds = table_of(case)
        columns = frame.astype(object).where(frame.notna(), None).to_dict("list")
        data = {"columns": columns, "weights": weights.tolist(), "folds": folds.tolist()}
        answer = subprocess.check_output(
            ["Rscript", FIXTURES / "fit.R"], input=json.dumps(case._asdict() | data), text=True
        )
        (FIXTURES / f"{name}.json").write_text(answer)


if __name__ == "__main__":
    main()

import numpy as np
import pandas as pd
import pytest

from benchmarks import report, tables

FIRST, SECOND = tables.SMALL[:2]


def row(table, imputer, seed, seconds, **changes):
    figures = dict.fromkeys(["cpu_seconds", "peak_mb", "error", "variance", "energy"], 1.0)
    run = {"table": table, "rows": 9, "columns": 2, "imputer": imputer, "seed": seed}
    return run | figures | {"seconds": seconds, "reused": False, "failure": ""} | changes


def peer_means(*rows):
    means = report.table_means(pd.DataFrame(rows))
    return means.iloc[-1], report.geometric_means(means).iloc[-1]


def test_reused_seconds_never_enter_a_ratio():
    ours = [row(FIRST, "ours", 0, 1.0), row(FIRST, "ours", 1, 2.0)]
    reused = row(FIRST, "peer", 0, 500.0, reused=True)
    mean, _ = peer_means(*ours, reused, row(FIRST, "peer", 1, 6.0))
    assert (mean["time_ratio"], mean["note"]) == (3, "reused 1 of 2")
    assert np.isnan(peer_means(*ours, reused)[0]["time_ratio"])
    assert np.isnan(peer_means(reused, ours[0])[0]["time_ratio"])


def test_tables_combine_by_geometric_means():
    ours = [row(FIRST, "ours", 0, 1.0), row(SECOND, "ours", 0, 2.0)]
    peer = [row(FIRST, "peer", 0, 2.0, energy=1.0), row(SECOND, "peer", 0, 16.0, energy=9.0)]
    _, overall = peer_means(*ours, *peer)
    assert (overall["time_ratio"], overall["energy"]) == pytest.approx((4, 3))


def test_a_failure_is_shown_and_leaves_no_mean_over_the_other_runs():
    failed = row(SECOND, "peer", 1, np.nan, failure="ValueError: no")
    rows = [row(FIRST, "peer", 0, 1.0), row(SECOND, "peer", 0, 1.0), failed]
    assert all(mean[report.FIGURES].isna().all() for mean in peer_means(*rows))
    text = report.render(pd.DataFrame(rows))
    assert "failed 1 of 2: ValueError: no" in text
    assert "failed on 1 of 2 tables" in text

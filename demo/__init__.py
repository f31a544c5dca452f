"""Runs the example DAG in an embedded Airflow, for `make demo`."""

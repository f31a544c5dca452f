"""Parquet, Feather and delimited text files, to and from Arrow tables."""

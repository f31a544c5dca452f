"""Benchmarks of treeimpute and its peers. Run them from the root of the repository."""

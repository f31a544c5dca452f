"""The `treeimpute` command."""

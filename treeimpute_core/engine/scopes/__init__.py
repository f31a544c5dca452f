"""Where a column applies, and where it has comparable donors."""

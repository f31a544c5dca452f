"""Trees with a stepwise linear model in each node."""

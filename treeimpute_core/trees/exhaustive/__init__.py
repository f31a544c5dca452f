"""CART: choosing the best split of all, with surrogates."""

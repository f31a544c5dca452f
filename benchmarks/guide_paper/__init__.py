"""The bias examples and the prediction study of Loh, Zhang, Zhang and Zhou (2020)."""

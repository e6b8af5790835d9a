"""What a request costs in tokens, and how many a model has room for."""

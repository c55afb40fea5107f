"""The model against published runs: each prediction beside its measurement."""

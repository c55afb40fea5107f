"""The model against published runs: validating, fitting, and how far a result can be trusted."""

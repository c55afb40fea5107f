"""The factors with which the model reproduces what a log showed. They hold for one revision of the model."""

"""Whether a run holds: mismatch between sampler and trainer, the drift that it feeds, and reward."""

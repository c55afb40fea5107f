"""Facts, as table rows: GPUs, models, number formats and published measurements."""

"""How long a step takes: the GPUs' layout and costs, and the event engine that plays the schedule out."""

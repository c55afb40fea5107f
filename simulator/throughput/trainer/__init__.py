"""The trainer: its job, the layouts that could run it, and the memory and time that each takes."""

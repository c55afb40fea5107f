"""The user's own model, GPU and response lengths. Each is a knob whose value is a small frozen object."""

"""The shapes that a run's settings come in: a command, YAML, or the head of a log. Each gives `Settings`."""

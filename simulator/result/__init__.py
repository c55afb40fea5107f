"""The answer for one configuration: `simulate`, with its ranges, warnings and timeline."""

"""Miles, whose flags and logs are slime's."""

"""Finds the shipped constants from published runs (`make fit`). Nothing imports it."""

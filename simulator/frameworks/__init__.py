"""A configuration as the arguments of an RL framework. docs/export.md says what each can express."""

from .export import FRAMEWORKS, Export, export

__all__ = ["FRAMEWORKS", "Export", "export"]

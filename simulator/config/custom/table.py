"""What the three objects have in common."""

from typing import Any, Self

from pydantic import model_serializer

from ...errors import InputError, quote
from ...parsing.knobs import Knobs
from .huggingface import is_huggingface


class CustomTable(Knobs):
    @classmethod
    def read(cls, value: object) -> Self:
        if isinstance(value, cls):
            return value
        if not isinstance(value, dict):
            raise InputError(
                f"{cls.owner} can't be {quote(value)}. Give a table of {', '.join(cls.model_fields)}, "
                f"or set each as {cls.owner}.NAME=VALUE.",
                knob=cls.owner,
            )
        return cls(**{str(name): entry for name, entry in value.items()})

    @classmethod
    def fields_of(cls, value: object) -> dict[str, Any]:
        """For setting one field more. A table that is still being written needn't be complete yet."""
        if value is None or (isinstance(value, dict) and not is_huggingface(value)):
            return cls.arrange({str(name): entry for name, entry in (value or {}).items()})
        return dict(cls.read(value))

    @model_serializer
    def as_dict(self) -> dict[str, Any]:
        """Without the parts that it lacks, so that links stay short."""
        fields = type(self).model_fields
        return {name: value for name, value in self if value or value != fields[name].default}

    def __eq__(self, other: object) -> bool:
        """Pydantic would also compare which fields were given, and which took their default."""
        return type(other) is type(self) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash(tuple(self.__dict__.values()))

"""A request's JSON object. A route takes out its own keys, and the rest are knobs."""

from typing import Any

from halfbyte.simulator import Config, InputError, Profile
from halfbyte.simulator.config.files import parse_config
from halfbyte.simulator.errors import TooLargeError
from halfbyte.simulator.parsing.syntaxes import parse_json
from halfbyte.simulator.parsing.text import decode

MAX_LISTED_LENGTHS = 50_000
EXAMPLE = 'Send one object of knobs, such as {"off_policy": 4}.'


class Body(dict[str, Any]):
    def __init__(self, content: bytes, start_profile: Profile | None) -> None:
        try:
            found = parse_json(decode(content, "The body").strip() or "{}")
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"The body is not valid JSON: {error}. {EXAMPLE}") from None
        if not isinstance(found, dict):
            raise InputError(f"The body is not a JSON object. {EXAMPLE}")
        super().__init__(found)
        self.start_profile = start_profile

    def setting(self) -> tuple[Config, Profile | None]:
        """Knobs with an optional `profile`. Left out, that is the server's; null is the shipped one."""
        if any(isinstance(value, list) and len(value) > MAX_LISTED_LENGTHS for value in self.values()):
            raise TooLargeError(
                f"A list has over {MAX_LISTED_LENGTHS:,} entries. Send lengths to /api/lengths first."
            )
        config, profile = parse_config(self)
        profile = profile if "profile" in self else self.start_profile
        return config.with_local_gpu(profile), profile

    def pop_switch(self, name: str) -> bool:
        if not isinstance(value := self.pop(name, False), bool):
            raise InputError(f"{name} must be true or false.")
        return value

    def pop_settings(self, fewest: int, most: int) -> list[dict[str, Any]]:
        """The knobs of others, to compare with the body's own."""
        settings = self.pop("settings", [])
        if not (
            isinstance(settings, list)
            and fewest <= len(settings) <= most
            and all(isinstance(each, dict) and "profile" not in each for each in settings)
        ):
            raise InputError(
                f'settings must list {fewest} to {most} objects of knobs, such as [{{"off_policy": 4}}]. '
                "They share the first setting's profile."
            )
        return settings

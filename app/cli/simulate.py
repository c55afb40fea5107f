"""`halfbyte simulate`."""

from halfbyte import simulator

from .inputs import gather_inputs
from .options import Json, ProfileFile, Settings, Source, print_json, refusals
from .report import print_result, stderr


def simulate(
    source: Source = None,
    settings: Settings = None,
    profile_file: ProfileFile = None,
    as_json: Json = False,
) -> None:
    """Simulate one configuration."""
    with refusals(as_json):
        config, profile = gather_inputs(source, settings, profile_file)
        with stderr.status("Simulating. The first run compiles the engine, which takes about 20 seconds."):
            result = simulator.simulate(config, profile)
    if as_json:
        print_json(result)
    else:
        print_result(result, simulator.make_link(config, profile))

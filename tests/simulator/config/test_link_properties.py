"""The link codec on generated input. The examples are the same in every run."""

from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halfbyte.simulator import Config, InputError, make_link, parse_link
from halfbyte.simulator.config.schema import describe_schema
from halfbyte.simulator.profile import shipped_profile
from tests.simulator.custom_files import DEEPSEEK_V3, GPU, LENGTHS, LLAMA_8B

PROFILE = shipped_profile().model_copy(update={"details": None})
OWN = Config(model=DEEPSEEK_V3, gpu=GPU | {"name": "R&D <b>#1</b>?"}, response_lengths=LENGTHS, off_policy=4)


def values_of(knob):
    if knob["name"] == "custom_model":
        return st.sampled_from([LLAMA_8B, DEEPSEEK_V3])
    if knob["name"] == "response_lengths":
        return st.lists(st.integers(0, 2**20), min_size=1, max_size=5)
    if knob["name"] == "bf16_layers":
        return st.lists(st.integers(0, 60), max_size=5)
    if "fields" in knob:
        return st.fixed_dictionaries({field["name"]: values_of(field) for field in knob["fields"]})
    if "choices" in knob:
        return st.sampled_from(knob["choices"])
    if knob["type"] == "number":
        floats = st.floats(knob["minimum"], knob["maximum"])
        return floats | floats.map(lambda value: max(knob["minimum"], round(value, 3)))
    if knob["type"] == "integer":
        return st.integers(knob["minimum"], knob["maximum"])
    return (
        st.booleans() if knob["type"] == "boolean" else st.text(st.characters(categories="LNPS"), max_size=20)
    )


ENTRIES = st.one_of(st.tuples(st.just(knob["name"]), values_of(knob)) for knob in describe_schema()["knobs"])
CONFIGS = st.lists(ENTRIES, max_size=12).map(lambda entries: Config(**dict(entries)))

HANDLINGS = {
    "a full stop": lambda link: f"{link}.",
    "a sentence": lambda link: f"Seen this? Try ({link}), then tell me!",
    "the next line": lambda link: f"{link}\nThanks",
    "Markdown": lambda link: f"[the run]({link})",
    "Markdown's escapes": lambda link: "**" + link.replace("_", r"\_") + "**",
    "Slack": lambda link: f"<{link.replace('&', '&amp;')}|the run>",
    "HTML, twice": lambda link: f'<a href="{link.replace("&", "&amp;amp;")}">run</a>',
    "trackers": lambda link: f"{link}&utm_source=chat&fbclid=Ab_1#top",
    "a careless tracker": lambda link: f"{link}?utm_medium=mail",
    "a mail filter": lambda link: f"https://filter.example/?url={quote(link, safe='')}&data=05",
    "a quoted reply": lambda link: "\r\n> ".join(link[at : at + 70] for at in range(0, len(link), 70)),
}


@given(CONFIGS, st.sampled_from([str, *HANDLINGS.values()]))
def test_any_configuration_comes_back_exactly(config, handle):
    assert parse_link(handle(make_link(config))).config.explicit == config.explicit


@pytest.mark.parametrize("handling", HANDLINGS)
@pytest.mark.parametrize("profile", [None, PROFILE], ids=["shipped", "custom"])
def test_a_link_survives_the_way(handling, profile):
    assert parse_link(HANDLINGS[handling](make_link(OWN, profile)))[:2] == (OWN, profile)


@pytest.mark.parametrize("ending", ["", ".", ").", "!\u201d", " ,"])
def test_a_link_that_was_typed_by_hand_reads(ending):
    link = parse_link(f"host/?Rollout-Format=NVFP4 & horizon=8k&bf16_last_fraction=15%{ending}")
    assert link.config.explicit == {"rollout_format": "nvfp4", "horizon": 8192, "bf16_last_fraction": 0.15}


@settings(max_examples=300)
@given(
    st.integers(0, 5000),
    st.integers(0, 40),
    st.lists(st.sampled_from("&=?%.,-_ 09aE\u0663\ud800\0"), max_size=4).map("".join),
)
def test_a_damaged_link_opens_or_gets_a_message_and_never_has_another_profile(start, lost, inserted):
    link = make_link(OWN, PROFILE)
    start %= len(link)
    try:
        opened = parse_link(link[:start] + inserted + link[start + lost :])
    except InputError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert opened.profile in (None, PROFILE)

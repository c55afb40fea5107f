import pytest

from halfbyte.simulator import Config, InputError
from halfbyte.simulator.plan import read_question

HOUR = 3600


def ask(**terms):
    return read_question(Config(), **{"begin": "2027-03-01T09:00+02:00"} | terms)


@pytest.mark.parametrize(
    ("typed", "hours"),
    [
        ("5d", 120),
        ("36h", 36),
        ("1d12h", 36),
        (" 1.5 Days", 36),
        ("1,5 d", 36),
        ("2 weeks, 1 day", 360),
        ("90min", 1.5),
        (7200, 2),
        ("2027-03-02T09:00", 24),  # In the beginning's zone.
        ("2027-03-02T09:00Z", 26),
        ("2027-03-01", 15 - 1 / 60),  # The end of that day.
    ],
)
def test_a_deadline_is_a_duration_or_a_date(typed, hours):
    assert ask(deadline=typed).deadline_s == pytest.approx(hours * HOUR)


@pytest.mark.parametrize(
    ("typed", "usd"), [("$20,000", 2e4), ("20k", 2e4), ("1.5M", 1.5e6), ("99.50 USD", 99.5)]
)
def test_a_budget_is_read_as_people_write_it(typed, usd):
    assert ask(budget=typed, prices=[("h200", 1)]).budget_usd == usd


def test_prices_name_the_types_in_any_spelling():
    assert ask(prices=[("NVIDIA H200", "$3.50/h"), (None, "6,25")]).prices == {"h200": 3.5, "b200": 6.25}
    assert ask(gpu_types=["H100", "h100"]).prices == {"h100": None}
    assert ask().prices == {"b200": None}


def test_the_aim_follows_from_what_is_given():
    priced = {"prices": [("h200", 3)]}
    assert ask(deadline="5d").minimize == "gpus"
    assert ask(deadline="5d", **priced).minimize == "cost"
    assert ask(budget=9, **priced).minimize == "time"
    assert ask(deadline="5d", budget=9, **priced).minimize == "cost"


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        *(({"deadline": typed}, "5d or 36h") for typed in ("5", "5 months", "-5d", "03/04/2027", True, [])),
        *(({"deadline": typed}, "after the run begins") for typed in ("0d", "2027-02-28", float("nan"))),
        *(({"prices": [("h200", usd)]}, "above 0") for usd in ("free", -1, 0, "inf", None)),
        ({"prices": [("h200", "3,500")]}, "could mean 3.5 or 3500"),
        ({"prices": [("h200", 3), ("H200", 4)]}, "twice"),
        ({"prices": [("h300", 3)]}, "Choose from"),
        ({"prices": [("h200", 3)], "gpu_types": ["b200"]}, "b200 has no price"),
        ({"budget": 100}, "ships none"),
        ({"confidence": "80"}, "Did you mean 80%"),
        ({"begin": "0001-01-01"}, "begin can't be"),
    ],
)
def test_bad_terms_are_refused_with_their_cause(terms, cause):
    with pytest.raises(InputError, match=cause):
        ask(**terms)

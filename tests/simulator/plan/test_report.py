import json
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from halfbyte.simulator import Config, InputError, make_link
from halfbyte.simulator.frameworks import export
from halfbyte.simulator.plan import read_question
from halfbyte.simulator.plan.report import Options, render, report_on_settings
from halfbyte.simulator.result.words import time_unit
from halfbyte.simulator.search import Goal

BASE = Config(
    model="qwen3-8b", steps=12, batch_size=16, mean_response_tokens=2000, framework="verl", sampler_gpus=8
)
SLOW = BASE.replace(off_policy=0, cuda_graphs=False)
HOSTILE = '<script>x</script> | [a](//b) ![c](d) *e* _f_ `g` &lt; "{{1}}" http://h.i'
GPU = {"memory_gib": 141, "memory_tb_per_s": 4.8, "bf16_tflops": 989}


def report(*configs, options=None, goal=None, **terms):
    question = read_question(configs[0], gpu_types=[each.gpu for each in configs], **terms)
    return report_on_settings(configs, question, None, goal or Goal(), options or Options())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def shown(written, format_):
    text = render(written, format_)
    return Page(text if format_ == "html" else MarkdownIt().enable("table").render(text))


@pytest.fixture(scope="module")
def hostile():
    configs = [BASE.replace(custom_gpu=GPU | {"name": name}) for name in (HOSTILE, "plain")]
    return report(*configs, options=Options(question=f"- {HOSTILE}\n# b", model_path="```\\<b>x"))


@pytest.mark.parametrize("format_", ["html", "markdown"])
def test_users_text_stays_text(hostile, format_):
    page = shown(hostile, format_)
    assert f"- {HOSTILE} # b" in page.text and f"16 x {HOSTILE}" in page.text and "<b>x" in page.text
    assert not page.tags & {"script", "img", "em", "b", "link"}
    assert set(page.links) == {
        *(each.link for each in hostile.settings),
        *(run.url for run in hostile.published),
    }


@pytest.mark.parametrize("format_", ["html", "markdown"])
def test_it_recommends_a_clear_winner_with_its_range_command_and_link(format_):
    written = report(SLOW, BASE)
    page, gain = shown(written, format_), written.settings[1].difference
    assert written.pick.letter == "B" and gain["ratio_range"][0] > 1
    for part in (written.recommendation, gain["words"], export(BASE, "verl")["command"], "From precision"):
        assert part in page.text
    assert make_link(BASE) in page.links and ("svg" in page.tags) == (format_ == "html")


def test_markdown_charts_hold_the_figures_and_none_of_the_users_text(hostile):
    tokens = MarkdownIt().parse(render(hostile, "markdown"))
    durations, rewards, _ = charts = [each.content for each in tokens if each.info == "mermaid"]
    assert not any(word in code for code in charts for word in ("script", "plain"))
    _, unit_s = time_unit(hostile.settings[0].offer.duration_s)
    high, middle, low = (json.loads(row)[0] * unit_s for row in re.findall("bar (.*)", durations))
    figures = hostile.settings[0].figures
    assert [middle, low, high] == pytest.approx(
        [figures["duration_s"], *figures["ranges"]["duration_s"]], 1e-3
    )
    ends = [json.loads(row)[-1] for row in re.findall("line (.*)", rewards)]
    assert ends == pytest.approx([each.figures["final_reward"] for each in hostile.settings], abs=1e-3)


def test_a_format_gets_no_credit_for_other_changes():
    written = report(SLOW, BASE.replace(rollout_format="fp8", steps=13))
    assert "different work (steps)" in written.reasons[-1]
    names = [each.name for each in written.settings]
    assert names == ["BF16", "FP8 sampling, BF16 training with steps=13, cuda_graphs=true, off_policy=1"]
    assert report(SLOW, SLOW.replace(off_policy=2)).question == "off_policy=2 against off_policy=0?"


def test_a_rival_that_is_too_close_to_call_does_not_displace_the_first():
    written = report(BASE, BASE.replace(seed=1))
    assert written.recommendation.startswith("Stay with") and written.pick.letter == "A"


def test_a_faster_setting_past_a_limit_loses():
    reckless = BASE.replace(learning_rate=1e-3)
    written = report(SLOW, reckless, BASE.replace(model="qwen3-32b", gpus=2, sampler_gpus=1))
    assert written.pick.letter == "A"
    assert "(B) has a collapse risk" in written.reasons[0] and "(C) doesn't fit" in written.reasons[1]
    assert "won't start" in shown(written, "html").text


def test_prices_turn_speed_into_cost():
    configs = BASE.replace(gpu="b200"), BASE.replace(gpu="h100")
    assert report(*configs, prices=[("b200", 50), ("h100", 1)]).pick.letter == "B"


def test_a_link_can_only_lead_to_a_web_address():
    for origin in ("javascript:alert(1)", "http://a>)[b](c"):
        with pytest.raises(InputError, match="origin"):
            Options(origin)


def test_a_report_leads_with_why_a_setting_wont_start():
    written = report(BASE.replace(model="qwen3-32b", gpus=2, sampler_gpus=1))
    assert written.recommendation.startswith(written.pick.result["wont_start"]["reason"])

"""From the user's file to sampled tokens."""

import json

import pytest
import torch

from halfbyte.kernels.calibration import CalibrationError
from halfbyte.kernels.calibration.harness import Harness
from halfbyte.kernels.calibration.prompt_files import read_prompts
from halfbyte.kernels.calibration.prompts import encode_prompt, shorten
from halfbyte.kernels.calibration.rollouts import MAX_POSITIONS_PER_BATCH, Batch, plan_batches
from tests.kernels.tiny_models import VOCABULARY, tiny_model, tiny_tokenizer

TEXTS = ["Café for two?", "Is {x} [y]?"]
JSONL = "".join(json.dumps({"id": 1, "prompt": text}, ensure_ascii=False) + "\n" for text in TEXTS)
USER = {"role": "user", "content": "Why?"}


@pytest.fixture
def read(tmp_path):
    def read(content, name="prompts.txt", warn=pytest.fail):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_prompts(tmp_path / name, warn)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("text", ["\n".join(TEXTS), JSONL], ids=["text", "jsonl"])
def test_encodings_line_ends_and_blank_lines_change_nothing(read, text, encoding):
    for line_end in ("\n", "\r\n", "\r", " \n\n"):
        assert read(f"\n{text}".replace("\n", line_end).encode(encoding)) == TEXTS


@pytest.mark.parametrize("text", ["Café for two?", "请解释一下勾股定理", "Is π ≈ 3?"])
def test_a_stray_byte_leaves_the_rest_of_a_utf8_file_alone(read, text):
    assert read(text.encode() + b"\nNa\xefve\n" + text.encode()) == [text, "Naïve", text]


@pytest.mark.parametrize(
    ("record", "prompt"),
    [
        ("Why?", "Why?"),
        ({"text": "One\u2028two\nthree"}, "One\u2028two\nthree"),
        ({"Question": "Why?", "answer": "Because."}, "Why?"),
        ({"instruction": "Sort.", "input": "2 1", "output": "1 2"}, "Sort.\n\n2 1"),
        ({"prompt": [USER], "data_source": "verl"}, [USER]),
        ({"messages": [USER, {"role": "assistant", "content": "Because."}]}, [USER]),
        ({"messages": [{"role": "user", "content": [{"type": "text", "text": "Why?"}]}]}, [USER]),
        ({"conversations": [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "So."}]}, [USER]),
        ([USER], [USER]),
    ],
)
def test_records_as_datasets_have_them(read, record, prompt):
    assert read(json.dumps(record, ensure_ascii=False), "a.jsonl") == [prompt]
    for whole in ([record] * 2, {"data": [record] * 2}):
        assert read(json.dumps(whole, indent=2), "a.json") == [prompt] * 2


def test_a_cut_off_last_line_and_empty_records_are_left_out_with_a_warning(read):
    warnings = []
    assert read(f'{JSONL}{{"prompt": null}}\n{{"prompt": "é'.encode()[:-1], warn=warnings.append) == TEXTS
    assert [warning[:10] for warning in warnings] == ["Line 4 of ", "1 of the 3"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no prompts. Write one prompt a line"),
        ("\ufeff \r\n\r\n", "has no prompts"),
        ('{"prompt": ""}', "has no prompts"),
        (f'{JSONL}\n{{"prompt" 1}}\n{JSONL}', "Line 4 of .* is not valid JSON"),
        ('{"title": "a", "body": "b"}', "Line 1 of .* has no prompt, only 'title', 'body'"),
        ('[\n "a",\n "b" "c"\n]', "Line 3 of .* is not valid JSON"),
        ('{"prompt": 5}', "neither text nor a list of messages"),
        (b"PAR1\x15\x04\x15", "not a text file"),
        ("请问 why?\n".encode("utf-16-le"), "save it as UTF-8"),
    ],
)
def test_unusable_files_are_refused(read, content, message):
    with pytest.raises(CalibrationError, match=message):
        read(content)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(CalibrationError, match="No such file"):
        read_prompts(tmp_path / "none.txt", pytest.fail)


@pytest.mark.parametrize(("refusal", "letters"), [("", "sRsuHm"), ("{{ raise_exception('No') }}", "uHm")])
def test_chat_templates_get_a_system_message_if_they_take_one(refusal, letters):
    template = (
        "{% for m in messages %}{% if m.role == 'system' %}REFUSAL{% endif %}"
        "{{ m.role }} {{ m.content }} {% endfor %}"
    )
    ids = encode_prompt(tiny_tokenizer(template.replace("REFUSAL", refusal)), "How many", "Reason soon")
    assert "".join(VOCABULARY[i] for i in ids) == letters


def test_a_prompt_that_has_been_through_a_template_is_left_alone():
    ids = encode_prompt(tiny_tokenizer("template {{ messages[0].content }}"), "user How many<end>")
    assert [VOCABULARY[i] for i in ids] == ["u", "H", "m", "<end>"]


def test_half_an_emoji_does_no_harm(read):
    (prompt,) = read('{"prompt": "a \\ud83d b"}')
    assert [VOCABULARY[i] for i in encode_prompt(tiny_tokenizer(), prompt)] == ["a", "b"]


def test_a_long_prompt_keeps_its_ends():
    assert shorten(list(range(10)), 5) == [0, 1, 7, 8, 9]


@pytest.mark.parametrize("tokens", [64, 1000, 2049, 10_000])
def test_batches_add_up_to_the_tokens_asked_for(tokens):
    batches = plan_batches([[1], [2] * 500, [3] * 40], tokens)
    assert sum(sum(batch.tokens) for batch in batches) == tokens
    assert len(batches[0].prompts) >= 4
    assert all(batch.positions <= MAX_POSITIONS_PER_BATCH for batch in batches)


def test_sampling_keeps_the_prompts_and_never_ends_early(device):
    model = tiny_model("llama").to(device)
    model.generation_config.eos_token_id = list(range(32))
    rollouts = Harness(model).sample(Batch([[1, 2], [3, 4, 5, 6]], tokens=[20, 21]), seed=0)
    assert rollouts.ids[0, :2].tolist() == [1, 2] and rollouts.ids[1, :4].tolist() == [3, 4, 5, 6]
    assert rollouts.lengths == [20, 21] and rollouts.is_sampled.int().argmax(1).tolist() == [2, 4]
    assert rollouts.sampled_ids.min() >= 32 and len(rollouts.sampled_ids.unique()) > 10


def test_padding_does_not_change_what_a_short_prompt_leads_to(device):
    model = tiny_model("llama").to(device)
    model.lm_head.weight *= 1e4  # So that sampling is all but greedy.
    harness = Harness(model)
    beside_short, beside_long = (harness.sample(Batch([[1, 2], [3] * n], [8, 8]), seed=0) for n in (2, 9))
    assert torch.equal(beside_short.ids[0], beside_long.ids[0, :10])

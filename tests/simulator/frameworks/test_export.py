import json
import subprocess
import sys

import pytest

from halfbyte.simulator import Config, InputError
from halfbyte.simulator.catalogue.models import HUB_NAMES, MODELS
from halfbyte.simulator.frameworks import EXPORTERS, export
from halfbyte.simulator.frameworks.common.overrides import hydra_text
from halfbyte.simulator.parsing.knobs import knob_of

RUN = Config(model="qwen3-8b", gpus=48, sampler_gpus=16, batch_size=64, minibatches=4, off_policy=3)
NVFP4 = Config(model="deepseek-v3", rollout_format="nvfp4", train_format="nvfp4", off_policy=2)
ROLLOUT, GENERATION = "actor_rollout_ref.rollout", "policy.generation"


def overrides(config, framework):
    return dict(argument.split("=", 1) for argument in export(config, framework)["arguments"])


def flags(config):
    text = " " + " ".join(export(config, "miles")["arguments"])
    return {name: value for name, _, value in (part.partition(" ") for part in text.split(" --")[1:])}


def test_verl_counts_prompts_and_leaves_the_samplers_out_of_the_trainers_nodes():
    expected = {
        "actor_rollout_ref.model.path": "Qwen/Qwen3-8B",
        "actor_rollout_ref.actor.ppo_mini_batch_size": "16",
        "trainer.nnodes": "4",
        "trainer.n_gpus_per_node": "8",
        f"{ROLLOUT}.nnodes": "2",
        "trainer.v1.trainer_mode": "separate_async",
        "trainer.v1.separate_async.parameter_sync_step": "4",
        "trainer.v1.separate_async.num_warmup_batches": "3",
        "trainer.v1.sampler.max_off_policy_threshold": "4",
        "trainer.v1.sampler.max_off_policy_strategy": "wait",
    }
    assert expected.items() <= overrides(RUN, "verl").items()


def test_verl_runs_a_synchronous_split_on_all_gpus_and_says_so():
    config = RUN.replace(off_policy=0)
    assert {"trainer.v1.trainer_mode": "sync", "trainer.nnodes": "6"}.items() <= overrides(
        config, "verl"
    ).items()
    assert {"placement", "sampler_gpus"} < set(export(config, "verl")["unsupported"])


def test_nemo_rl_counts_completions_and_all_gpus():
    expected = {
        "policy.train_global_batch_size": "128",
        "policy.max_total_sequence_length": "8448",
        "cluster.num_nodes": "6",
        f"{GENERATION}.colocated.enabled": "false",
        f"{GENERATION}.colocated.resources.num_nodes": "2",
        "grpo.async_grpo.max_trajectory_age_steps": "3",
        "grpo.async_grpo.in_flight_weight_updates": "true",
        "grpo.async_grpo.recompute_kv_cache_after_weight_updates": "false",
        "loss_fn.use_importance_sampling_correction": "true",
    }
    assert expected.items() <= overrides(RUN, "nemo-rl").items()


@pytest.mark.parametrize(
    ("knobs", "script", "present", "absent"),
    [
        ({"placement": "colocated", "off_policy": 0}, "train.py", {"colocate": ""}, "rollout-num-gpus"),
        ({"off_policy": 1, "sync_mode": "drain"}, "train_async.py", {"actor-num-nodes": "4"}, "fully-async"),
        (
            {"staleness_rule": "drop"},
            "train_async.py",
            {"fully-async": "", "max-weight-staleness": "2"},
            "colocate",
        ),
        (
            {"staleness_rule": "queue"},
            "train_async.py",
            {"async-data-buffer-capacity-factor": "3"},
            "max-weight-staleness",
        ),
    ],
)
def test_miles_has_a_script_and_flags_for_each_schedule(knobs, script, present, absent):
    config = RUN.replace(**knobs)
    exported = export(config, "miles")
    assert exported["program"] == ["python", script]
    assert present.items() <= flags(config).items() and absent not in flags(config)
    assert not {"off_policy", "staleness_rule", "sync_mode"} & set(exported["unsupported"])


def test_only_miles_has_the_whole_nvfp4_recipe():
    recipe = {"backward": "dequantized", "four_over_six": True, "bf16_last_fraction": 0.15}
    config = NVFP4.replace(**recipe)
    exported = export(config, "miles")
    assert {"fp4-recipe": "nvfp4", "num-layers-at-end-in-bf16": "9"}.items() <= flags(config).items()
    variables = {
        "NVTE_BACKWARD_OVERRIDE": "dequantized",
        "NVTE_NVFP4_4OVER6": "all",
        "FLASHINFER_NVFP4_4OVER6": "1",
    }
    assert variables.items() < exported["environment"].items()
    assert not {*recipe, "rollout_format", "train_format"} & set(exported["unsupported"])
    assert {*recipe, "activation_scale"} < set(export(config, "nemo-rl")["unsupported"])
    assert {*recipe, "rollout_format", "train_format"} < set(export(config, "verl")["unsupported"])


@pytest.mark.parametrize("framework", EXPORTERS)
@pytest.mark.parametrize(
    "start",
    [RUN, NVFP4, NVFP4.replace(rollout_format="fp8", train_format="fp8"), RUN.replace(placement="colocated")],
    ids=["bf16", "nvfp4", "fp8", "colocated"],
)
def test_no_knob_is_lost_in_silence(framework, start):
    """Each value of each knob shows in the arguments, or else the knob is listed, for it or for the start."""
    before = export(start, framework)
    for name, field in Config.model_fields.items():
        knob = knob_of(field)
        for value in knob.choices or knob.stops[1:8:3] or [True] * (field.annotation is bool):
            try:
                after = export(start.replace(**{name: value}), framework)
            except InputError:
                continue
            shows = any(before[part] != after[part] for part in ("program", "arguments", "environment"))
            is_listed = name in (*before["unsupported"], *after["unsupported"])
            unmoved = value == getattr(start, name) or name == "sampler_tp"  # Which the start leaves out.
            assert shows or is_listed or unmoved, (name, value)
            assert list(after["reasons"]) == after["unsupported"]


@pytest.mark.parametrize(
    ("framework", "knobs", "words"),
    [
        ("nemo-rl", {"importance_correction": "none"}, "refuses to start"),
        ("nemo-rl", {"placement": "colocated"}, "refuses asynchronous rollouts on colocated"),
        ("nemo-rl", {"kv_format": "fp8", "rollout_format": "fp8"}, "KV cache with asynchronous"),
        ("nemo-rl", {"kv_format": "fp8", "off_policy": 0}, "KV cache without FP8 weights"),
        ("miles", {"placement": "colocated"}, "refuses --colocate"),
        ("miles", {"rollout_format": "nvfp4"}, "doesn't support NVFP4 samplers under a trainer in BF16"),
        ("verl", {"gpu": "h100", "rollout_format": "nvfp4"}, "H100 can't run NVFP4"),
        ("verl", {"sampler_gpus": 12}, "don't fill whole nodes"),
        ("verl", {"sampler_gpus": 24, "sampler_tp": 3}, "can't split 32 attention heads"),
        ("verl", {"model": "kimi-k2"}, "The trainer needs"),
    ],
)
def test_what_a_framework_refuses_is_warned_of(framework, knobs, words):
    assert any(words in warning for warning in export(RUN.replace(**knobs), framework)["warnings"])
    assert not any(words in warning for warning in export(RUN, framework)["warnings"])


def test_minibatches_that_do_not_divide_the_batch_are_rounded_and_listed():
    config = RUN.replace(minibatches=5)
    assert overrides(config, "verl")["actor_rollout_ref.actor.ppo_mini_batch_size"] == "16"
    assert "4 is exported" in export(config, "verl")["reasons"]["minibatches"]


@pytest.mark.parametrize("framework", EXPORTERS)
def test_a_shell_passes_on_exactly_the_arguments_and_the_environment(framework, tmp_path):
    exported = export(NVFP4, framework, 'my models/it\'s "$(touch ran)" `touch ran`; ${HOME} \\')
    echo = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    script = f'python() {{ "$0" -c "{echo}" "$@"; }}\n{exported["command"]}'
    printed = subprocess.check_output(["sh", "-c", script, sys.executable], cwd=tmp_path)
    arguments, environment = json.loads(printed)
    assert arguments == exported["program"][1:] + exported["arguments"]
    assert exported["environment"].items() <= environment.items()
    assert exported["commit"] in exported["command"].splitlines()[0]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        ("/models/Qwen3-8B", "/models/Qwen3-8B"),
        ("null", '"null"'),
        ("a,b [c]", '"a,b [c]"'),
        ('say "x"', r'"say \"x\""'),
        ("${oc.env:HOME}", r'"\${oc.env:HOME}"'),
        ("C:\\models\\", r'"C:\models\\"'),
    ],
)
def test_a_path_stays_one_plain_string_for_hydra(text, quoted):
    assert hydra_text(text) == quoted


def test_every_preset_has_a_checkpoint_and_a_run_too_long_to_simulate_exports():
    assert HUB_NAMES.keys() == MODELS.keys()
    assert flags(Config(steps=20_000, batch_size=4096))["num-rollout"] == "20000"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((RUN, "nemo"), "Did you mean nemo-rl"),
        ((RUN, "verl", "two\nlines"), "model_path can't be"),
        ((RUN.replace(sync_interval=8), "verl"), "would stall"),
    ],
)
def test_bad_input_is_explained(arguments, words):
    with pytest.raises(InputError, match=words):
        export(*arguments)

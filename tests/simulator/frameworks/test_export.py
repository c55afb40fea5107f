import json
import re
import subprocess
import sys

import pytest
import yaml

from benchmarks.round_trip import faults, seeded_configs
from halfbyte.simulator import Config, InputError
from halfbyte.simulator.frameworks import (
    TABLES,
    any_framework_runs,
    export,
    framework_fixes,
    import_launch,
)
from halfbyte.simulator.frameworks.script import hydra_text

RUN = Config(model="qwen3-8b", gpus=48, sampler_gpus=16, batch_size=64, minibatches=4, off_policy=3, steps=8)
NVFP4 = Config(
    model="glm-4.5-air", rollout_format="nvfp4", train_format="nvfp4", staleness_rule="drop", steps=8
)
ROLLOUT, GENERATION = "actor_rollout_ref.rollout", "policy.generation"


def overrides(config, framework):
    return dict(argument.split("=", 1) for argument in export(config, framework)["arguments"])


def flags(exported):
    text = " " + " ".join(exported["arguments"])
    return {name: value for name, _, value in (part.partition(" ") for part in text.split(" --")[1:])}


def changes(exported):
    return {each["knob"]: each["exported"] for each in exported["differences"]}


def test_verl_counts_prompts_and_leaves_the_samplers_out_of_the_trainers_nodes():
    expected = {
        "actor_rollout_ref.model.path": "Qwen/Qwen3-8B",
        "actor_rollout_ref.actor.ppo_mini_batch_size": "16",
        "algorithm.adv_estimator": "grpo",
        "data.max_prompt_length": "1024",
        "trainer.nnodes": "4",
        "trainer.n_gpus_per_node": "8",
        f"{ROLLOUT}.nnodes": "2",
        f"{ROLLOUT}.name": "vllm",
        f"{ROLLOUT}.checkpoint_engine.backend": "nccl",
        "trainer.v1.trainer_mode": "separate_async",
        "trainer.v1.separate_async.parameter_sync_step": "4",
        "trainer.v1.separate_async.num_warmup_batches": "3",
        "trainer.v1.sampler.max_off_policy_threshold": "4",
        "trainer.v1.sampler.max_off_policy_strategy": "wait",
    }
    assert expected.items() <= overrides(RUN, "verl").items()


@pytest.mark.parametrize(("horizon", "size"), [(16_384, "1"), (2048, "2"), (512, "4")])
def test_verls_fixed_micro_batches_fit_at_full_length_and_leave_a_search_nothing_to_mend(horizon, size):
    config = RUN.replace(dynamic_batch=False, horizon=horizon, trainer_backend="fsdp", trainer_cp=1)
    found = overrides(config, "verl")
    assert found["actor_rollout_ref.actor.use_dynamic_bsz"] == "false"
    assert [value for key, value in found.items() if "micro_batch_size" in key] == [size] * 3
    assert faults(config, "verl") == []
    assert "dynamic_batch" not in framework_fixes(config.replace(framework="verl"))


@pytest.mark.parametrize(
    ("horizon", "context_gpus", "tokens"), [(2048, 1, "8192"), (16_384, 1, "17408"), (32_768, 2, "16896")]
)
def test_a_packed_micro_batch_holds_the_longest_sequence(horizon, context_gpus, tokens):
    config = RUN.replace(horizon=horizon, trainer_cp=context_gpus)
    assert overrides(config, "verl")["actor_rollout_ref.actor.ppo_max_token_len_per_gpu"] == tokens
    expected = {"use-dynamic-batch-size": "", "max-tokens-per-gpu": tokens}
    assert expected.items() <= flags(export(config, "miles")).items()


def test_verls_critic_holds_the_longest_sequence_on_one_gpu():
    found = overrides(RUN.replace(horizon=32_768, trainer_cp=2, critic=True), "verl")
    assert [value for key, value in found.items() if "critic.ppo" in key and "token" in key] == ["33792"] * 2


def test_miles_takes_one_sequence_at_a_time_unless_it_is_told_to_pack():
    exported = export(RUN.replace(dynamic_batch=False), "miles")
    assert flags(exported)["micro-batch-size"] == "1" and "use-dynamic-batch-size" not in flags(exported)
    bare = exported["command"].replace("--micro-batch-size 1", "")
    assert import_launch(bare, "run.sh")["config"]["dynamic_batch"] is False


@pytest.mark.parametrize("framework", TABLES)
@pytest.mark.parametrize(
    ("model", "stages", "ends"),
    [
        ("qwen3-8b", 4, {}),
        ("qwen3-8b", 8, {"last": "1"}),  # 36 layers are 7 x 5 + 1.
        ("qwen3-235b-a22b", 32, {"last": "1"}),  # 94 are 31 x 3 + 1.
        ("deepseek-v3", 2, {"last": "30"}),
        ("deepseek-v3", 16, {"last": "1"}),
        ("qwen2.5-7b", 8, {"first": "3", "last": "1"}),  # 28 are 3 + 6 x 4 + 1.
    ],
)
def test_a_pipeline_that_does_not_divide_the_layers_gets_its_end_stages(framework, model, stages, ends):
    exported = export(RUN.replace(model=model, gpus=160, sampler_gpus=32, trainer_pp=stages), framework)
    assert exported["as_exported"]["config"]["trainer_pp"] == stages
    assert dict(re.findall(r"(first|last)[_-]pipeline\S*[= ](\d+)", exported["command"])) == ends


def test_verl_keeps_replicas_off_a_trainer_that_they_do_not_divide():
    assert "actor_rollout_ref.hybrid_engine" not in overrides(RUN.replace(sampler_tp=16), "verl")
    assert (
        overrides(RUN.replace(gpus=24, sampler_tp=16), "verl")["actor_rollout_ref.hybrid_engine"] == "false"
    )


def test_nemo_rl_counts_completions_and_all_gpus():
    expected = {
        "policy.train_global_batch_size": "128",
        "policy.max_total_sequence_length": "9216",
        "policy.megatron_cfg.optimizer.min_lr": "2e-07",
        "++policy.router_replay.enabled": "true",
        "cluster.num_nodes": "6",
        f"{GENERATION}.colocated.enabled": "false",
        f"{GENERATION}.colocated.resources.num_nodes": "2",
        "grpo.async_grpo.max_trajectory_age_steps": "3",
        "grpo.async_grpo.in_flight_weight_updates": "true",
        "loss_fn.use_importance_sampling_correction": "true",
    }
    config = RUN.replace(model="qwen3-30b-a3b", learning_rate=2e-7, routing_replay=True)
    assert expected.items() <= overrides(config, "nemo-rl").items()


@pytest.mark.parametrize(
    ("knobs", "script", "present", "absent"),
    [
        ({"placement": "colocated", "off_policy": 0}, "train.py", {"colocate": ""}, "rollout-num-gpus"),
        ({"off_policy": 1, "sync_mode": "drain"}, "train_async.py", {"actor-num-nodes": "4"}, "fully-async"),
        ({"staleness_rule": "drop"}, "train_async.py", {"max-weight-staleness": "2"}, "colocate"),
        ({"staleness_rule": "queue"}, "train_async.py", {"fully-async": ""}, "max-weight-staleness"),
    ],
)
def test_miles_has_a_script_and_flags_for_each_schedule(knobs, script, present, absent):
    exported = export(RUN.replace(**knobs), "miles")
    assert exported["program"] == ["python", script]
    assert present.items() <= flags(exported).items() and absent not in flags(exported)
    assert not {"off_policy", "staleness_rule", "sync_mode"} & changes(exported).keys()


def test_miles_gets_a_schedule_that_keeps_its_groups_for_the_default_setting():
    assert export(Config(steps=20), "miles")["as_exported"]["summary"]["dropped_share"] < 0.1


def test_miles_has_the_whole_nvfp4_recipe_and_its_precision_file():
    recipe = {
        "backward": "dequantized",
        "four_over_six": True,
        "bf16_last_fraction": 0.15,
        "bf16_layers": "11",
    }
    exported = export(NVFP4.replace(**recipe, gpu="gb200"), "miles")
    expected = {"fp4-recipe": "nvfp4", "num-layers-at-end-in-bf16": "7", "num-gpus-per-node": "4"}
    assert expected.items() <= flags(exported).items()
    variables = {"NVTE_BACKWARD_OVERRIDE": "dequantized", "FLASHINFER_NVFP4_4OVER6_E4M3_USE_256": "1"}
    assert variables.items() < exported["environment"].items()
    assert not {*recipe, "rollout_format", "train_format"} & set(exported["unsupported"])
    matchers = yaml.safe_load(exported["files"][flags(exported)["te-precision-config-file"]])["matchers"]
    assert {"*.layers.11.*", "*.self_attention.*"} < {each["pattern"] for each in matchers.values()}
    assert "/path/to" not in exported["command"] and "--runtime-env-json" in exported["command"]


def test_a_format_that_falls_back_is_said_first_and_gets_its_replica_chosen_again():
    exported = export(NVFP4.replace(sampler_tp=1), "verl")
    assert "verl gets rollout_format=bf16" in exported["verdict"]
    assert exported["differences"][0]["knob"] == "rollout_format" and changes(exported)["sampler_tp"] > 1
    asked, run = (exported[name]["summary"]["tokens_per_s"] for name in ("as_asked", "as_exported"))
    assert (
        f"Expect {run:,.0f} tokens/s" in exported["verdict"]
        and f"against {asked:,.0f}" in exported["verdict"]
    )


@pytest.mark.parametrize(
    ("framework", "knobs", "changed"),
    [
        ("verl", {"off_policy": 0}, {"placement": "colocated"}),
        ("verl", {"sampler_gpus": 12}, {"sampler_gpus": 16}),
        ("verl", {"minibatches": 5}, {"minibatches": 4}),
        ("verl", {"gpus": 40, "trainer_backend": "fsdp", "trainer_cp": 1}, {"batch_size": 60}),
        ("verl", {"gpu": "a100", "rollout_format": "fp8"}, {"rollout_format": "bf16"}),
        # Its experts are 768 wide, so a quarter is no multiple of 128.
        ("verl", {"model": "qwen3-30b-a3b", "rollout_format": "fp8", "sampler_tp": 4}, {"sampler_ep": 4}),
        ("nemo-rl", {"importance_correction": "none"}, {"importance_correction": "decoupled"}),
        (
            "nemo-rl",
            {"importance_correction": "none", "off_policy": 0, "rollout_format": "fp8"},
            {"importance_correction": "decoupled"},
        ),
        ("nemo-rl", {"placement": "colocated"}, {"off_policy": 0}),
        ("nemo-rl", {"kv_format": "fp8", "rollout_format": "fp8"}, {"kv_format": "bf16"}),
        ("verl", {"model": "qwen2.5-7b", "trainer_backend": "fsdp", "trainer_cp": 8}, {"trainer_cp": 4}),
        ("verl", {"model": "qwen3-14b", "gpus": 56, "trainer_tp": 10}, {"trainer_tp": 2}),
        ("verl", {"lora_rank": 1024}, {"lora_rank": 512}),
        ("miles", {"trainer_pp": 16}, {"trainer_pp": 8}),
        ("nemo-rl", {"dynamic_batch": False}, {"dynamic_batch": True}),
        ("miles", {"placement": "colocated"}, {"off_policy": 0}),
        ("miles", {"trainer_backend": "fsdp", "trainer_cp": 2}, {"trainer_cp": 1}),
        ("miles", {"rollout_format": "nvfp4", "train_format": "nvfp4"}, {"rollout_format": "bf16"}),
        ("miles", {"rollout_format": "fp8", "bf16_last_fraction": 0.15}, {"bf16_last_fraction": 0}),
    ],
)
def test_what_would_stop_at_launch_is_changed_and_listed(framework, knobs, changed):
    config = RUN.replace(**knobs, framework=framework)
    exported = export(config, framework)
    assert changed.items() <= changes(exported).items() and changed.keys() < set(exported["unsupported"])
    fixes = framework_fixes(config)
    assert bool(fixes) == ("minibatches" not in changed)  # Search and Why leave the job alone.
    assert not framework_fixes(config.replace(**fixes))


@pytest.mark.slow
@pytest.mark.parametrize("framework", TABLES)
def test_seeded_settings_come_back_and_pass_the_rules(framework):
    assert [fault for config in seeded_configs(20, seed=1) for fault in faults(config, framework)] == []


def test_miles_gets_what_its_start_up_checks_ask_for():
    exported = export(RUN.replace(max_concurrent=1024, checkpoint_every=5), "miles")
    assert {"train-backend": "megatron", "sglang-server-concurrency": "1024"}.items() <= flags(
        exported
    ).items()
    assert any("Add --save" in warning for warning in exported["warnings"])


@pytest.mark.parametrize(
    ("checkpoint", "knobs", "written"),
    [
        ("$HOME/sft/step_9", {}, "~/sft/step_9"),
        ("/m/Qwen3-8B-Base", {"rollout_format": "fp8"}, "./Qwen3-8B-FP8"),
        ("/m/Qwen3-8B-FP8", {}, "Qwen/Qwen3-8B"),
        ("/m/Qwen3-4B", {}, "Qwen/Qwen3-8B"),
        ("$STORE/Qwen3-8B", {}, "Qwen/Qwen3-8B"),
    ],
)
def test_an_imported_checkpoint_is_kept_while_it_suits_and_named_if_not(checkpoint, knobs, written):
    exported = export(RUN.replace(**knobs, steps=2, off_policy=0), "miles", checkpoint=checkpoint)
    assert flags(exported)["hf-checkpoint"] == written
    assert any(checkpoint in warning for warning in exported["warnings"]) == ("sft" not in written)


def test_which_formats_any_framework_runs():
    assert any_framework_runs(NVFP4) and any_framework_runs(RUN.replace(rollout_format="fp8"))
    for knobs in ({"rollout_correction": "quads"}, {"train_format": "bf16"}, {"rollout_format": "mxfp4"}):
        assert not any_framework_runs(NVFP4.replace(**knobs))


@pytest.mark.parametrize("framework", TABLES)
@pytest.mark.parametrize("path", ['my models/it\'s "$(touch ran)" `touch ran`; ${HOME} \\', "~/my model"])
def test_a_shell_passes_on_exactly_the_arguments_with_the_home_folder_expanded(framework, path, tmp_path):
    exported = export(RUN, framework, path)
    script = f'python() {{ "$0" -c "import json, sys; print(json.dumps(sys.argv[1:]))" "$@"; }}\n{exported["command"]}'
    printed = subprocess.check_output(
        ["/bin/sh", "-c", script, sys.executable], cwd=tmp_path, env={"HOME": "/h"}
    )
    assert json.loads(printed) == [
        word.replace("~", "/h") for word in exported["program"][1:] + exported["arguments"]
    ]
    assert not list(tmp_path.iterdir())


def test_an_export_imports_back_with_what_its_arguments_cannot_say():
    shape = {"layers": 4, "hidden": 256, "heads": 4, "vocabulary": 999, "dense_ffn": 512, "name": "it's mine"}
    config = RUN.replace(model="custom", custom_model=shape, gpu="h100", mean_response_tokens=900)
    exported = export(config, "verl", "/models/mine")
    for text in (exported["command"], json.dumps(exported)):
        imported = import_launch(text)
        back = Config(**imported["config"])
        assert (back.custom_model, back.gpu, back.mean_response_tokens) == (config.custom_model, "h100", 900)
        assert imported["missing"] == []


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


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((RUN, "nemo"), "Did you mean nemo-rl"),
        ((RUN, "verl", "two\nlines"), "model_path can't be"),
        ((NVFP4, "miles", "a;b"), "would hand to a shell"),
        ((RUN.replace(sync_interval=8), "verl"), "would stall"),
    ],
)
def test_bad_input_is_explained(arguments, words):
    with pytest.raises(InputError, match=words):
        export(*arguments)


@pytest.mark.parametrize("framework", TABLES)
def test_a_knob_that_an_argument_carries_is_expressed_though_it_changes_no_result(framework):
    exported = export(RUN.replace(eval_every=7, checkpoint_every=5, eval_s=0, checkpoint_s=0), framework)
    imported = import_launch(exported["command"], "run.sh")["config"]
    assert (imported["eval_every"], imported["checkpoint_every"]) == (7, 5)
    assert not {"eval_every", "checkpoint_every"} & set(exported["unsupported"])

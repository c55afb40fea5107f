import json
from pathlib import Path
from pprint import pformat

import pytest
import yaml

from benchmarks.hostile_files import HOSTILE
from halfbyte.simulator import InputError
from halfbyte.simulator.catalogue.model_names import preset_for
from halfbyte.simulator.frameworks import import_launch, knobs_from_log
from halfbyte.simulator.frameworks.sources import find_among, find_on_disk, head_of, is_launch_file

FILES = Path(__file__).parent / "launch_files"
EXPECTED = json.loads((FILES / "expected.json").read_text())


def import_file(path):
    text = head_of(path.read_bytes(), path.name)
    assert is_launch_file(text)
    return import_launch(text, str(path), find_on_disk)


@pytest.mark.parametrize("name", EXPECTED)
def test_each_launch_file_gives_what_it_states(name):
    imported, expected = import_file(FILES / name), EXPECTED[name]["config"]
    assert imported["framework"] == EXPECTED[name]["framework"]
    assert {knob: imported["config"].get(knob) for knob in expected} == expected | {
        "model": preset_for(expected["model"])
    }
    assert imported["missing"][:2] == ["gpu", "mean_response_tokens"]
    assert imported["unknown"] == imported["warnings"] == []
    for each in imported["read"]:
        line = Path(each["file"]).read_text().split("\n")[each["line"] - 1]
        assert each["key"].rpartition(".")[2] in line or each["file"].endswith("split.sh"), each


VERL = "python3 -m verl.trainer.main_ppo"
MILES = "train.py --rollout-batch-size 8 --colocate"


def knobs(text, **files):
    return import_launch(text, "run.sh", find_among({f"{name}.sh": each for name, each in files.items()}))[
        "config"
    ]


@pytest.mark.parametrize(
    "script",
    [
        'B=${1:-${BATCH:-48}}; RUN "$B"',
        "A=5; RUN $(( (A + 1) * 2 ** 3 ))",
        "A=2; RUN $(( A > 1 ? 97 / 2 : 7 ))",
        "B=3; B=$[B*8]; ((B*=2)); RUN $B",
        "B=47; let B++; RUN $B",
        "B=4; B+=8; RUN $B",
        "S=(16 32 48); RUN ${S[2]}",
        "S=(a b c); RUN $((16 * ${#S[@]}))",
        'declare -A S=([small]=8 ["large"]=48); K=large; RUN ${S[$K]}',
        "N=run/b48.txt; N=${N##*/}; N=${N%.*}; RUN ${N#b}",
        "N=x-48; RUN ${N/x-/}",
        "N=14816; RUN ${N:1:2}",
        "B=48; NAME=B; RUN ${!NAME}",
        'M=Big; if [[ ${M,,} == b* && -z "$SMALL" ]]; then B=48; else B=1; fi; RUN $B',
        'if [ "$#" -gt 0 ]; then B=1; elif test 2 -lt 1; then B=2; elif ((3 > 2)); then B=48; else B=3; fi; RUN $B',
        '[ -n "$X" -o a != a ] && B=1 || B=48; RUN $B',
        'if [ -z "$TOKEN" ]; then echo usage; exit 1; fi; RUN 48',
        "B=48; [ -f /x ] || { B=1; exit 1; }; cd /y || exit; RUN $B",
        'case "${MODE:-b}" in a) B=1;; b|c) B=48;; *) B=2;; esac; RUN $B',
        "B=48; while [[ $# -gt 0 ]]; do case $1 in -b) B=$2; shift 2;; *) shift;; esac; done; RUN $B",
        'B=48; while getopts "b:" o; do B=$OPTARG; done; RUN $B',
        "B=0; for n in 16 32; do B=$((B + n)); done; RUN $B",
        "B=0; for ((i = 0; i < 3; i++)); do B=$((B + 16)); done; RUN $B",
        "until ray status; do sleep 1; done; while true; do sleep 1; done; RUN 48",
        'B=1; go() { local B=$1; shift; RUN "$B" "$@"; }; main() { go 48; }; main "$@"',
        'main() { RUN 48; }; if [[ "${BASH_SOURCE[0]}" == "$0" ]]; then main; fi',
        "B=48; f() { local B=1; }; f; (B=2); B=3 true; RUN $B",
        'if [ "$RANK" = 0 ]; then RUN 48; else ray start --block; fi',
        'source "$(dirname "$0")/common.sh"; RUN $SHARED',
        "bash inner.sh 48",
        "cat > job.sh <<'E'\nRUN $1\nE\nsbatch job.sh 48",
        "B=48\nsbatch <<E\n#!/bin/bash\nRUN $B\nE\n",
        "read -r -d '' C <<E || true\nRUN 48 \\\n a.b=1\nE\neval \"$C\"",
        'C=$(cat <<E\nRUN 48\nE\n)\nsrun bash -c "$C"',
        "export B=48; srun --nodes=1 docker exec box bash -lc 'cd /x && RUN $B'",
        'C="RUN 48"; $C',
        'C=(RUN 48); nohup "${C[@]}" > log 2>&1 &',
        'A=1 ray job submit --no-wait --runtime-env="$E" -- RUN 48 2>&1 | tee "$(date +%F).log"',
        "RUN 1 \\\n  `# the real one` \\\n  data.train_batch_size=48 \\\n\necho done",
        "RUN 1 \\  \n  ++data.train_batch_size=48",
        "RUN 1 data.train_batch_size='${data.max_prompt_length}' data.max_prompt_length=48",
        "RUN 1 'data={train_batch_size:48}'",
        "X=1; RUN 1 ${X:+data.train_batch_size=48} ${Y:+data.train_batch_size=2}",
        "RUN 1 > log data.train_batch_size=48",
        'S=(data.seed=1 a=2); S[1]=data.train_batch_size=48; RUN 1 "${S[@]/#/++}"',
        'declare -A O=([data.train_batch_size]=48); for k in "${!O[@]}"; do A+=("$k=${O[$k]}"); done; RUN 1 "${A[@]}"',
        'IFS=, read -r A B C <<< "1,48,3"; RUN $B',
        'G=0,1,2; IFS=, read -ra D <<< "$G"; E=(${G//,/ }); RUN $((${#D[@]} * ${#E[@]} + 39))',
        'mapfile -t A <<E\na.b=1\ndata.train_batch_size=48\nE\nRUN 1 "${A[@]}"',
        "M=yes; if [[ ( $M =~ ^(1|yes)$ || -v N ) && $N -eq 0 ]]; then B=48; else B=1; fi; RUN $B",
        'B=48; X=; if [ "$X" -eq 0 ] || test "$X" -ne 0; then B=1; fi; RUN $B',
        'G="[0,1]"; if [ "$G" = "[0,1]" -a 0 != "$G" ]; then B=48; else B=1; fi; RUN $B',
        "B=1; go() { local B; RUN ${B:-48}; }; go",
        "for ((i = 0; i < 48; ++i)); do :; done; export $(true) C=1; P=B=$i; export $P; RUN $B",
        "B=48; cat <<E | sbatch\n#!/bin/bash\nRUN $B\nE\n",
        "cat > job.sh <<'E'\nB=48\nE\ncat >> job.sh <<'E' && bash job.sh\nRUN $B\nE\n",
        "cat > job.sh <<'E'\nRUN ${B:-1}\nE\nsbatch --export=ALL,B=48 job.sh",
        "docker run -e B=48 box bash -c 'RUN ${B:-1}'",
        'A=(data.train_batch_size=48); srun bash -c "RUN 1 $(printf \'%q \' "${A[@]}")"',
        "mkdir main_ppo; ls grpo.jsonl; python -m verl.trainer.main_ppo -h\nRUN 48 actor_rollout_ref.a=1",
        "RUN 1 \\\n> data.seed=1 data.train_files=<your file> data.train_batch_size=48",
        "#SBATCH --gpus-per-task=h100:6\nRUN $((8 * SLURM_GPUS_PER_TASK))",
        "```bash\n$ RUN 48\n```",
        "actor_rollout_ref.rollout.n=2\ndata.train_batch_size=48",
    ],
)
def test_the_ways_in_which_scripts_are_written(script):
    def spelt(text):
        return text.replace("RUN ", f"{VERL} data.train_batch_size=")

    assert knobs(spelt(script), common="SHARED=48", inner=spelt("RUN $1"))["batch_size"] == 48


def test_nothing_is_run_and_what_that_hides_is_listed(tmp_path):
    (kept := tmp_path / "kept").touch()
    script = f"""rm -rf {kept}; N=$(touch {tmp_path}/ran; echo 2); source /no/such/env.sh
        if nvidia-smi | grep -q H20; then TP=4; else TP=2; fi
        {VERL} trainer.nnodes=$N actor_rollout_ref.rollout.tensor_model_parallel_size=$TP data.seed=$SEED \\
          actor_rollout_ref.model.path=$HOME/Qwen3-8B `rm {kept}` trainer.key=secret"""
    imported = import_launch(script, "run.sh", find_on_disk)
    assert list(tmp_path.iterdir()) == [kept]
    assert {"gpus", "sampler_tp", "seed"} < set(imported["missing"]) - imported["config"].keys()
    assert imported["config"]["model"] == "qwen3-8b" and "secret" not in json.dumps(imported)
    unknown = " ".join(each["text"] for each in imported["unknown"])
    assert all(words in unknown for words in ("$(touch", "source /no/such/env.sh", "$(rm ", "$SEED"))


@pytest.mark.parametrize(
    ("script", "seed"),
    [
        ('S=5; unset "S"; VERL data.seed=${S:-7}', 7),
        ("A=(data.seed=7 data.seed=5); unset 'A[1]'; VERL ${A[@]}", 7),
        ("S=5; declare -n alias=S; alias=7; VERL data.seed=$S", None),
    ],
)
def test_a_value_that_was_unset_or_aliased_is_not_read(script, seed):
    assert knobs(script.replace("VERL", VERL)).get("seed") == seed


def test_arguments_after_a_comment_are_lost_as_in_a_shell_and_that_is_said():
    imported = import_launch(f"{VERL} data.seed=1 \\\n  # data.seed=2 \\\n  data.seed=3")
    assert imported["config"]["seed"] == 1 and "from line 3 on" in imported["warnings"][0]


def test_slurm_gives_the_cluster():
    header = "#!/bin/bash\n#SBATCH -N 4\n#SBATCH --gres=gpu:h100:8\n"
    found = knobs(
        header
        + f"{VERL} trainer.nnodes=$SLURM_JOB_NUM_NODES trainer.n_gpus_per_node=$(nvidia-smi -L | wc -l)"
    )
    assert (found["gpus"], found["gpu"]) == (32, "h100")
    counted = import_launch(header + f"N=($(scontrol show hostnames)); {VERL} trainer.nnodes=${{#N[@]}}")
    assert counted["config"]["gpus"] == 32 and "Slurm request's 4 stands in" in counted["warnings"][0]
    assert knobs("sbatch --nodes=2 job.sh", job=f"{header}{VERL} trainer.nnodes=$SLURM_NNODES")["gpus"] == 16
    ray_sub = (
        'COMMAND="uv run examples/run_grpo.py --config mine.yaml" \\\nsbatch --nodes=2 --gres=gpu:4 ray.sub'
    )
    assert knobs(ray_sub)["gpus"] == 8 and "model" not in knobs(ray_sub)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            "",
            {
                "critic": True,
                "batch_size": 1024,
                "minibatches": 4,
                "horizon": 512,
                "sampler_tp": 2,
                "gpus": 8,
            },
        ),
        ("--config-path=config --config-name='ppo_megatron_trainer.yaml'", {"trainer_backend": "megatron"}),
        ("actor_rollout_ref.actor.tis_imp_ratio_cap=2", {"importance_correction": "truncated"}),
        ("algorithm.rollout_is=True algorithm.rollout_is_mode=mask", {"importance_correction": "masked"}),
        ("actor_rollout_ref.actor.ulysses_sequence_parallel_size=4", {"trainer_cp": 4}),
        ("actor_rollout_ref.actor.megatron.param_offload=True", {"trainer_backend": "megatron"}),
        ("actor_rollout_ref.rollout.pipeline_model_parallel_size=2", {"sampler_tp": 4}),
        ("actor_rollout_ref.rollout.response_length=64 data.max_response_length=32", {"horizon": 64}),
        ("algorithm.filter_groups.enable=True data.gen_batch_size=3072", {"oversampling": 3}),
        ("actor_rollout_ref.rollout.enforce_eager=True", {"cuda_graphs": False}),
        ("algorithm.use_kl_in_reward=True", {"kl_coef": 0.001, "reference_model": True}),
        ("rollout.nnodes=1 rollout.n_gpus_per_node=2", {"gpus": 10, "off_policy": 1, "sync_mode": "drain"}),
        ("async_training.staleness_threshold=0.5", {"off_policy": 5, "sync_interval": 4, "batch_size": 256}),
    ],
)
def test_verls_defaults_and_older_keys(arguments, expected):
    assert expected.items() <= knobs(f"{VERL} {arguments}").items()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("source $D/scripts/models/qwen3-4B.sh; python MILES --hf-checkpoint /m/sft", {"model": "qwen3-4b"}),
        ("python MILES --advantage-estimator ppo --critic-num-gpus-per-node 4", {"gpus": 12, "critic": True}),
        ("python MILES --hf-checkpoint /m/sft --sglang-quantization fp8", {"rollout_format": "fp8"}),
        ("python MILES --rollout-num-gpus-per-engine 4 --sglang-enable-ep-moe", {"sampler_ep": 4}),
        ("python MILES --sglang-max-running-requests 2048", {"max_concurrent": 512}),
        (
            "env NVTE_NVFP4_4OVER6=all python MILES --hf-checkpoint /m/sft --fp4-format e2m1",
            {"rollout_format": "nvfp4", "four_over_six": True, "activation_scale": "per_tensor"},
        ),
        (
            "cat > env.yaml <<E\nenv_vars:\n  NVTE_BACKWARD_OVERRIDE: dequantized\nE\n"
            "ray job submit --runtime-env env.yaml -- python MILES --fp8-format e4m3",
            {"backward": "dequantized"},
        ),
    ],
)
def test_what_a_miles_script_says_in_other_ways(script, expected):
    assert expected.items() <= knobs(script.replace("MILES", MILES)).items()


def test_a_knob_that_the_user_gives_for_a_hidden_key_decides_those_that_follow_it():
    script = f"{VERL} data.train_batch_size=$B actor_rollout_ref.actor.ppo_mini_batch_size=16"
    assert "minibatches" in import_launch(script)["missing"]
    assert import_launch(script, changes={"batch_size": "64"})["config"]["minibatches"] == 4


def test_what_changes_a_run_and_has_no_knob_is_said():
    (warning,) = import_launch(f"{VERL} actor_rollout_ref.actor.ppo_epochs=4 trainer.val_only=False")[
        "warnings"
    ]
    assert warning == "The forecast leaves out the effect of actor_rollout_ref.actor.ppo_epochs."
    (unknown,) = import_launch(f"{VERL} actor_rollout_ref.{{actor,ref}}.key=secret")["unknown"]
    assert unknown["text"] == "actor_rollout_ref.{actor,ref}.key=..."
    with pytest.raises(InputError, match="another kind than RL"):
        import_launch("uv run examples/run_sft.py policy.model_name=Qwen/Qwen3-8B")


def test_a_chain_of_yaml_follows_nulls_and_the_place_of_self():
    parent = "grpo: {seed: 1}\npolicy: {megatron_cfg: {enabled: true, fp8_cfg: {enabled: true}}}"
    own = "grpo: {seed: 2}\npolicy: {megatron_cfg: {fp8_cfg: null}}"
    for order, expected in (("a, _self_", (2, "bf16")), ("_self_, a", (1, "fp8"))):
        found = import_launch(f"defaults: [{order}]\n{own}", "b.yaml", find_among({"a.yaml": parent}))[
            "config"
        ]
        assert (found["seed"], found["train_format"]) == expected


@pytest.mark.parametrize(
    "job",
    [
        "envs: {B: 48}\nrun: |\n  RUN${B:-1}",
        "containers:\n- env: [{name: B, value: '48'}]\n  args: ['RUN${B:-1}']",
        "command: [python, -m, verl.trainer.main_ppo, data.train_batch_size=48]",
    ],
)
def test_a_schedulers_file_gives_its_script_and_variables(job):
    text = job.replace("RUN", f"{VERL} data.train_batch_size=")
    assert import_launch(text, "job.yaml")["config"]["batch_size"] == 48


def test_an_unknown_model_is_asked_for_unless_its_shape_is_given():
    script = f'source "$DIR/models/ours.sh"; python {MILES} --hf-checkpoint /m/Qwen3-5B "${{MODEL_ARGS[@]}}"'
    imported = import_launch(script)
    assert "model" in imported["missing"] and "model" not in imported["config"]
    flags = "--num-layers 30 --hidden-size 2560 --ffn-hidden-size 9728 --num-attention-heads 32 --vocab-size 151936"
    shape = knobs(script, ours=f"MODEL_ARGS=({flags})")["custom_model"]
    assert (shape["name"], shape["layers"], shape["dense_ffn"]) == ("Qwen3-5B", 30, 9728)


def test_yaml_never_reads_the_environment_and_names_a_missing_parent(monkeypatch):
    monkeypatch.setenv("NODES", "9")
    imported = import_launch(
        "defaults: team.yaml\ngrpo: {seed: 1}\ncluster:\n  num_nodes: ${oc.env:NODES,2}", "a.yaml"
    )
    assert imported["config"]["gpus"] == 2 and "model" in imported["missing"]
    assert imported["unknown"] == [{"text": "team.yaml", "file": "a.yaml", "line": 1}]


def test_the_start_of_a_log_gives_what_its_file_does():
    def printed(name, prefix):
        lines = pformat(yaml.safe_load((FILES / name).read_text()), width=70).split("\n")
        return "".join(f"{prefix}{line}\nWARNING: it's another process {{\n" for line in lines)

    verl = printed("verl-hydra-resolved.yaml", "\x1b[36m(TaskRunner pid=12, ip=10.0.0.1)\x1b[0m ")
    assert (
        knobs_from_log(f"Started\n{verl}step:1 - a:1")
        == import_file(FILES / "verl-hydra-resolved.yaml")["config"]
    )
    nemo = printed("nemo-dtensor-lora.yaml", "")
    assert knobs_from_log(f"Final config:\n{nemo}") == import_file(FILES / "nemo-dtensor-lora.yaml")["config"]
    assert (
        knobs_from_log(f"+ set -x\n+ {VERL} 'trainer.logger=[a]' data.train_batch_size=48\n")["batch_size"]
        == 48
    )
    assert knobs_from_log(f"Running entrypoint for job raysubmit_1: python3 {MILES}\n")["batch_size"] == 8
    traced = f"+ C='{VERL}'\n+ echo {VERL}\n+ srun bash -c '{VERL} data.train_batch_size=48'\n"
    assert knobs_from_log(traced)["batch_size"] == 48
    submitted = (
        "+ ray job submit '--runtime-env-json={\n"
        '"env_vars": {\n"NVTE_BACKWARD_OVERRIDE": "dequantized"}\n'
        f"}}' -- python3 {MILES}\nRunning entrypoint for job r_1: python3 {MILES} --fp8-format e4m3\n"
    )
    assert knobs_from_log(submitted)["backward"] == "dequantized"
    listed = (
        "--- arguments ---\n  colocate ...... True\n  rollout_batch_size ...... 8\n  use_tis ...... False\n"
    )
    assert {"batch_size": 8, "importance_correction": "none"}.items() <= knobs_from_log(listed).items()
    assert knobs_from_log("step:1 - timing_s/step:3") is None


@pytest.mark.slow
@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_file_gives_a_result_or_a_refusal(name):
    try:
        json.dumps(import_launch(HOSTILE[name](2**12), name), allow_nan=False)
    except InputError as error:
        assert str(error).startswith(f"Can't import {name}. ")


@pytest.mark.parametrize(
    ("dynamic", "size", "expected"), [(False, 2, False), (False, 32, None), (True, 2, None)]
)
def test_small_fixed_micro_batches_are_read(dynamic, size, expected):
    actor = "actor_rollout_ref.actor"
    keys = f"{actor}.use_dynamic_bsz={dynamic} {actor}.ppo_micro_batch_size_per_gpu={size}"
    assert knobs(f"{VERL} data.max_response_length=8192 {keys}").get("dynamic_batch") is expected

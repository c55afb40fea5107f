"""Every knob, declared once. The schema, `--set`, links and the page's controls all derive from here.

A link lists only the knobs that someone set, so these defaults and follow rules belong to link
version 1. To change one, add a link version that fills in the old value.
"""

from functools import partial
from typing import Any

from ..catalogue.formats import FORMATS
from ..catalogue.gpus import GIB, GPUS, Gpu
from ..catalogue.models import MODELS, Model
from ..errors import InputError, refuse
from ..parsing.knobs import Knob, Knobs, unique
from ..profile import Profile, shipped_profile
from .custom.gpu import CustomGpu
from .custom.lengths import ResponseLengths
from .custom.model import CustomModel
from .custom.table import CustomTable

workload = partial(Knob, "Workload")
cluster = partial(Knob, "Cluster")
asynchrony = partial(Knob, "Asynchrony")
precision = partial(Knob, "Precision")
stabilizer = partial(Knob, "Stabilizers")

FORMAT_CHOICES = {name: format_.label for name, format_ in FORMATS.items()}
MAX_GPUS = 4096
CUSTOM_TABLES: dict[str, type[CustomTable]] = {
    "custom_model": CustomModel,
    "custom_gpu": CustomGpu,
    "response_lengths": ResponseLengths,
}


def doublings(first: int, last: int) -> tuple[int, ...]:
    """Powers of two and the halfway points between them: 1, 2, 3, 4, 6, 8, 12 and so on."""
    stops = {base << shift for base in (1, 3) for shift in range(last.bit_length())}
    return tuple(sorted(stop for stop in stops if first <= stop <= last))


def gpus_for_model(knobs: dict[str, Any]) -> int:
    """16, doubled until a quarter of them can sample the model in BF16 and the rest can train it."""
    model = MODELS.get(knobs["model"]) or knobs["custom_model"].shape(context_tokens=1)
    gpu = GPUS.get(knobs["gpu"]) or knobs["custom_gpu"]
    if gpu is None:  # The local GPU, before `with_local_gpu`.
        return 16
    # 2 bytes a weight in 64% of the samplers' memory; 18 with Adam's state in all of the trainer's.
    needed = max(4 * 2 / 0.64, 4 / 3 * 18) * model.parameters / (gpu.memory_gib * GIB)
    gpus = 16
    while gpus < min(needed, MAX_GPUS):
        gpus *= 2
    return gpus


def usual_mean_tokens(knobs: dict[str, Any]) -> float:
    horizon, measured = knobs["horizon"], knobs["response_lengths"]
    return float(measured.mean_tokens(horizon) if measured else max(1, horizon / 2))


def least_off_policy(knobs: dict[str, Any]) -> int:
    return 0 if knobs["placement"] == "colocated" else max(1, int(knobs["sync_interval"]) - 1)


class Config(Knobs):
    """One flat configuration. A knob that is left out, or None, takes its default."""

    custom_model: CustomModel | None = workload(
        "Your model",
        "A model of your own: the content of its config.json, or its shape.",
        build=CustomModel.read,
    ).field(None)
    model: str = workload(
        "Model",
        "The policy, whose shape sets its memory, its arithmetic and its mismatch floor.",
        choices={name: model.label for name, model in MODELS.items()},
        custom_choices={"custom": "Your own"},
        follows="qwen3-30b-a3b, or your own if you give one",
    ).field(lambda knobs: "custom" if knobs["custom_model"] else "qwen3-30b-a3b")
    response_lengths: ResponseLengths | None = workload(
        "Your lengths",
        "Measured response lengths, which rollouts draw from in place of a log-normal.",
        build=ResponseLengths.read,
    ).field(None)
    batch_size: int = workload(
        "Batch size",
        "Prompts per trainer step: more fill the samplers better and quieten the gradient.",
        bounds=(1, 8192),
        stops=doublings(4, 512),
        unit="prompts",
    ).field(32)
    group_size: int = workload(
        "Group size",
        "Completions per prompt; a group is trained only when it is whole.",
        bounds=(1, 256),
        stops=doublings(1, 64),
    ).field(8)
    minibatches: int = workload(
        "Minibatches",
        "Optimizer updates per step; each one after the first trains on staler samples.",
        bounds=(1, 256),
        stops=doublings(1, 32),
    ).field(1)
    horizon: int = workload(
        "Horizon",
        "Most tokens that one completion may generate, over all its turns.",
        bounds=(1, 1_048_576),
        stops=doublings(1024, 131_072),
        unit="tokens",
        follows="8,192, or the longest of your measured lengths",
    ).field(lambda knobs: knobs["response_lengths"].longest if knobs["response_lengths"] else 8192)
    mean_response_tokens: float = workload(
        "Mean length",
        "Mean generated length at the first step, after the cut at the horizon.",
        bounds=(1, 1_048_576),
        stops=doublings(256, 65_536),
        unit="tokens",
        follows="half the horizon, or the mean of your measured lengths",
    ).field(usual_mean_tokens)
    length_spread: float = workload(
        "Length spread",
        "Sigma of the log-normal lengths: 0 makes them equal, and more makes stragglers.",
        bounds=(0, 3),
        stops=[tenths / 10 for tenths in range(16)],
    ).field(0.6)
    length_growth: float = workload(
        "Length growth",
        "Mean length at the last step over that at the first.",
        bounds=(0.1, 20),
        stops=(0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4),
    ).field(1.0)
    oversampling: float = workload(
        "Oversampling",
        "Groups generated per group trained, as under dynamic sampling.",
        bounds=(1, 16),
        stops=(1, 1.25, 1.5, 2, 2.5, 3, 4),
    ).field(1.0)
    prompt_tokens: int = workload(
        "Prompt length",
        "Mean prompt length, which is prefilled, cached and trained through.",
        bounds=(0, 1_048_576),
        stops=doublings(64, 32_768),
        unit="tokens",
    ).field(256)
    turns: int = workload(
        "Turns",
        "Turns per rollout, with a wait between each two.",
        bounds=(1, 256),
        stops=doublings(1, 64),
    ).field(1)
    turn_wait_s: float = workload(
        "Wait between turns",
        "Mean wait for a tool or a person, during which the rollout keeps its KV cache.",
        bounds=(0, 86_400),
        stops=(0, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600),
        unit="s",
    ).field(10.0)
    steps: int = workload(
        "Steps",
        "Trainer steps to simulate; a longer run has more time to collapse.",
        bounds=(1, 20_000),
        stops=(50, 100, 150, 200, 300, 400, 600, 800, 1000, 1500, 2000, 3000, 4000),
    ).field(400)
    seed: int = workload(
        "Seed",
        "Seeds the lengths, the waits and the drift ensemble.",
        bounds=(0, 2**32 - 1),
    ).field(0)

    custom_gpu: CustomGpu | None = cluster(
        "Your GPU",
        "A GPU of your own, by its figures.",
        build=CustomGpu.read,
    ).field(None)
    gpu: str = cluster(
        "GPU",
        "Sets memory, bandwidth and the formats that run natively.",
        choices={name: gpu.label for name, gpu in GPUS.items()},
        custom_choices={"custom": "Your own", "local": "The profile's GPU"},
        follows="b200, or your own if you give one",
    ).field(lambda knobs: "custom" if knobs["custom_gpu"] else "b200")
    gpus: int = cluster(
        "GPUs",
        "GPUs in all, for samplers and trainer together.",
        bounds=(1, MAX_GPUS),
        stops=doublings(2, 1024),
        follows="16, doubled until the model fits in BF16",
    ).field(gpus_for_model)
    placement: str = cluster(
        "Placement",
        "Whether samplers and trainer own separate GPUs, or take turns on all of them.",
        choices={"split": "Split", "colocated": "Colocated"},
    ).field("split")
    sampler_gpus: int = cluster(
        "Sampler GPUs",
        "The GPUs that sample when placement is split; the rest train.",
        bounds=(1, MAX_GPUS),
        stops=doublings(1, 768),
        follows="a quarter of the GPUs",
    ).field(lambda knobs: max(1, knobs["gpus"] // 4))
    sampler_tp: int | None = cluster(
        "GPUs per replica",
        "Tensor-parallel size of a sampler: more GPUs share the weights but wait on all-reduces.",
        bounds=(1, MAX_GPUS),
        stops=(1, 2, 4, 8, 16, 32, 64),
        follows="the fewest that hold the weights and a useful KV cache",
    ).field(None)
    kv_format: str = cluster(
        "KV cache format",
        "FP8 halves the cache's size and its traffic, and adds an error that the trainer doesn't share.",
        choices={"bf16": "BF16", "fp8": "FP8"},
    ).field("bf16")
    kv_memory_fraction: float = cluster(
        "Sampler memory share",
        "Share of GPU memory that a sampler may fill with weights and KV cache.",
        bounds=(0.05, 1),
        is_share=True,
        stops=[twentieths / 20 for twentieths in range(4, 20)],
    ).field(0.8)
    max_concurrent: int = cluster(
        "Max concurrent",
        "Most sequences that one replica decodes at once.",
        bounds=(1, 8192),
        stops=doublings(8, 2048),
    ).field(512)

    sync_interval: int = asynchrony(
        "Weight sync",
        "Trainer steps between weight syncs: fewer pause less, but age the samplers.",
        bounds=(1, 256),
        stops=doublings(1, 32),
        unit="steps",
    ).field(1)
    off_policy: int = asynchrony(
        "Off-policy",
        "Most steps that a rollout's oldest token may lag the trainer; 0 is synchronous.",
        bounds=(0, 256),
        stops=(0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64),
        unit="steps",
        follows="0 when colocated, otherwise the larger of 1 and sync_interval - 1",
    ).field(least_off_policy)
    staleness_rule: str = asynchrony(
        "Staleness rule",
        "Admit starts only what can be trained in time, drop discards what grew too old, "
        "and queue keeps the newest off-policy batches.",
        choices={"admit": "Admit", "drop": "Drop", "queue": "Queue"},
    ).field("admit")
    sync_mode: str = asynchrony(
        "Sync mode",
        "Whether a weight sync waits for running rollouts, swaps weights under them, or also rebuilds their KV cache.",
        choices={"drain": "Drain", "in_flight": "In flight", "in_flight_recompute": "Recompute"},
    ).field("in_flight")

    rollout_format: str = precision(
        "Sampler format",
        "The samplers' number format; W4A16 quantizes the weights alone, and W4A8 is MXFP4 times MXFP8.",
        choices=FORMAT_CHOICES,
    ).field("bf16")
    train_format: str = precision(
        "Trainer format",
        "The trainer's forward format; sharing the sampler's weights cancels their error.",
        choices=FORMAT_CHOICES,
    ).field("bf16")
    quantized_layers: str = precision(
        "Quantized layers",
        "The experts alone (a dense model's MLPs), or the attention projections too.",
        choices={"experts": "Experts", "all_linear": "All linear"},
    ).field("experts")
    quantize_on: str = precision(
        "Quantize on",
        "The trainer packs weights and sends fewer bytes, or the samplers pause to pack them.",
        choices={"trainer": "Trainer", "sampler": "Sampler"},
    ).field("trainer")
    backward: str = precision(
        "Backward",
        "Dequantized differentiates the forward pass that really ran, BF16 an unquantized one, "
        "and quantized trades noise for faster matmuls.",
        choices={"quantized": "Quantized", "bf16": "BF16", "dequantized": "Dequantized"},
    ).field("bf16")
    activation_scale: str = precision(
        "Activation scale",
        "NVFP4's outer scale; per tensor, a token's rounding depends on the rest of its batch.",
        choices={"per_token": "Per token", "per_tensor": "Per tensor"},
    ).field("per_token")
    four_over_six: bool = precision(
        "Four Over Six",
        "Scale each NVFP4 block to 4 or to 6, whichever errs less.",
    ).field(False)

    bf16_last_fraction: float = stabilizer(
        "Last layers in BF16",
        "Share of the last layers left unquantized, on both sides.",
        bounds=(0, 1),
        is_share=True,
        stops=[twentieths / 20 for twentieths in range(21)],
    ).field(0.0)
    bf16_shared_experts: bool = stabilizer(
        "BF16 shared experts",
        "Spare the experts that every token passes; the gain is a published figure.",
    ).field(False)
    rollout_correction: str = stabilizer(
        "Rollout correction",
        "A second matmul on the sampler's rounding residual: half the channels (QUADS), two values in four "
        "(ResQ) or a quarter of the blocks. Each is our reading of a paper's abstract.",
        choices={"none": "None", "quads": "QUADS", "resq": "ResQ", "outlier_fallback": "Outlier fallback"},
    ).field("none")
    macro_block_scaling: bool = stabilizer(
        "Macro-block scaling",
        "A finer scale around MXFP4's powers of two, against their bias; our reading of a second-hand account.",
    ).field(False)
    adaptive_noise: bool = stabilizer(
        "Adaptive noise",
        "Decaying noise on the sampler's norms, to steer entropy; our reading, with an effect that rests "
        "on the lab's study.",
    ).field(False)
    routing_replay: bool = stabilizer(
        "Routing replay",
        "The trainer reuses the sampler's expert choices, so small errors flip no routes.",
    ).field(False)
    importance_correction: str = stabilizer(
        "Importance correction",
        "Reweights tokens by the trainer-to-sampler ratio, which tolerates more mismatch but learns slower.",
        choices={"none": "None", "truncated": "Truncated", "masked": "Masked", "decoupled": "Decoupled"},
    ).field("truncated")
    optimizer: str = stabilizer(
        "Optimizer",
        "How much of the rounding error reaches the weights: in the lab, more under SGD and less under Muon.",
        choices={"adam": "Adam", "sgd": "SGD", "muon": "Muon"},
    ).field("adam")
    learning_rate: float = stabilizer(
        "Learning rate",
        "Step size on Adam's scale: higher learns faster, but ages rollouts, jitters and drifts more.",
        bounds=(1e-9, 1),
        stops=(1e-7, 2e-7, 3e-7, 5e-7, 7e-7, 1e-6, 1.5e-6, 2e-6, 3e-6, 5e-6, 1e-5, 2e-5, 5e-5),
    ).field(1e-6)

    @classmethod
    def arrange(cls, knobs: dict[str, Any]) -> dict[str, Any]:
        """Also, `custom_gpu.name` goes into its table, and a table under `model` or `gpu` becomes the custom one."""
        if knobs.keys() <= KNOB_NAMES and not (_is_table(knobs.get("model")) or _is_table(knobs.get("gpu"))):
            return knobs
        entries = []
        for typed, value in knobs.items():
            head, _, field = typed.partition(".")
            name = cls.name_of(head)
            if name in ("model", "gpu") and (field or _is_table(value)):
                entries.append((name, "custom"))
                name = f"custom_{name}"
            if field and name in CUSTOM_TABLES:
                name = f"{name}.{CUSTOM_TABLES[name].name_of(field)}"
            elif field:
                name = cls.name_of(typed)  # Which refuses it.
            entries.append((name, value))
        arranged = unique(entries)
        for dotted in [name for name in arranged if "." in name]:
            name, _, field = dotted.partition(".")
            arranged[name] = CUSTOM_TABLES[name].fields_of(arranged.get(name)) | {field: arranged.pop(dotted)}
        return arranged

    @classmethod
    def check(cls, given: dict[str, Any]) -> None:
        for name, preset in (("model", "qwen3-30b-a3b"), ("gpu", "b200")):
            if given.get(name) == "custom" and f"custom_{name}" not in given:
                raise refuse(name, f"{name} is custom, but no custom_{name} describes it.", **{name: preset})

    @property
    def model_shape(self) -> Model:
        if self.model != "custom" or self.custom_model is None:
            return MODELS[self.model]
        return self.custom_model.shape(self.prompt_tokens + self.mean_response_tokens)

    @property
    def gpu_figures(self) -> Gpu:
        if self.gpu in GPUS:
            return GPUS[self.gpu]
        if self.custom_gpu is None:
            raise _no_local_gpu()
        return self.custom_gpu.figures

    @property
    def explicit(self) -> dict[str, Any]:
        """The knobs that were set, which is all that a link lists."""
        return self.model_dump(exclude_unset=True)

    def replace(self, **changes: Any) -> "Config":
        """A copy with some knobs changed. Knobs that were left out follow the new values."""
        return Config(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    def with_local_gpu(self, profile: Profile | None) -> "Config":
        """Under `gpu=local`, a copy whose `custom_gpu` is the GPU that the profile was measured on."""
        if self.gpu != "local":
            return self
        if profile and profile.gpu and profile is not shipped_profile():
            return self.replace(custom_gpu=CustomGpu.from_measured(profile.gpu))
        if self.custom_gpu and self.custom_gpu.measured:  # A result's configuration has the GPU in it.
            return self
        raise _no_local_gpu()


KNOB_NAMES = Config.model_fields.keys()


def _is_table(value: object) -> bool:
    return isinstance(value, dict | CustomTable)


def _no_local_gpu() -> InputError:
    return InputError(
        "gpu=local is the GPU that a profile was measured on, and the profile in use has none. Run "
        "`halfbyte calibrate` on a machine with a CUDA GPU and use its profile, or choose another gpu.",
        knob="gpu",
        fix={"gpu": "b200"},
    )

"""What each RL framework does unless it is told otherwise, as read from its source."""

from typing import Literal, NamedTuple


class Framework(NamedTuple):
    label: str
    engine: str
    sync_mode: str  # One step off policy.
    lagging_sync_mode: str  # Further off.
    # Under `admit`, the trainer waits for a group at its last step, for its own batch's groups, or for none.
    waits_for: Literal["deadline", "batch", "none"] = "deadline"
    reference_model: bool = False


FRAMEWORKS = {
    "generic": Framework("Generic", "vllm", "in_flight", "in_flight"),
    "verl": Framework("verl", "vllm", "in_flight_recompute", "in_flight_recompute"),
    "nemo-rl": Framework("NeMo RL", "vllm", "drain", "drain", "batch", reference_model=True),
    "miles": Framework("Miles", "sglang", "drain", "in_flight_recompute"),
    "areal": Framework("AReaL", "sglang", "in_flight_recompute", "in_flight_recompute", "none"),
}

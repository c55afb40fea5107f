"""One weight sync, timed alone."""

from ...catalogue.cases import Case
from ...config import Config
from ...config.conflicts import check_cluster
from ...profile import Profile
from ...throughput.replica import replica_gpus, sampling_gpus
from ...throughput.sync import SYNC, Sync, SyncConstants
from .benchmark import Benchmark, Load, Part, read_load


class Push(Load):
    method: str = ""  # The source's own name. Under host_broadcast and the like, no trainer takes part.


def prepare(case: Case, profile: Profile | None) -> Benchmark:
    load, config = read_load(case, Push), Config(**case.config).with_local_gpu(profile)
    check_cluster(config)
    tp = replica_gpus(config, sampling_gpus(config))
    backend = config.trainer_backend or ("fsdp" if config.framework in ("verl", "areal") else "megatron")

    def run(constants: SyncConstants) -> dict[str, float]:
        sync = Sync(config, tp, backend, constants)
        if load.method.startswith("host_"):
            return {"sync_s": sync.load_s()}
        return {"sync_s": sync.pack_s() + sync.transfer_s() + sync.unpack_s()}

    return run


PART = Part(prepare, SYNC, {"sync_s": "Weight sync"}, tuned_fields=("sync_s",), kind="factor", scatter=0.35)

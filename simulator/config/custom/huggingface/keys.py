"""The keys of a config.json. Those that no reader asks for are kept in view, since they may change the shape."""

import re
from typing import Any

from ....errors import InputError, quote
from .families import FAMILIES

NESTS = ("thinker_config", "text_config", "language_config", "llm_config")
PARTS = {"attn_config": "", "ffn_config": "", "linear_attn_config": "linear_"}  # With their keys' prefix.
BY_HAND = "Or describe the model by the fields of custom_model."
OF_ITS_SIZE = "Choose a model of about its size."

SHAPE_WORDS = re.compile(
    r"layer|block|expert|moe|mlp|ffn|intermediate|hidden|embed|head|attn|attention|kv|dim|rank|width|window|chunk"
    r"|state|conv|ssm|mamba|linear|recur|loop|repeat|share|gate|sparse|index|topk|top_k_|compress|latent|pattern"
    r"|hybrid|gram|memory|encoder|expan|depth|lora|cla_|factor"
)
# They have such a word, but set numerics, training, an implementation, or a part that RL doesn't run.
HARMLESS_WORDS = re.compile(
    r"drop|_eps|bias|rope|rotary|position|norm|_ln|loss|aux|scal(e|ing|ar)|multiplier|(^|_)init|dtype|fp32|precision"
    r"|softmax|softcap|temperature|_act(_fn)?$|activation|clip|bound|sink|_impl|flash|(^|_)fus|kernels|overlap|layout"
    r"|parallel|^output_(hidden_states|attentions)|router|capacity|topk_(group|method)|grouped_topk|compression_config"
    r"|mtp|nextn|_token_(id|index)$|vision|visual|image|video|audio|^mm_|no_repeat|summary"
)


class Keys:
    """Those of the language model, without the ones that are null."""

    def __init__(self, file: dict[str, Any]) -> None:
        values = file
        for nest in NESTS:
            if isinstance(values.get(nest), dict):
                values = {"tie_word_embeddings": values.get("tie_word_embeddings"), **values[nest]}
        family = values.get("model_type") or file.get("model_type")
        self.family = family if isinstance(family, str) else ""
        if self.family and self.family not in FAMILIES:
            raise refuse_file(
                f"is of the family {quote(self.family)}, whose layers halfbyte can't cost",
                f"{OF_ITS_SIZE} If its layers are a known family's, such as llama's, give that as model_type.",
            )
        self._asked = set(PARTS)
        self._values = dict(FAMILIES.get(self.family, {}))
        tables = [(prefix, values.get(part)) for part, prefix in PARTS.items()]
        for prefix, table in (*tables, ("", values)):
            if isinstance(table, dict):
                self._values |= {f"{prefix}{key}": value for key, value in table.items() if value is not None}

    def get(self, name: str, default: Any = None) -> Any:
        self._asked.add(name)
        return self._values.get(name, default)

    def skip(self, *names: str) -> None:
        """These repeat what other keys say, or cost next to nothing."""
        self._asked.update(names)

    def count(self, *names: str) -> int:
        """Under the first name that has one, or else 0."""
        self.skip(*names)
        return next(filter(None, (whole_number(name, self.get(name, 0)) for name in names)), 0)

    def needed(self, *names: str) -> int:
        if count := self.count(*names):
            return count
        raise refuse_file(
            f"has no {names[0]}", "Use the config.json that lies beside the weights, or add that key."
        )

    def listed(self, name: str) -> list[Any]:
        value = self.get(name)
        return value if isinstance(value, list) else []

    def refuse_unread(self) -> None:
        for key, value in self._values.items():
            bears_on_shape = SHAPE_WORDS.search(key) and not HARMLESS_WORDS.search(key)
            if value and key not in self._asked and bears_on_shape:
                raise self.cannot_cost(f"has {quote(key)}", "If that key changes no layer, remove it.")

    def cannot_cost(self, cause: str, way_out: str = "") -> InputError:
        where = f" in a {self.family} model" if self.family else ""
        return refuse_file(f"{cause}, which halfbyte can't cost{where}", f"{OF_ITS_SIZE} {way_out}".strip())


def whole_number(name: str, value: object) -> int:
    if isinstance(value, list) and value and all(item == value[0] for item in value[1:]):
        value = value[0]  # Some families repeat a figure for each layer.
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}", value.strip()):
        value = int(value)
    if not (isinstance(value, int | float) and 0 <= value < 2**31 and value % 1 == 0):
        raise refuse_file(f"has {name} as {quote(value)}", "Give one whole number for all layers.")
    return int(value)


def refuse_file(cause: str, way_out: str) -> InputError:
    return InputError(f"The model's config.json {cause}. {way_out} {BY_HAND}", knob="custom_model")

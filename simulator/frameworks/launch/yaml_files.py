"""YAML as Hydra and NeMo RL compose it: a file's `defaults`, with its own keys last or at `_self_`."""

import re
from pathlib import PurePosixPath
from typing import Any

import yaml

from ...errors import InputError
from ...parsing.syntaxes import cause, compose_yaml
from ..shell.commands import FindFile
from ..shell.text import Place, Word, is_known
from .settings import Settings, scalar

MAX_PARENTS = 16  # In a chain.
MAX_YAML_CHARACTERS = 2**18  # Without comment lines. verl's whole configuration has a sixth of this.


def read_yaml(settings: Settings, source: Word, find: FindFile, prefix: str = "", depth: int = 0) -> None:
    root = _compose(settings, source)
    if isinstance(root, yaml.SequenceNode):  # Hydra's overrides.yaml.
        for item in root.value:
            key, _, text = str(_plain(item)).partition("=")
            put_override(settings, key, Word(text, _place(item, source.place)))
    elif isinstance(root, yaml.MappingNode):
        listed = next((value for key, value in root.value if key.value == "defaults"), None)
        parents = listed.value if isinstance(listed, yaml.SequenceNode) else [listed] if listed else []
        own = next((at for at, parent in enumerate(parents) if parent.value == "_self_"), len(parents))
        for node in (*parents[:own], root, *parents[own + 1 :]):
            if node is root:
                _flatten(settings, root, prefix, source.place)
            else:
                _inherit(settings, node, source.place, find, prefix, depth)


def read_parent(settings: Settings, path: Word, find: FindFile, prefix: str = "", depth: int = 0) -> None:
    name = path.text if path.text.endswith((".yaml", ".yml")) else f"{path.text}.yaml"
    if depth > MAX_PARENTS:
        raise InputError(
            f"Its defaults go on past {MAX_PARENTS} files. Check that none inherits from itself."
        )
    settings.budget.spend(200)
    settings.recipe.append(PurePosixPath(name).stem)
    if source := find(name, path.place.file):
        read_yaml(settings, source, find, prefix, depth + 1)
    else:
        settings.unread_parents.append(Word(name, path.place))


def put_override(settings: Settings, key: str, value: Word) -> None:
    """One `key=value` of Hydra's, where the value may be a table or a list."""
    text, name = value.text.strip(), key.lstrip("+~")
    if key.startswith("~"):
        settings.put(name, None, value.place)
    elif text.startswith(("{", "[")) and is_known(text):
        try:
            node = _compose(settings, Word(re.sub(r"(?<=\w):(?=[^\s/])", ": ", text), value.place))
        except InputError:
            node = None
        _flatten(settings, node or yaml.ScalarNode("", text, style="'"), name, value.place)
    else:
        settings.put(name, scalar(text), value.place)


def _compose(settings: Settings, source: Word) -> yaml.Node | None:
    text = re.sub(r"(?m)^[ \t]*+#.*+", "", source.text)
    if len(text) > MAX_YAML_CHARACTERS:
        raise InputError(f"It has over {MAX_YAML_CHARACTERS >> 10} KiB of YAML, which is the limit. Trim it.")
    settings.budget.spend(20 + len(text) / 3)
    try:
        return compose_yaml(text)
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{source.place.file} is not valid YAML: {cause(error)}. Mend that line.") from None


def _inherit(
    settings: Settings, node: yaml.Node, start: Place, find: FindFile, prefix: str, depth: int
) -> None:
    place = _place(node, start)
    if isinstance(node, yaml.ScalarNode) and node.value not in ("", "null"):
        read_parent(settings, Word(node.value, place), find, prefix, depth)
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():  # A choice from a group.
        group, _, package = str(_plain(key)).rpartition(" ")[2].partition("@")
        settings.put(package or group, choice := _plain(value), place)
        path = f"{group.lstrip('/')}/{choice}.yaml"
        if depth < MAX_PARENTS and (source := find(path, place.file)):
            is_global = "@package _global_" in source.text
            inner = ".".join(filter(None, [prefix, package or group.strip("/").replace("/", ".")]))
            read_yaml(settings, source, find, "" if is_global else inner, depth + 1)
        elif choice and not re.match(r"model_engine/|hydra/|.*\$", path):
            settings.unknown.append(Word(path, place))
        settings.budget.spend(200)


def _flatten(settings: Settings, node: yaml.Node, name: str, start: Place) -> None:
    if not isinstance(node, yaml.MappingNode):
        settings.put(name, _plain(node), _place(node, start))
        for at, item in enumerate(node.value if isinstance(node, yaml.SequenceNode) else ()):
            if isinstance(item, yaml.MappingNode):
                _flatten(settings, item, f"{name}.{at}", start)
        return
    settings.sections.add(name)
    for key, value in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
        if key.value == "<<":
            for merged in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                _flatten(settings, merged, name, start)
        elif key.value == "value" and name and "." not in name:  # As Weights & Biases wraps each section.
            _flatten(settings, value, name, start)
        elif isinstance(key, yaml.ScalarNode) and (name or key.value != "defaults"):
            _flatten(settings, value, f"{name}.{key.value}" if name else key.value, start)


def _plain(node: yaml.Node) -> Any:
    if not isinstance(node, yaml.ScalarNode):
        return [item.value for item in node.value if isinstance(item, yaml.ScalarNode)]
    text = node.value
    if node.style:
        return text
    return {"yes": True, "on": True, "no": False, "off": False, "": None}.get(text.lower(), scalar(text))


def _place(node: yaml.Node, start: Place) -> Place:
    return Place(start.file, start.line + (node.start_mark.line if node.start_mark else 0))

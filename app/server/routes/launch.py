"""Launch files in, and a framework's arguments out."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator import InputError
from halfbyte.simulator.frameworks import export, import_launch
from halfbyte.simulator.frameworks.sources import MAX_HEAD_BYTES, find_among, head_of
from halfbyte.simulator.parsing.syntaxes import parse_texts

from ..body import Body
from ..openapi import TEXT, config_body, json_body
from ..requests import answer, answer_file

router = APIRouter(prefix="/api")

MAX_FILES = 32
MAX_NAME_CHARACTERS = 255
LAUNCH_FILE = {
    "type": "object",
    "required": ["content"],
    "properties": {
        "name": TEXT,
        "content": TEXT,
        "files": {"type": "object", "additionalProperties": TEXT, "description": "Those that it names."},
    },
    "additionalProperties": False,
}


@router.post("/import", openapi_extra=json_body(LAUNCH_FILE))
async def import_file(request: Request) -> Response:
    """A script, a command, YAML or the start of a log, as knobs. It reads none of the server's files."""
    return await answer_file(request, _import, MAX_HEAD_BYTES)


def _import(content: bytes) -> object:
    way_out = 'Send {"name": "run.sh", "content": "..."}, with any that it names as "files": {NAME: CONTENT}.'
    try:
        body = parse_texts(head_of(content, "The body"))
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}. {way_out}") from None
    match body:
        case {"content": str(text), **rest} if rest.keys() <= {"name", "files"}:
            name, files = rest.get("name", "the file"), rest.get("files", {})
            if (
                isinstance(name, str)
                and isinstance(files, dict)
                and all(isinstance(each, str) for each in files.values())
            ):
                if len(files) > MAX_FILES or max(map(len, (name, *files))) > MAX_NAME_CHARACTERS:
                    raise InputError(
                        f"Send at most {MAX_FILES} files, with names of up to {MAX_NAME_CHARACTERS} characters."
                    )
                return import_launch(text, name, find_among(files))
    raise InputError(f"The body is not a launch file. {way_out}")


@router.post("/export/{framework}", openapi_extra=config_body(model_path=TEXT))
async def export_arguments(request: Request, framework: str) -> Response:
    """For verl, nemo-rl or miles: the arguments, how they differ from the setting, and the results of both."""

    def work(body: Body) -> object:
        model_path = body.pop("model_path", None)
        config, profile = body.setting()
        return export(config, framework, model_path, profile)

    return await answer(request, work)

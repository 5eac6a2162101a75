"""Each image's file and row. They stand beside the index, so that sorting a table retrains nothing."""

import json

from lgnet.base.errors import LGNetError
from lgnet.base.files import write_json
from lgnet.store.provenance import FORMAT_VERSION
from lgnet.store.workspace import Source

_FILE = "origins.json"


def save_origins(index: Source, origins: list[str]) -> None:
    content = {"format_version": FORMAT_VERSION, "index": index.header.step.fingerprint, "origins": origins}
    write_json(index.path.with_name(_FILE), content)


def read_origins(index: Source) -> list[str]:
    path = index.path.with_name(_FILE)
    content = json.loads(path.read_bytes()) if path.exists() else {}
    if content.get("index") != index.header.step.fingerprint:
        raise LGNetError(f"{path} does not go with {index.path.name}. Run `lgnet-pipeline index`.")
    return content["origins"]

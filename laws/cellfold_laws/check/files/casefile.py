"""A saved counterexample: an .npz of the inputs' bytes and one JSON description, with no pickle."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cellfold_laws.check.cases import Case
from cellfold_laws.check.files import encoding
from cellfold_laws.check.formats import Array
from cellfold_laws.check.judging.oracle import PROFILES
from cellfold_laws.check.options import CheckError, Options
from cellfold_laws.usage import write_bytes

#: Format 2 adds calls of a kernel that has a reference. A case with none is still written as 1.
FORMATS = (1, 2)
_MOST_BYTES = 2**30


class Saved(NamedTuple):
    case: Case
    options: Options
    profiles: tuple[str, ...]


def save(path: Path, saved: Saved) -> None:
    members: dict[str, bytes] = {}

    def store(buffer: Array) -> str:
        name = f"buffer{len(members)}"
        members[name] = encoding.to_bytes(buffer)
        return name

    version = FORMATS[bool(saved.case.expected)]
    description = {
        "format": version,
        "options": saved.options.to_json(),
        "profiles": saved.profiles,
    }
    members["case"] = json.dumps(description | encoding.encode(saved.case, store)).encode()
    arrays = {name: np.frombuffer(data, np.uint8) for name, data in members.items()}
    archive = io.BytesIO()
    np.savez_compressed(archive, **arrays)  # type: ignore[arg-type]
    write_bytes(path, archive.getvalue(), CheckError)


def load(path: Path) -> Saved:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise ValueError("it holds more than 1 GiB")
        with np.load(path, allow_pickle=False) as members:
            entry = json.loads(members["case"].tobytes())
            if entry["format"] not in FORMATS:
                raise ValueError(
                    f"it has format {entry['format']}, and this cellfold reads 1 and 2"
                )
            case = encoding.decode(entry, lambda name: members[name].tobytes())
            if entry["format"] != FORMATS[bool(case.expected)]:
                raise ValueError(f"it has format {entry['format']}, but the calls of another")
        profiles = tuple(profile for profile in PROFILES if profile in entry["profiles"])
        return Saved(case, Options.parse(entry["options"]), profiles or PROFILES)
    except OSError as error:
        raise CheckError(f"cannot read {path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, *encoding.MALFORMED) as error:
        raise CheckError(f"{path} is not a cellfold case file: {error}") from None

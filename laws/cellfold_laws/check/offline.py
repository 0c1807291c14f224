"""Checking in two steps: write the vectors, and later judge the replies, on any machine."""

import hashlib
import json
import math
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellfold_laws.check.files import encoding, vectors
from cellfold_laws.check.judging.findings import finding, finding_id
from cellfold_laws.check.judging.oracle import Oracle
from cellfold_laws.check.options import CheckError, Options, flag
from cellfold_laws.check.report import Report, Skip
from cellfold_laws.check.suites import note_unplanned, suites
from cellfold_laws.check.targets.program import ProgramTarget

#: Holds what each case is for. The program under test has no need of it.
KEY = "judge.json"
_ABILITIES = replace(ProgramTarget.abilities, threads=False)
_MOST_WORK = 2**25
#: Options that change no case, so that `judge` may differ from `vectors` in them.
_JUDGING = ("level", "fail_fast", "timeout", "budget", "arrays", "device")


def write(folder: Path, options: Options) -> int:
    """Returns the number of calls in the manifest."""
    report = Report(str(folder), options)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise CheckError(f"{folder} is not empty; replies to other vectors must not be in it")
        writer, cases, digests = vectors.Writer(folder), [], {}
        for suite in suites(_ABILITIES, report):
            plan = [probe for probe in suite.plan() if math.prod(probe.size) <= _MOST_WORK]
            note_unplanned(plan, suite.scope, report)
            for case in (probe.build() for probe in plan):
                cases.append({"ids": writer.add(case.calls), **encoding.encode(case, writer.store)})
                for buffer in (buffer for call in set(case.calls) for buffer in call.buffers):
                    digests[writer.store(buffer)] = _digest(encoding.to_bytes(buffer))
        writer.finish()
        key = {"format": vectors.FORMAT, "options": options.to_json(), "skipped": report.ruled_out}
        (folder / KEY).write_text(json.dumps(key | {"digests": digests, "cases": cases}))
    except OSError as error:
        raise CheckError(f"cannot write in {folder}: {error.strerror}") from None
    return len(writer.entries)


def judge(folder: Path, given: Mapping[str, Any]) -> Report:
    """`given` holds the options that the user named; the rest are those of the vectors."""
    try:
        key = json.loads((folder / KEY).read_bytes())
        if key["format"] != vectors.FORMAT:
            raise ValueError(
                f"it has format {key['format']}, and this cellfold reads {vectors.FORMAT}"
            )
        return _judge(folder, key, _agreed(key["options"], given))
    except OSError as error:
        raise CheckError(f"cannot read {error.filename}: {error.strerror}") from None
    except CheckError:
        raise
    except encoding.MALFORMED as error:
        raise CheckError(f"{folder / KEY} was not written by `cellfold vectors`: {error}") from None


def _agreed(saved: Mapping[str, Any], given: Mapping[str, Any]) -> Options:
    written, asked = Options.parse(saved), Options.parse({**saved, **given})
    implied = replace(written, op=written.op or ("matmul",), dtype=written.dtype or ("float32",))
    for name in given:
        same = getattr(asked, name) in (getattr(written, name), getattr(implied, name))
        if name not in _JUDGING and not same:
            raise CheckError(
                f"the vectors were written with another {flag(name)}; write them again"
            )
    return asked


def _judge(folder: Path, key: dict[str, Any], options: Options) -> Report:
    def fetch(name: str) -> bytes:
        data = vectors.inside(folder, name).read_bytes()
        if _digest(data) != key["digests"][name]:
            raise CheckError(f"{folder / name} has changed since `cellfold vectors` wrote it")
        return data

    start = time.monotonic()
    report = Report(str(folder), options, ruled_out=[Skip(*skip) for skip in key["skipped"]])
    oracle = Oracle.for_target("", options)
    smallest: dict[str, tuple[int, Any]] = {}
    for entry in key["cases"]:
        case = encoding.decode(entry, fetch)
        replies = [vectors.read_reply(folder, id_) for id_ in entry["ids"]]
        report.count(case, replies)
        size = sum(buffer.size for call in case.calls for buffer in call.buffers)
        for fault in oracle.faults(case, replies):
            id_ = finding_id(case.op, case.dtype, fault.law)
            if size < smallest.get(id_, (math.inf,))[0]:
                note = f"This is case {entry['ids'][fault.call]} of the manifest."
                smallest[id_] = size, finding(case, fault, oracle, note)
    for _, found in sorted(smallest.values(), key=lambda pair: pair[0]):
        report.add(found)
    report.profiles, report.seconds = oracle.profiles, time.monotonic() - start
    return report


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]

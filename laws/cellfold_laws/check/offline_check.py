"""Checking in two steps: write the vectors, and later judge the replies, on any machine."""

import hashlib
import json
import math
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellfold_laws.check.coverage import UNPLANNED
from cellfold_laws.check.files import encoding, vectors
from cellfold_laws.check.judging.findings import Finding, finding, finding_id
from cellfold_laws.check.judging.oracle import Oracle
from cellfold_laws.check.operations_and_laws import LAWS, within
from cellfold_laws.check.options import CheckError, Options, flag
from cellfold_laws.check.probes.probe import FAR, Kind
from cellfold_laws.check.report import Report, Skip
from cellfold_laws.check.suites import suites
from cellfold_laws.check.targets.external_program import ABILITIES
from cellfold_laws.check.xfail_cover import Xfails
from cellfold_laws.usage import write_text

#: Holds what each case is for. The program under test has no need of it.
KEY = "judge.json"
_ABILITIES = replace(ABILITIES, threads=False)
_MOST_WORK = 2**25
#: Options that change no case, so that `judge` may differ from `vectors` in them.
_JUDGING = ("level", "fail_fast", "timeout", "budget", "arrays", "device")


def write(folder: Path, options: Options) -> int:
    """Returns the number of calls in the manifest. If it fails, the folder is left empty."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise CheckError(f"{folder} is not empty; replies to other vectors must not be in it")
        writer = vectors.Writer(folder)
        try:
            write_text(folder / KEY, json.dumps(_write(writer, options)), CheckError)
        except BaseException:
            writer.discard()
            raise
    except OSError as error:
        raise CheckError(f"cannot write in {folder}: {error.strerror}") from None
    return len(writer.entries)


def _write(writer: vectors.Writer, options: Options) -> dict[str, Any]:
    """Returns the key."""
    report = Report(str(writer.folder), options)
    cases, digests = [], {}
    for suite in suites(_ABILITIES, report):
        plan = [probe for probe in suite.plan() if math.prod(probe.size) <= _MOST_WORK]
        suite.note(plan, report)
        for probe in plan:
            case = probe.build()
            entry = {"ids": writer.add(case.calls), **encoding.encode(case, writer.store)}
            cases.append(entry | {"tells": sorted(probe.tells)})
            for buffer in (buffer for call in set(case.calls) for buffer in call.buffers):
                digests[writer.store(buffer)] = _digest(encoding.to_bytes(buffer))
    writer.finish()
    needs = [
        [*suite, *kind]
        for suite, each in report.coverage.items()
        for kind in sorted(each.untold.keys() - FAR)
    ]
    key = {"format": vectors.FORMAT, "options": options.to_json(), "skipped": report.ruled_out}
    return key | {"needs": needs, "digests": digests, "cases": cases}


def judge(folder: Path, given: Mapping[str, Any], xfails: Xfails) -> Report:
    """`given` holds the options that the user named; the rest are those of the vectors."""
    try:
        key = json.loads((folder / KEY).read_bytes())
        if key["format"] != vectors.FORMAT:
            raise ValueError(
                f"it has format {key['format']}, and this cellfold reads {vectors.FORMAT}"
            )
        return _judge(folder, key, _agreed(key["options"], given), xfails)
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


def _judge(folder: Path, key: dict[str, Any], options: Options, xfails: Xfails) -> Report:
    def fetch(name: str) -> bytes:
        data = vectors.inside(folder, name).read_bytes()
        if _digest(data) != key["digests"][name]:
            raise CheckError(f"{folder / name} has changed since `cellfold vectors` wrote it")
        return data

    start = time.monotonic()
    skipped = [Skip(*skip) for skip in key["skipped"]]
    report = Report(str(folder), options, ruled_out=skipped, xfails=xfails)
    for op, dtype, *kind in key.get("needs", ()):
        report.coverage[op, dtype].untold[Kind(*kind)] = UNPLANNED
    oracle = Oracle.for_target("", options)
    #: For each id, a failure that no xfail covers if there is one, and of those the smallest.
    best: dict[str, tuple[bool, int, Finding]] = {}
    for entry in key["cases"]:
        case = encoding.decode(entry, fetch)
        tells = [Kind(*kind) for kind in entry.get("tells", ())]
        replies = [vectors.read_reply(folder, id_) for id_ in entry["ids"]]
        size = sum(buffer.size for call in case.calls for buffer in call.buffers)
        hiding = None
        for fault in (faults := oracle.faults(case, replies)):
            id_, call = finding_id(case.op, case.dtype, fault.law), case.calls[fault.call]
            asked = within(LAWS[fault.law].level, options.level)
            if covered := asked and xfails.covers(id_, fault.symptom, call):
                xfails.note_failure(id_, fault.symptom, call)
                hiding = (id_, fault.symptom) if fault.spoils_the_case else hiding
            if id_ not in best or (covered, size) < best[id_][:2]:
                note = f"This is case {entry['ids'][fault.call]} of the manifest."
                best[id_] = covered, size, finding(case, fault, oracle, note)
        if hiding:
            report.hide((case.op, case.dtype), case.law, tells, *hiding)
        else:
            report.count(case, replies, tells, faults)
        if not faults and all(reply.status == "ok" for reply in replies):
            xfails.note_pass(case)
    for covered, _, found in sorted(best.values(), key=lambda entry: entry[1]):
        if not covered and xfails.lists(found.id) and within(found.level, options.level):
            report.add_uncovered(found, found.id)
        else:
            report.add(found)
    report.profiles, report.seconds = oracle.profiles, time.monotonic() - start
    return report


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]

"""Everything that a finished check writes: case files, the xfails file and the reports."""

import hashlib
import os
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from cellfold_laws.check import report_formats
from cellfold_laws.check.files import casefile, xfails
from cellfold_laws.check.formats import DTYPES
from cellfold_laws.check.options import CheckError
from cellfold_laws.check.report import Report
from cellfold_laws.check.xfail_cover import Xfails
from cellfold_laws.usage import write_text

Place = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Outputs:
    save_dir: Place = "cellfold-cases"
    xfails_file: Place | None = None
    write_xfails: bool = False
    json: Place | None = None
    junit: Place | None = None
    markdown: Place | None = None

    def __post_init__(self) -> None:
        """Mistakes are refused before the run, not after it."""
        if self.write_xfails and self.xfails_file is None:
            raise CheckError("--write-xfails needs --xfails-file FILE")
        if os.path.exists(self.save_dir) and not os.path.isdir(self.save_dir):
            raise CheckError(f"--save-dir {self.save_dir} is not a folder")
        self._xfails()

    def _xfails(self) -> list[str]:
        if self.xfails_file is None or (self.write_xfails and not os.path.exists(self.xfails_file)):
            return []
        return xfails.lines_of(Path(self.xfails_file))

    def accepted(self) -> Xfails:
        return xfails.read(self._xfails(), writing=self.write_xfails)

    def finish(self, report: Report, name: str | None) -> None:
        """`name` is the target as a command line names it, if one can."""
        self._save_cases(report, name)
        lines = self._xfails()
        if self.write_xfails and self.xfails_file is not None:
            lines = xfails.updated(lines, report)
            write_text(self.xfails_file, "\n".join(lines), CheckError)
        xfails.note_stale(lines, report)
        for place, form in (
            (self.json, report_formats.as_json),
            (self.junit, report_formats.as_junit),
            (self.markdown, report_formats.as_markdown),
        ):
            if place is not None:
                write_text(place, form(report), CheckError)

    def _save_cases(self, report: Report, name: str | None) -> None:
        """Many checks may share one folder, and closures share one name.

        So a file's name depends on what is in it, and on the pytest test that is running.
        """
        stem = re.sub(r"\W+", "_", report.target.rpartition("/")[2])[-40:].strip("_")
        check = ascii((report.target, report.options, os.environ.get("PYTEST_CURRENT_TEST")))
        for finding in report.findings:
            digest = hashlib.sha256(ascii((check, finding.message, finding.profiles)).encode())
            for buffer in (b for call in dict.fromkeys(finding.case.calls) for b in call.buffers):
                digest.update(buffer.tobytes())
            tag = digest.hexdigest()[:8]
            path = Path(self.save_dir, f"{stem}-{tag}-{finding.id.replace('/', '-')}.npz")
            options = report.options
            if options.reference is None:
                dtypes = (finding.dtype,) if finding.dtype in DTYPES else ()
                options = replace(options, op=(finding.op,), dtype=dtypes)
            try:
                casefile.save(path, casefile.Saved(finding.case, options, finding.profiles))
            except CheckError as error:  # The finding is worth more than its file.
                finding.message += f"\nThe case is not saved: {error}; see --save-dir"
                continue
            finding.path = str(path)
            if name is None:
                finding.replay = f"cellfold_laws.check.replay({finding.path!r}, kernel)"
            else:
                finding.replay = shlex.join(["cellfold", "replay", finding.path, name])

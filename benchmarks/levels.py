"""Prints the table of the levels that libraries reach, for docs/checker.md.

python benchmarks/levels.py [LIBRARY...]
"""

import sys
import tempfile
from collections import defaultdict
from dataclasses import replace

from cellfold_laws.check import Report, check, report_formats
from cellfold_laws.check.coverage import Coverage

LIBRARIES = ("cellfold", "numpy", "torch", "jax", "onnxruntime", "tinygrad")


def matmul_alone(report: Report) -> Report:
    suite = "matmul", "float32"
    return replace(
        report,
        findings=[f for f in report.findings if (f.op, f.dtype) == suite],
        beyond=[f for f in report.beyond if (f.op, f.dtype) == suite],
        tallies={key: tally for key, tally in report.tallies.items() if key[:2] == suite},
        coverage=defaultdict(Coverage, {suite: report.coverage[suite]}),
    )


def main(names: list[str]) -> None:
    print("| Library | float32 matmul | Every operation and dtype | Findings |\n|---|---|---|---|")
    for name in names or LIBRARIES:
        with tempfile.TemporaryDirectory() as folder:
            report = check(name, save_dir=folder)
        print(report_formats.as_text(report), file=sys.stderr)
        findings = ", ".join(f"`{finding.id}`" for finding in report.findings)
        levels = f"{matmul_alone(report).level} | {report.level}"
        print(f"| {name} {report.versions[name]} | {levels} | {findings} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

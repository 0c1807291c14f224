"""docs/checker-laws.md is made from the list of laws: run this file to write it again."""

from pathlib import Path

from cellfold_laws.check.operations_and_laws import LAWS, LEVELS

PAGE = Path(__file__).parents[3] / "docs" / "checker-laws.md"


def page():
    lines = [
        "# The checker's laws",
        "",
        "The id `sum/bfloat16/accumulator_is_wide` says that a bfloat16 sum broke the law",
        "`accumulator_is_wide`. Every id reads `OP/DTYPE/LAW`. A cell is an output element.",
        "A flag in the last column tells [the checker](checker.md) to send no such input.",
    ]
    for level in LEVELS:
        lines += ["", f"## {level}", "", "| Law | Statement | Ruled out by |", "|---|---|---|"]
        for law in (law for law in LAWS.values() if law.level == level):
            flags = " or ".join(f"`{flag}`" for flag in law.flag.split(" or ") if flag)
            lines.append(f"| `{law.name}` | {law.statement} | {flags} |")
    return "\n".join(lines) + "\n"


def test_the_page_of_laws_is_current():
    assert PAGE.read_text(encoding="utf-8") == page()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

"""Evidence, and the verdict that it adds up to."""

from typing import NamedTuple

from cellfold_laws.provers.claims import Verdict


class Evidence(NamedTuple):
    method: str
    verdict: Verdict
    scope: str
    seconds: float
    detail: str
    leaves: str = ""
    """The part of the law that this proof leaves to sampling, if any."""


class Judgement(NamedTuple):
    name: str
    evidence: list[Evidence]

    @property
    def verdict(self) -> Verdict:
        """One doubt outweighs any proof, and a law with no evidence is in doubt.

        A law of which a part is only sampled is tested, however much of it is proved.
        """
        verdicts = {piece.verdict for piece in self.evidence}
        if "proved" in verdicts and any(piece.leaves for piece in self.evidence):
            verdicts = verdicts - {"proved"} | {"tested"}
        order: tuple[Verdict, ...] = ("refuted", "inconclusive", "proved", "tested")
        return next((verdict for verdict in order if verdict in verdicts), "inconclusive")


class Trial(NamedTuple):
    """What became of a mutant. `fault` says why it could not be tried."""

    name: str
    killed_by: list[str]
    missed_by: list[str]
    fault: str = ""

    @property
    def verdict(self) -> str:
        return "inconclusive" if self.fault else "survived" if self.missed_by else "killed"

"""The kernel folds every cell, for all extents and strides: one proof for each of its functions."""

import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from cellfold.backend import processor
from cellfold.backend.matmul import gemm, packing
from cellfold.backend.matmul.specialise import specialise
from cellfold.plan.tiles import TILES, Tile
from cellfold_laws.obligations import obligation
from cellfold_laws.obligations.build import bounded_runs
from cellfold_laws.obligations.build.contracts import (
    ADVANCES,
    FOLD,
    FOLDS,
    LEFT,
    RIGHT,
    FoldContract,
    PackContract,
    block_place,
    scratch_view,
)
from cellfold_laws.obligations.build.symbolic_execution import (
    ZERO,
    Contents,
    MatrixRef,
    SymbolicFormat,
    SymbolicMachine,
    Vector,
    below,
    either,
    implies,
)
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.integers import Symbol
from cellfold_laws.provers.loops import induction, require_no_carry
from cellfold_laws.provers.symbolic import Path, Undecided, prove
from cellfold_spec.arithmetic import step
from cellfold_spec.build import batched_build_cells


class _WatchedProfile:
    """A function whose proof never asks for the profile is proved for both."""

    def __init__(self, fused: bool) -> None:
        self._fused, self.asked = fused, False

    @property
    def fused(self) -> bool:
        self.asked = True
        return self._fused


class Proof(SymbolicMachine):
    """Runs one function on arbitrary arguments, with contracts for the functions that it calls."""

    def __init__(self, path: Path, tile: Tile, profile: _WatchedProfile, name: str) -> None:
        super().__init__(path, tile)
        self.profile, self.name = profile, name
        called = {other: self._by_contract(other) for other in (*FOLDS, "pack") if other != name}
        constants = {"TILE": tile, "PROFILE": profile, "range": self._range}
        self.function = specialise([packing, gemm], self.primitives() | called | constants)[name]
        self.done: Any = 0
        self.spoiled = 0

    def run(self) -> bool:
        """Each buffer is exactly as large as the contract says, and holds no more than it says."""
        path, tile = self.path, self.tile
        wanted = inspect.signature(self.function).parameters
        depth, columns, rows = (path.integer(name) for name in ("depth", "columns", "rows"))
        self.contents.update(out=self.junk(), scratch=self.junk())
        if self.name == "pack":
            source = self._operand("right", RIGHT, depth, columns)
            contract: FoldContract | PackContract = PackContract(
                scratch_view(tile), source, depth, columns
            )
            self.bounds["scratch"] = PackContract.covers(contract, tile)  # type: ignore[arg-type]
        else:
            contract = self._any_fold(wanted, rows, columns, depth)
        path.suppose(contract.limits(tile))
        promised = self.contents | contract.effect(self)
        self.function(*(getattr(contract, name) for name in wanted))
        self.check(promised, f"{self.name} keeps its contract")
        return True

    def check(self, promised: Mapping[str, Contents], what: str) -> None:
        row, column = self.path.fresh("row"), self.path.fresh("column")
        self.unfold(row, column, 0, 0)
        for buffer, where in ("out", True), ("scratch", row >= self.spoiled):
            if self.contents[buffer] is not promised[buffer]:
                held, due = self.contents[buffer](row, column), promised[buffer](row, column)
                self.path.require(implies(where, batched_build_cells(held, due)), what)

    def assume(self, promised: Mapping[str, Contents], spoiled: int) -> None:
        self.contents.update(promised)
        if spoiled:
            junk, kept = self.junk(), self.contents["scratch"]
            self.contents["scratch"] = lambda r, c: either(r < spoiled, junk(r, c), kept(r, c))

    def unfold(self, i: Any, j: Any, first: Any, count: int) -> None:
        """The definition of `FOLD`, by the spec's own step, at the places where it is needed."""
        self.path.suppose(implies(True, FOLD(i, j, 0) == ZERO))
        for n in (first + offset for offset in range(count)):
            following = step(
                SymbolicFormat, self.profile.fused, FOLD(i, j, n), LEFT(i, n), RIGHT(n, j)
            )
            self.path.suppose(implies(n >= 0, FOLD(i, j, n + 1) == following))

    def _operand(self, name: str, contents: Contents, rows: Any, columns: Any) -> MatrixRef:
        self.contents[name] = contents
        self.bounds[name] = lambda r, c: below(r, rows) & below(c, columns)
        down, across = self.path.shape(f"{name} strides", 2, minimum=None)
        return MatrixRef(name, down, across)

    def _any_fold(
        self, wanted: Mapping[str, Any], rows: Any, columns: Any, depth: Any
    ) -> FoldContract:
        path, tile, junk = self.path, self.tile, self.junk()
        done = self.done = path.integer("done") if "done" in wanted else 0
        packed = "packed" in wanted and path.choose("packed", (False, True))
        out = self._operand(
            "out", lambda i, j: either(done > 0, FOLD(i, j, done), junk(i, j)), rows, columns
        )
        left = self._operand("left", lambda i, k: LEFT(i, done + k), rows, depth)
        right = self._operand("right", lambda k, j: RIGHT(done + k, j), depth, columns)
        if packed:
            block, inside = self.contents["right"], self.bounds["right"]
            self.contents["right"] = lambda r, c: block(*block_place(tile, r, c))
            self.bounds["right"] = lambda r, c: (
                inside(*block_place(tile, r, c)) & below(c, tile.lanes)
            )
        fold = FoldContract(
            self.name, out, left, right, rows, columns, depth, done, packed, scratch_view(tile)
        )
        self.spoiled = fold.scratch_rows(tile)
        self.bounds["scratch"] = lambda r, c: below(r, self.spoiled) & below(c, tile.lanes)
        return fold

    def _by_contract(self, name: str) -> Callable[..., None]:
        def call(*values: Any) -> None:
            arguments = _signature(name).bind(*values).arguments
            contract = (
                PackContract.of(self.tile, arguments)
                if name == "pack"
                else FoldContract.of(name, arguments)
            )
            if not self.path.retracing:
                contract.require(self)
            spoiled = contract.scratch_rows(self.tile) if isinstance(contract, FoldContract) else 0
            self.assume(contract.effect(self), spoiled)

        return call

    def _range(self, *bounds: Any) -> Iterable[Any]:
        if not any(isinstance(bound, Symbol) for bound in bounds):
            return range(*bounds)
        require_no_carry(frame := sys._getframe(1))
        name, arguments = frame.f_code.co_name, dict(frame.f_locals)
        start, stop, stride = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        if name in ADVANCES:
            return induction(self.path, _SoFar(self, name, arguments), start, stop, stride)
        if "sums" in arguments:
            return induction(self.path, _Sums(self, name, arguments, stride), start, stop, stride)
        raise Undecided(f"the loop in {name} has no invariant")


class _SoFar:
    """The function's contract, met for the part of one extent that the loop has passed."""

    def __init__(self, proof: Proof, name: str, arguments: Mapping[str, Any]) -> None:
        self.proof, self.name, self.arguments = proof, name, arguments
        self.entry = dict(proof.contents)
        self.files = [(file, list(file)) for file in proof.files]

    def check(self, at: Any) -> None:
        what = f"the loop in {self.name} keeps its invariant"
        self.proof.path.require(all(file == was for file, was in self.files), what)
        self.proof.check(self._contents(at), what)

    def assume(self, at: Any) -> None:
        self.proof.assume(self._contents(at), self.proof.spoiled)

    def _contents(self, at: Any) -> dict[str, Contents]:
        extent, then = ADVANCES[self.name], SymbolicMachine(self.proof.path, self.proof.tile)
        then.contents = self.entry
        part = {**self.arguments, extent: min(at, self.arguments[extent])}
        if self.name in FOLDS:
            return self.entry | FoldContract.of(self.name, part).effect(then, started=at > 0)
        return self.entry | PackContract.of(then.tile, part).effect(then)


class _Sums:
    """Each register holds the folds of its row, up to the loop's term. Nothing else changes."""

    def __init__(self, proof: Proof, name: str, arguments: Mapping[str, Any], stride: int) -> None:
        self.proof, self.name, self.stride, self.sums = proof, name, stride, arguments["sums"]
        self.rows = [min(r, arguments.get("rows", 1) - 1) for r in range(proof.tile.rows)]
        self.columns, self.entry = arguments.get("columns", proof.tile.lanes), dict(proof.contents)
        self.spare = self.sums[len(self.rows) :]
        proof.path.require(proof.files == [self.sums], "only the sums are in registers")

    def check(self, at: Any) -> None:
        proof, what = self.proof, f"the loop in {self.name} takes each term once, in order"
        lane, n = proof.path.fresh("lane"), proof.done + at
        holds: Any = self.sums[len(self.rows) :] == self.spare
        for vector, i in zip(self.sums, self.rows, strict=False):
            proof.unfold(i, lane, n - self.stride, self.stride)
            same = batched_build_cells(vector.lane(lane), FOLD(i, lane, n))
            holds &= implies(below(lane, self.columns), same)
        proof.path.require(holds, what)
        proof.check(self.entry, what)

    def assume(self, at: Any) -> None:
        junk, n = self.proof.junk(), self.proof.done + at

        def row(r: int, i: Any) -> Vector:
            return Vector(lambda c: either(below(c, self.columns), FOLD(i, c, n), junk(r, c)))

        self.sums[: len(self.rows)] = [row(r, i) for r, i in enumerate(self.rows)]


@functools.cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(getattr(gemm, name))


def _prove_tiles(item: int, seed: int, tiles: str) -> Result:
    sets = processor.INSTRUCTION_SETS if tiles == "every shipped" else [processor.instruction_set()]
    chosen = sorted({tile for name in sets for tile in TILES[name, item]})
    paths = 0
    for tile, name in itertools.product(chosen, (*FOLDS, "pack")):
        for fused in False, True:
            profile = _WatchedProfile(fused)
            result = prove(
                lambda path: Proof(path, tile, profile, name).run(),  # noqa: B023
                witness=functools.partial(bounded_runs.witness, tile, fused),
            )
            if result.verdict != "proved":
                return result._replace(detail=f"{tile}: {result.detail}")
            paths += int(result.detail.split()[0])
            if not profile.asked:
                break
    return Result("proved", f"{paths} paths over {len(chosen)} of the tiles")


for _item in 4, 8:
    obligation(
        batched_build_cells,
        "z3",
        f"the kernel's source by induction, in bounds too; all m, n, k, strides and {_item}-byte "
        "values; both profiles; {tiles} tile; assumes the vector primitives",
        tiles=("this processor's every", "every shipped", "every shipped"),
    )(functools.partial(_prove_tiles, _item))

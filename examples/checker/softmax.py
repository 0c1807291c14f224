"""A Triton softmax, first wrong and then right. `TRITON_INTERPRET=1` runs it without a GPU."""

import torch
import triton
import triton.language as tl


def reference(x):
    return x.softmax(-1)


def inputs(rows=4, columns=64):
    return (torch.randn(rows, columns),)


@triton.jit
def one_row(x, out, columns, PADDING: tl.constexpr, BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    cells, inside = tl.program_id(0) * columns + places, places < columns
    row = tl.load(x + cells, mask=inside, other=PADDING).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + cells, weights / tl.sum(weights, 0), mask=inside)


def launch(x, padding):
    x = x.contiguous()
    out, (rows, columns) = torch.empty_like(x), x.shape
    if x.numel():
        one_row[(rows,)](x, out, columns, padding, max(64, triton.next_power_of_2(columns)))
    return out


def softmax(x):
    return launch(x, padding=0.0)


def fixed(x):
    return launch(x, padding=-float("inf"))

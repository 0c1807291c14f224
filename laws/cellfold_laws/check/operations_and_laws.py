"""The operations that can be checked, and the laws that a finding can name."""

from dataclasses import dataclass

LEVELS = ("correct", "invariant", "bitwise")
PRODUCTS = ("matmul", "addmm")
LAYOUT_OPERATIONS = (
    "copy", "reshape", "transpose", "flip", "slice", "set_slice", "concat", "broadcast_to",
    "upsample_nearest", "pad",
)  # fmt: skip
ARITHMETIC = ("add", "subtract", "multiply", "divide")
EXTREMES = ("max", "min")
REDUCTIONS = ("sum", *EXTREMES)
OPERATIONS = (*PRODUCTS, "matmul_grads", *LAYOUT_OPERATIONS, *REDUCTIONS, *ARITHMETIC, "chain")
#: What a library is held to a PyTorch reference for. `problems/standard.py` has the references.
_REFERENCED = (
    "softmax", "log_softmax", "logsumexp", "layer_norm", "rms_norm", "group_norm", "var",
    "attention", "causal_attention", "masked_attention", "column_attention", "conv1d", "conv2d",
    "conv3d", "conv_transpose2d", "max_pool2d", "avg_pool2d", "cumsum", "gelu", "silu", "softplus",
    "cross_entropy", "take", "scatter_add", "topk", "int8_matmul", "linear_gelu",
)  # fmt: skip
COMPILED = "compiled_"
REFERENCED = (*_REFERENCED, *(COMPILED + name for name in _REFERENCED))
#: The operations whose results may need rounding.
ROUNDING = (*PRODUCTS, "matmul_grads", "sum", *ARITHMETIC)
#: The operations that have an `axis` argument.
ALONG_AN_AXIS = (*REDUCTIONS, "flip", "slice", "set_slice", "concat")


@dataclass(frozen=True)
class Law:
    """`kind` is the kind of fault that the law's cases look for. No kind may go untested.

    `flag` is how a target says that it does not take such input.
    """

    name: str
    statement: str
    kind: str = ""
    flag: str = ""
    level: str = "correct"


_ANY_CASE = (
    Law("no_crash", "A call returns or raises; it does not end the process or break the device."),
    Law("no_hang", "A call returns within the time-out."),
    Law("result_shape", "The result is an array of the right shape."),
    Law("result_dtype", "The result has the dtype of the operands, or of the reference's."),
    Law("inputs_untouched", "Operands, and the memory around them, keep their bits."),
    Law("results_untouched", "A result keeps its bits through later calls."),
    Law("out_stays_in_bounds", "Nothing around `out` is written."),
)
_CORRECT = (
    Law("cells_are_exact", "On small integers, each cell has its one right value.", "plain cases"),
    Law("every_tile_is_computed", "Cells are exact around the edges of tiles.", "remainder tiles",
        "--multiple-of"),
    Law("large_extents_are_exact", "Cells are exact with an extent past 4096.", "size thresholds",
        "--max-extent"),
    Law("vectors_are_promoted", "A vector is a row on the left and a column on the right.", "",
        "--ranks"),
    Law("batches_are_paired", "Each batch of the result comes from its own operands.",
        "batch rules", "--ranks"),
    Law("batches_broadcast", "A missing batch axis, or one of extent 1, is stretched.",
        "batch rules", "--ranks or --no-broadcast"),
    Law("empty_inner_is_zero", "A sum of no terms is zero.", "empty axes", "--min-extent 1"),
    Law("empty_axes_are_accepted", "An empty axis is no error.", "empty axes", "--min-extent 1"),
    Law("offsets_are_honoured", "A contiguous view may start anywhere in its buffer.", "",
        "--layouts"),
    Law("views_are_read_by_strides", "A view gives what its contiguous copy gives.", "views",
        "--layouts"),
    Law("out_is_written_by_strides", "`out` may have any layout.", "output layout", "--layouts"),
    Law("precision_is_kept", "No digit of the declared precision is lost.", "lost precision"),
    Law("range_is_kept", "Very small and very large normal numbers are as good as any.",
        "lost precision"),
    Law("accumulator_is_wide", "Partial sums keep the accumulator's digits.", "lost precision"),
    Law("rounding_is_bounded", "On any values, the error is one that some order could make.",
        "lost precision"),
    Law("integers_wrap", "An integer result that overflows wraps, unless it is refused."),
    Law("special_values_propagate", "NaN and infinity reach the cells they should, and no others.",
        "special values"),
    Law("operands_may_alias", "Operands may share memory.", "aliasing"),
    Law("out_may_be_an_operand", "If `out` is an operand, the result is right or is refused.",
        "", "--no-in-place"),
    Law("calls_are_independent", "No call depends on the calls before it.", "state and races"),
    Law("bias_broadcasts", "A bias of any shape that is accepted is broadcast to the result.", "",
        "--no-broadcast"),
    Law("alpha_and_beta_scale", "A BLAS routine gives `alpha * a @ b + beta * c`."),
    Law("inner_mismatch_is_refused", "The inner extents must be equal.", "bad input",
        "--no-refusals"),
    Law("batch_mismatch_is_refused", "Batch extents must be equal or 1.", "bad input",
        "--no-refusals"),
    Law("rank_zero_is_refused", "An operand of a product has an axis.", "bad input",
        "--no-refusals or --ranks"),
    Law("bad_arguments_are_refused", "A bad axis or shape is refused.", "bad input",
        "--no-refusals"),
    Law("graph_equals_its_steps", "Operations built as one graph give what they give one by one.",
        "rewritten operations"),
)  # fmt: skip
_AGAINST_A_REFERENCE = (
    Law("result_is_enclosed", "Each cell is one that a right kernel for the reference could give.",
        "plain cases"),
    Law("gradient_is_enclosed", "So is each cell of each gradient, under `--backward`.",
        "gradients"),
)  # fmt: skip
_STABLE = (
    Law("same_bits_every_call", "The same call gives the same bits.", "repeats", "", "invariant"),
    Law("same_bits_among_rows", "A row's bits do not depend on the other rows.", "row counts", "",
        "invariant"),
    Law("same_bits_among_batches", "A batch's bits do not depend on the other batches.",
        "batch counts", "--ranks", "invariant"),
    Law("same_bits_any_layout", "Bits do not depend on strides or offsets.", "layouts",
        "--layouts", "invariant"),
    Law("same_bits_any_threads", "Bits do not depend on the thread count.", "thread counts", "",
        "invariant"),
    Law("bits_match_the_spec", "The bits are the spec's, in one of its two profiles.",
        "the spec's bits", "", "bitwise"),
)  # fmt: skip

LAWS = {law.name: law for law in (*_ANY_CASE, *_CORRECT, *_AGAINST_A_REFERENCE, *_STABLE)}


def within(level: str, asked: str) -> bool:
    """Whether a law of `level` must hold for the level `asked`."""
    return LEVELS.index(level) <= LEVELS.index(asked)

"""Which bands a result has. No choice made here changes a value."""

from collections.abc import Sequence

from cellfold.plan.bands import Geometry, Plan, Rows, geometry_of, image_plan
from cellfold.plan.shapes import Shape, count_of
from cellfold.plan.views import View, lies_within, whole

MAX_IMAGES_PER_TASK = 16
"""With more images than this, a call for each band would cost more than bands save."""


def leading_plan(plans: Sequence[Plan | None]) -> Plan | None:
    """The plan that the other operands are aligned to: a split one with the fewest buffers to
    allocate, and of those the leftmost. None stands for a whole tensor."""
    best = None
    for plan in plans:
        if plan is not None and (best is None or len(plan.ranges) < len(best.ranges)):
            best = plan
    return best


def plan_for_tasks(geometry: Geometry, tasks: int) -> Plan | None:
    """Bands that share out evenly among tasks, or None if the geometry has no such bands."""
    batch, depth = geometry.batch, 0
    if tasks < 2 or geometry.elements == 0 or batch > MAX_IMAGES_PER_TASK * tasks:
        return None
    while (batch << depth) % tasks != 0 and (batch << depth) < 4 * tasks:
        depth += 1
    return image_plan(batch, geometry.height, depth) if 1 << depth <= geometry.height else None


def concat_keeps_bands(shape: Shape, axis: int, plans: Sequence[Plan | None]) -> bool:
    """`shape` is the result's, and the axis is counted from the start."""
    if len(shape) not in (3, 4) or axis != len(shape) - 3 or count_of(shape) == 0:
        return False
    return plans[0] is not None and all(plan == plans[0] for plan in plans)


def view_keeps_bands(shape: Shape, view: View) -> bool:
    """Whether a view of a row-major tensor leaves each row of each image where it is."""
    rank = len(shape)
    if len(view.shape) != rank or rank < 2 or count_of(view.shape) == 0:
        return False
    strides = whole(shape).strides
    for axis in (*range(rank - 3), rank - 2):
        if view.shape[axis] != shape[axis]:
            return False
        if shape[axis] > 1 and view.strides[axis] != strides[axis]:
            return False
    _, channels, height, width = geometry_of(shape)
    plane = height * width
    if rank > 2 and view.shape[-3] > 1 and view.strides[-3] % plane != 0:
        return False
    across_channels = View(view.offset // plane, view.shape[-3:-2], _in_planes(view, plane))
    across_columns = View(view.offset % plane, view.shape[-1:], view.strides[-1:])
    return lies_within(across_channels, channels) and lies_within(across_columns, width)


def band_view(geometry: Geometry, rows: Rows, view: View) -> View:
    """What a view that keeps the bands selects from one band's own buffer."""
    plane, own_plane = geometry.height * geometry.width, rows.size * geometry.width
    channels, step = (view.shape[-3], view.strides[-3] // plane) if len(view.shape) > 2 else (1, 0)
    return View(
        view.offset // plane * own_plane + view.offset % plane,
        (channels, rows.size, view.shape[-1]),
        (step * own_plane, geometry.width, view.strides[-1]),
    )


def _in_planes(view: View, plane: int) -> Shape:
    return tuple(stride // plane for stride in view.strides[-3:-2])

"""Which box of a DTensor a rank holds."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._errors import InvalidError
from .._names import is_instance


class Box(NamedTuple):
    offset: tuple[int, ...]
    extent: tuple[int, ...]

    def __str__(self) -> str:
        ranges = (f"{start}:{start + size}" for start, size in zip(*self, strict=True))
        return f"[{','.join(ranges)}]"


def is_dtensor(thing: object) -> bool:
    return is_instance(thing, "torch.distributed.tensor", "DTensor")


def with_local(dtensor: Any, local: Any) -> Any:
    """A DTensor that is placed like `dtensor`, with another local tensor."""
    return type(dtensor).from_local(
        local,
        dtensor.device_mesh,
        dtensor.placements,
        run_check=False,
        shape=dtensor.shape,
        stride=dtensor.stride(),
    )


def _cuts(name: str, tensor: Any) -> list[int]:
    """The axes of the mesh that cut the tensor, in the order in which they do.

    That is their own order, except that a strided shard comes after the later axes that cut the
    tensor into its `split_factor` pieces. So FSDP2 cuts what tensor parallelism has left it.
    """
    mesh, placements = tensor.device_mesh, tensor.placements
    order: list[int] = []
    for axis, placement in reversed(list(enumerate(placements))):
        if placement.is_replicate():
            continue
        pieces, position = 1, 0
        wanted = 0 if placement.is_partial() else getattr(placement, "split_factor", 1)
        while pieces < wanted and position < len(order):
            later = order[position]
            pieces *= mesh.size(later) if placements[later].dim == placement.dim else 1
            position += 1
        if pieces != wanted:
            raise InvalidError(
                f'"{name}" has the placement {placement!r}, which is no box of the global '
                "tensor; redistribute it to Shard or Replicate"
            )
        order.insert(position, axis)
    return order


def local_box(name: str, tensor: Any) -> Box | None:
    """None if this rank is not in the mesh.

    DTensor's own account differs from FSDP2's layout where a strided shard does not divide evenly.
    """
    cuts, mesh = _cuts(name, tensor), tensor.device_mesh
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        return None
    offset, extent = [0] * tensor.ndim, list(tensor.shape)
    for axis in cuts:
        dim = tensor.placements[axis].dim
        piece = -(-extent[dim] // mesh.size(axis))
        start = min(piece * coordinate[axis], extent[dim])
        offset[dim] += start
        extent[dim] = min(piece, extent[dim] - start)
    local = tensor._local_tensor
    if list(local.shape) != extent and (local.numel() > 0 or 0 not in extent):
        raise InvalidError(
            f'"{name}" has a local tensor of shape {tuple(local.shape)}, where its placements give '
            f"{tuple(extent)}; give from_local() the global shape, or use cairn.Shard"
        )
    return Box(tuple(offset), tuple(extent))

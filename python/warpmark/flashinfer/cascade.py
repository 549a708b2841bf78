"""`flashinfer.cascade`. Each `s` is a log-sum-exp in base 2."""

from torch import Tensor

from warpmark import _calls


def merge_state(v_a: Tensor, s_a: Tensor, v_b: Tensor, s_b: Tensor) -> tuple[Tensor, Tensor]:
    """Attention over two disjoint sets of keys, from attention over each."""
    return _calls.merge_state(v_a, s_a.float(), v_b, s_b.float())


def merge_state_in_place(
    v: Tensor, s: Tensor, v_other: Tensor, s_other: Tensor, mask: Tensor | None = None
) -> None:
    """`merge_state` into `v` and `s`."""
    if mask is not None:
        raise NotImplementedError("warpmark does not support mask")
    s.copy_(_calls.merge_state(v, s.float(), v_other, s_other.float(), out=v)[1])

"""The merge of two attention results in PyTorch and FlashInfer."""

from functools import partial

import torch
from torch import Tensor

from warpmark.peers import Arguments, Call, torch_peers


def merge_state(v_a: Tensor, s_a: Tensor, v_b: Tensor, s_b: Tensor) -> tuple[Tensor, Tensor]:
    s = torch.logaddexp2(s_a, s_b)
    share_a, share_b = (torch.exp2(part - s).nan_to_num()[..., None] for part in (s_a, s_b))
    return (v_a * share_a + v_b * share_b).to(v_a.dtype), s


def flashinfer_merge_state(given: Arguments) -> Call:
    import flashinfer

    return partial(flashinfer.merge_state, given.v_a, given.s_a, given.v_b, given.s_b)


PEERS = {
    "merge_state": {
        **torch_peers(merge_state),
        **dict.fromkeys(("cuda", "auto"), flashinfer_merge_state),
    }
}

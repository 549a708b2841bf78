"""The kernels against eager PyTorch, through the Python call."""

import json

import pytest

import warpmark

torch = pytest.importorskip("torch")

SUITE = "suites/nvfp4_grouped_query_attention_with_kv_repeat.jsonl"


def inputs(batch, tokens, device):
    """Slices of one token-major tensor, and one causal mask for the whole batch."""
    packed = torch.randn(batch, tokens, 56, 128, device=device, dtype=torch.bfloat16)
    lowest = torch.finfo(packed.dtype).min
    mask = packed.new_full((tokens, tokens), lowest).triu(1).expand(batch, 1, tokens, tokens)
    return *packed.transpose(1, 2).split([40, 8, 8], 1), mask


def assert_agrees_with_pytorch(arguments):
    from warpmark.peers.nvfp4_attention import nvfp4_attention

    pairs = zip(warpmark.nvfp4_attention(*arguments), nvfp4_attention(*arguments), strict=True)
    for got, want in pairs:
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert got.isfinite().all()
        # Far stricter than 99% within 0.005, which zeros would meet for most probabilities.
        assert (got != want).sum() < 0.01 * got.numel()


def test_outputs_are_allocated_and_inputs_may_be_views(device):
    assert_agrees_with_pytorch(inputs(2, 128, device))


def test_every_case_of_the_suite(gpu, root):
    if torch.cuda.mem_get_info()[0] < 56 << 30:
        pytest.skip("eager PyTorch needs 56 GiB for the largest cases")
    torch.manual_seed(0)
    cases = [json.loads(line)["axes"] for line in (root / SUITE).read_text().splitlines()[1:]]
    assert len(cases) == 16
    for case in cases:
        assert_agrees_with_pytorch(inputs(case["batch_size"], case["seq_len"], "cuda"))
    torch.cuda.empty_cache()

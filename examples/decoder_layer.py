"""One decode step of a small DeepSeek-style layer, written for FlashInfer.

Only the import differs: with `import flashinfer` it runs on that library. Rotary embedding is left
out for brevity.
"""

import torch
from torch import Tensor, nn

import warpmark.flashinfer as flashinfer

HIDDEN, HEADS, LATENT, ROPE, VALUE, INNER = 2048, 16, 512, 64, 128, 1408
PAGE_SIZE = 16


class DecoderLayer(nn.Module):
    def __init__(self, batch_size: int, keys: int, device: str) -> None:
        super().__init__()
        self.attention_norm = nn.Parameter(torch.ones(HIDDEN))
        self.latent_norm = nn.Parameter(torch.ones(LATENT))
        self.mlp_norm = nn.Parameter(torch.ones(HIDDEN))
        self.query_and_key = nn.Linear(HIDDEN, (HEADS + 1) * (LATENT + ROPE), bias=False)
        self.value = nn.Parameter(torch.randn(HEADS, LATENT, VALUE) / LATENT**0.5)
        self.output = nn.Linear(HEADS * VALUE, HIDDEN, bias=False)
        self.gate_and_up = nn.Linear(HIDDEN, 2 * INNER, bias=False)
        self.down = nn.Linear(INNER, HIDDEN, bias=False)

        pages_each = keys // PAGE_SIZE
        pages = torch.randperm(batch_size * pages_each, dtype=torch.int32, device=device)
        self.cache = nn.Buffer(torch.randn(len(pages), PAGE_SIZE, LATENT + ROPE, device=device))
        self.last_pages = pages[pages_each - 1 :: pages_each].long()
        offsets = torch.arange(batch_size + 1, dtype=torch.int32)
        workspace = torch.empty(128 << 20, dtype=torch.uint8, device=device)
        self.attention = flashinfer.mla.BatchMLAPagedAttentionWrapper(workspace, backend="fa3")
        self.attention.plan(
            qo_indptr=offsets,
            kv_indptr=offsets * pages_each,
            kv_indices=pages,
            kv_len_arr=torch.full((batch_size,), pages_each * PAGE_SIZE, dtype=torch.int32),
            num_heads=HEADS,
            head_dim_ckv=LATENT,
            head_dim_kpe=ROPE,
            page_size=PAGE_SIZE,
            causal=False,
            sm_scale=(VALUE + ROPE) ** -0.5,
            q_data_type=torch.bfloat16,
            kv_data_type=torch.bfloat16,
        )

    def forward(self, hidden: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        hidden, residual = hidden.clone(), residual.clone()
        flashinfer.fused_add_rmsnorm(hidden, residual, self.attention_norm, enable_pdl=True)
        projected = self.query_and_key(hidden).unflatten(1, (HEADS + 1, LATENT + ROPE))
        query, key = projected[:, :HEADS], projected[:, HEADS]
        latent = flashinfer.rmsnorm(key[:, :LATENT], self.latent_norm, enable_pdl=True)
        self.cache[self.last_pages, -1] = torch.cat([latent, key[:, LATENT:]], 1)

        attended = self.attention.run(
            query=(query[..., :LATENT], query[..., LATENT:]),
            kv_cache=(self.cache[..., :LATENT], self.cache[..., LATENT:]),
        )
        hidden = self.output(torch.einsum("bhl,hlv->bhv", attended, self.value).flatten(1))

        flashinfer.fused_add_rmsnorm(hidden, residual, self.mlp_norm, enable_pdl=True)
        gate, up = self.gate_and_up(hidden).chunk(2, 1)
        return self.down(nn.functional.silu(gate) * up), residual


def build(batch_size: int, keys: int, device: str = "cuda") -> tuple[DecoderLayer, Tensor, Tensor]:
    """A layer with seeded weights, and its two inputs."""
    torch.manual_seed(0)
    layer = DecoderLayer(batch_size, keys, device).to(device, torch.bfloat16).requires_grad_(False)
    hidden, residual = torch.randn(2, batch_size, HIDDEN, dtype=torch.bfloat16, device=device)
    return layer, hidden, residual


def main() -> None:
    layer, hidden, residual = build(batch_size=16, keys=1024)
    eager, _ = layer(hidden, residual)
    compiled, _ = torch.compile(layer, fullgraph=True)(hidden, residual)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured, _ = layer(hidden, residual)
    graph.replay()
    for name, result in (("compiled", compiled), ("captured", captured)):
        print(f"{name} differs from eager by at most {(result - eager).abs().max():.4f}")


if __name__ == "__main__":
    main()

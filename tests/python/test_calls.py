import gc
import threading

import pytest

import warpmark

torch = pytest.importorskip("torch")


def randn(*shape, device="cuda"):
    return torch.randn(*shape, device=device, dtype=torch.bfloat16)


def norm(z, weight):
    return torch.nn.functional.rms_norm(z.float(), weight.shape, weight.float(), 1e-6)


def assert_close(got, want):
    torch.testing.assert_close(got.float(), want.float(), atol=0.01, rtol=0.01)


class Decode:
    """One request whose keys many blocks share, so that they meet in the workspace."""

    def __init__(self, keys=40000):
        self.query, self.cache = randn(1, 16, 576), randn(keys, 1, 576)
        self.indices = torch.arange(keys, dtype=torch.int32, device="cuda")
        self.offsets = self.indices.new_tensor([0, keys])

    def __call__(self):
        parts = (*self.query.split(512, -1), *self.cache.split(512, -1))
        return warpmark.mla_decode(*parts, self.offsets, self.indices, 0.2)[0]

    def expected(self):
        cache = self.cache[: self.offsets[1], 0].float()
        return (self.query.float() @ cache.T * 0.2).softmax(-1) @ cache[:, :512]


def test_outputs_are_allocated_or_taken(device):
    x, weight = randn(5, 3, 256, device=device)[..., :128], randn(128, device=device)
    assert_close(warpmark.rmsnorm(x, torch.nn.Parameter(weight)), norm(x, weight))
    out = torch.zeros(5, 3, 136, dtype=x.dtype, device=device)
    view = out[..., :128]
    assert warpmark.rmsnorm(x, weight, out=view) is view
    assert_close(view, norm(x, weight))
    assert not out[..., 128:].any()
    assert warpmark.rmsnorm_quant(x, weight).dtype == torch.float8_e4m3fn
    assert warpmark.rmsnorm(x[:0], weight).shape == (0, 3, 128)


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiling_keeps_results_and_updates_in_place(device, compiled, dynamic):
    def step(x, residual, weight):
        warpmark.fused_add_rmsnorm(x, residual, weight)
        return warpmark.rmsnorm(x * 2, weight) + 1

    step = compiled(step, dynamic=dynamic)
    for rows in (4, 9):
        x, residual = randn(rows, 256, device=device), randn(rows, 256, device=device)
        weight = randn(256, device=device)
        total = x.float() + residual
        result = step(x, residual, weight)
        assert_close(residual, total)
        assert_close(x, norm(total, weight))
        assert_close(result, norm(x, weight).bfloat16() + 1)


def test_custom_operators_declare_what_they_write(device):
    x, residual, weight = randn(3, 256, device=device).unbind()
    arguments = (x.clone(), residual.clone(), weight.clone(), 1e-6, False, False)
    torch.library.opcheck(warpmark._calls._fused_add_rmsnorm.custom, arguments)


def test_a_cpu_tensor_is_named():
    with pytest.raises(ValueError, match="x must be on a CUDA device"):
        warpmark.rmsnorm(randn(2, 8, device="cpu"), randn(8, device="cpu"))


def test_wrong_arguments_are_named(gpu):
    x, weight = randn(4, 64), randn(64)
    for error, words, arguments, keywords in [
        (ValueError, "weight must be on a CUDA device", (x, weight.cpu()), {}),
        (ValueError, "weight must be bfloat16, not float32", (x, weight.float()), {}),
        (ValueError, "weight cannot be int16", (x, weight.short()), {}),
        (ValueError, r"weight must have shape \[64\]", (x, weight[:8]), {}),
        (ValueError, "x must have stride 1", (randn(4, 128)[:, ::2], weight), {}),
        (ValueError, "x must have at most 6 axes", (x.view(1, 1, 1, 1, 1, 4, 64), weight), {}),
        (ValueError, "out must have shape", (x, weight), {"out": x[:2]}),
        (TypeError, "weight must be a tensor, not None", (x, None), {}),
        (TypeError, "eps must be a number", (x, weight, "small"), {}),
    ]:
        with pytest.raises(error, match=words):
            warpmark.rmsnorm(*arguments, **keywords)
    with pytest.raises(ValueError, match="q_nope must have shape"):
        warpmark.mla_decode(weight, x, x, x, None, None, 1.0)
    with pytest.raises(TypeError, match="sm_scale must be a number, not None"):
        warpmark.mla_decode(x, x, x, x)


def test_a_call_waits_on_the_callers_stream(gpu):
    x, source, weight = torch.zeros_like(randn(4, 64)), randn(4, 64), randn(64)
    warpmark.rmsnorm(x, weight)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        x.copy_(source)
        result = warpmark.rmsnorm(x, weight)
    torch.cuda.synchronize()
    assert_close(result, norm(source, weight))


def test_a_call_runs_on_its_tensors_device(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("one GPU")
    x, weight = randn(4, 64, device="cuda:1"), randn(64, device="cuda:1")
    assert_close(warpmark.rmsnorm(x, weight), norm(x, weight))
    assert torch.cuda.current_device() == 0
    with pytest.raises(ValueError, match="weight is on cuda:0, but x is on cuda:1"):
        warpmark.rmsnorm(x, weight.to("cuda:0"))


def test_cupy_arrays_run_on_cupys_stream(gpu):
    cupy = pytest.importorskip("cupy")
    source, weight = randn(4, 64).half(), randn(64).half()
    x = torch.zeros_like(source)
    arrays = cupy.from_dlpack(x), cupy.from_dlpack(weight)
    warpmark.rmsnorm(*arrays)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(50_000_000)
            x.copy_(source)
        result = warpmark.rmsnorm(*arrays)
    torch.cuda.synchronize()
    assert isinstance(result, cupy.ndarray)
    assert_close(torch.from_dlpack(result), norm(source, weight))


def test_a_graph_replays_with_other_lengths(gpu):
    decode = Decode()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = decode()
    for keys in (40000, 3, 9000):
        decode.offsets[1] = keys
        graph.replay()
        assert_close(result, decode.expected())


def test_streams_threads_and_graphs_do_not_share_a_workspace(gpu):
    def launches(decode, stream, results):
        with torch.cuda.stream(stream):
            results.extend(decode() for _ in range(50))

    decodes = [Decode(keys=3000) for _ in range(4)]
    streams = [torch.cuda.Stream() for _ in decodes]
    results = [[] for _ in decodes]
    graphs = [torch.cuda.CUDAGraph() for _ in decodes]
    for decode, graph, own in zip(decodes, graphs, results, strict=True):
        with torch.cuda.graph(graph):  # all on one stream
            own.extend(decode() for _ in range(50))
    for graph, stream in zip(graphs, streams, strict=True):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)  # so that the work piles up, and then overlaps
            graph.replay()
    threads = [
        threading.Thread(target=launches, args=each)
        for each in zip(decodes, streams, results, strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    torch.cuda.synchronize()
    for decode, own in zip(decodes, results, strict=True):
        assert_close(torch.stack(own), decode.expected().expand(100, -1, -1, -1))


def test_a_graphs_workspace_goes_with_the_graph(gpu):
    decode = Decode(keys=64)

    def held_bytes_after(captures):
        for _ in range(captures):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                decode()
            graph.replay()
        del graph
        gc.collect()
        torch.cuda.synchronize()
        decode()
        return workspace_pool_bytes()

    before = held_bytes_after(2)
    assert held_bytes_after(40) - before < 200 << 20  # kept, they would take over 600 MB


def workspace_pool_bytes():
    runtime = pytest.importorskip("cuda.bindings.runtime")
    _, pool = runtime.cudaDeviceGetDefaultMemPool(0)
    return int(
        runtime.cudaMemPoolGetAttribute(
            pool, runtime.cudaMemPoolAttr.cudaMemPoolAttrUsedMemCurrent
        )[1]
    )

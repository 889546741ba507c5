"""Beside PyTorch, CuPy and JAX on a real GPU. tests/abi/neighbours_test.cpp has the emulator's."""

import numpy as np
import pytest

import tensorkem
from support import assert_same, exchange, run_python

CPU = tensorkem.KEM("ML-KEM-768", "cpu")
PK, SK, COINS, CT, SS = exchange(CPU, 5)
LONG = 600_000_000  # Cycles, for a third of a second.
pytestmark = pytest.mark.real_gpu


@pytest.fixture
def torch(gpu):
    return pytest.importorskip("torch")


def test_a_capture_is_refused_and_outlives_that_and_freeing(torch, gpu):
    kem = tensorkem.KEM("ML-KEM-768", gpu)
    pk, status = torch.tensor(PK, device=gpu), torch.zeros(5, dtype=torch.uint8, device=gpu)
    doomed = [tensorkem.DeviceArray(1 << 22), kem.prepare_secret(SK), tensorkem.pinned_empty(99)]
    counter, graph = torch.zeros(1, device=gpu), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counter += 1
        for options in {}, {"status": status}, {"status": status, "coins": pk[:, :32]}:
            with pytest.raises(ValueError, match="capture"):
                kem.encaps(pk, **options)
        assert_same(kem.decaps(SK, CT), SS)
        doomed[1].wipe(0)
        doomed.clear()
    graph.replay()
    graph.replay()
    assert counter.item() == 2


def test_a_blocking_streams_capture_outlives_freeing(gpu):
    cupy = pytest.importorskip("cupy")
    doomed = [tensorkem.DeviceArray(64), tensorkem.KEM("ML-KEM-768", gpu).prepare_secret(SK)]
    marker = cupy.asarray([1])
    with cupy.cuda.Stream() as stream:
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        doomed.clear()
        assert_same(tensorkem.KEM("ML-KEM-768").decaps(SK, CT), SS)
        marker.data.memset_async(0, marker.nbytes, stream)
        stream.end_capture().launch(stream)
        assert marker.get().tolist() == [0]


@pytest.mark.parametrize("rows", [5, 1 << 14])
def test_an_array_is_wiped_only_after_other_streams_have_read_it(torch, gpu, rows):
    source = np.resize(CT, (rows, CT.shape[1]))
    borrowed = torch.from_dlpack(tensorkem.DeviceArray.from_numpy(source))
    copy = torch.zeros_like(borrowed)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(LONG)
        copy.copy_(borrowed)
        del borrowed
        assert stream.query()
        assert_same(copy.cpu().numpy(), source)


@pytest.mark.parametrize("chosen", ["auto", "cpu"])
def test_the_cpu_waits_for_a_copy_to_pinned_memory(torch, gpu, chosen):
    source = torch.tensor(CT, device=gpu)
    pinned = torch.zeros(CT.shape, dtype=torch.uint8).pin_memory()
    torch.cuda._sleep(LONG)
    pinned.copy_(source, non_blocking=True)
    assert_same(tensorkem.KEM("ML-KEM-768", chosen).decaps(SK, pinned), SS)


def test_a_jax_array_is_read_but_never_written(gpu, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    kem = tensorkem.KEM("ML-KEM-768")
    for place in jax.devices()[0], jax.devices("cpu")[0]:
        assert_same(kem.decaps(SK, jax.device_put(CT, place)), SS)
        with pytest.raises(ValueError, match="read-only"):
            kem.decaps(SK, CT, out=jax.device_put(np.zeros_like(SS), place))


def test_auto_outlives_a_context_that_another_library_broke(gpu):
    pytest.importorskip("cupy")
    code = """if True:
        import os, cupy, tensorkem
        os.dup2(1, 2)
        named, kem = (tensorkem.KEM("ML-KEM-768", device) for device in ("cuda", "auto"))
        pk, sk = kem.keygen(30_000)
        table = kem.prepare_secret(sk)
        ct, ss = kem.encaps(pk)
        cupy.RawKernel('extern "C" __global__ void f() { __trap(); }', "f")((1,), (1,), ())
        print([(kem.decaps(keys, ct) == ss).all().item() for keys in (sk, table, sk)], flush=True)
        os._exit(0)
    """
    said, outcome = run_python(code).splitlines()
    assert "the CPU does its work from now on" in said
    assert outcome == "[True, True, True]"

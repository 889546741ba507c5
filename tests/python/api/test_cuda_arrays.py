import gc

import numpy as np
import pytest

import tensorkem
from support import (
    EMULATED,
    assert_same,
    distinct_rows,
    exchange,
    only_if,
    run_python,
    with_coefficient_q,
)
from tensorkem import DeviceArray

CPU = tensorkem.KEM("ML-KEM-768", "cpu")
PK, SK, COINS, CT, SS = exchange(CPU, 5)
to_gpu = DeviceArray.from_numpy


@pytest.fixture(params=["cuda", "auto"])
def on_gpu(gpu, request):
    return tensorkem.KEM("ML-KEM-768", request.param)


def test_cuda_arrays_give_cuda_arrays(on_gpu):
    made = on_gpu.encaps(to_gpu(PK), coins=COINS)
    assert {type(array) for array in made} == {DeviceArray}
    assert_same(made, (CT, SS))
    assert_same(on_gpu.decaps(to_gpu(SK)[1:4], made.ciphertext[1:4]), SS[1:4])
    assert_same(on_gpu.decaps(SK[0].tobytes(), to_gpu(CT[0])), SS[0])
    assert on_gpu.encaps(to_gpu(PK[:0])).ciphertext.numpy().shape == (0, 1088)


def test_queued_calls_report_through_the_status(on_gpu):
    status = to_gpu(np.full(5, 9, np.uint8))
    pk, sk = on_gpu.keygen(out=(DeviceArray(PK.shape), DeviceArray(SK.shape)))
    ct, ss = on_gpu.encaps(pk, status=status)
    assert_same(on_gpu.decaps(sk, ct, status=status), ss)
    assert_same(CPU.decaps(sk.numpy(), ct.numpy()), ss)
    on_gpu.encaps(to_gpu(with_coefficient_q(PK, [3])), status=status)
    assert status.numpy().tolist() == [0, 0, 0, 1, 0]


def test_an_index_on_the_gpu_is_checked(on_gpu):
    table = on_gpu.prepare_public(to_gpu(PK))
    for dtype in (np.int32, np.int64):
        with pytest.raises(tensorkem.InvalidIndexError) as caught:
            on_gpu.encaps(table, index=to_gpu(np.array([0, -1, 2, 5, 4], dtype)), coins=COINS)
        assert caught.value.indices == [1, 3]
        assert_same(caught.value.result.shared_secret.numpy()[::2], SS[::2])


def test_the_cpu_refuses_cuda_arrays(gpu):
    with pytest.raises(ValueError, match=r"(?i)cpu"):
        CPU.encaps(to_gpu(PK))


def test_any_producer_of_dlpack_is_read(on_gpu):
    class Foreign:
        def __init__(self, array):
            self.__dlpack_device__ = array.__dlpack_device__
            self.array = array

        def __dlpack__(self, stream):
            return self.array.__dlpack__(stream=stream)

    assert_same(on_gpu.decaps(to_gpu(SK), Foreign(to_gpu(CT))), SS)


def test_pinned_memory(gpu):
    pk, ct, ss = (tensorkem.pinned_empty(each.shape) for each in (PK, CT, SS))
    pk[:] = PK
    tensorkem.KEM("ML-KEM-768", gpu).encaps(pk, coins=COINS, out=(ct, ss))
    tail = ss[1:]
    del ss
    gc.collect()
    assert_same((ct, tail), (CT, SS[1:]))


def test_a_gpu_listed_twice_shares_a_batch(gpu):
    kem = tensorkem.KEM("ML-KEM-512", [gpu, gpu])
    n = 9 if EMULATED else 150_001
    pk, sk = kem.keygen(n)
    bad = [0, n - 1]
    status = np.zeros(n, np.uint8)
    ct, ss = kem.encaps(with_coefficient_q(pk, bad), status=status)
    assert np.flatnonzero(status).tolist() == bad
    assert distinct_rows(pk[:, -32:]) == distinct_rows(ss) == n
    assert_same(kem.decaps(kem.prepare_secret(sk), ct)[1:-1], ss[1:-1])


@pytest.mark.real_gpu
def test_offsets_beyond_32_bits(gpu):
    kem, n = tensorkem.KEM("ML-KEM-768", gpu), 1_800_000
    pk, sk = kem.keygen(out=(DeviceArray((n, 1184)), DeviceArray((n, 2400))))
    ct, ss = kem.encaps(pk)
    assert_same(kem.decaps(sk, ct), ss)
    assert_same(CPU.decaps(sk[-9:].numpy(), ct[-9:].numpy()), ss[-9:])


@pytest.mark.real_gpu
def test_too_large_an_allocation_leaves_the_gpu_usable(on_gpu):
    with pytest.raises(MemoryError):
        DeviceArray(1 << 50)
    assert_same(on_gpu.decaps(to_gpu(SK), CT), SS)


@pytest.mark.real_gpu
def test_torch_tensors_follow_the_current_stream(gpu):
    torch = pytest.importorskip("torch")
    kem = tensorkem.KEM("ML-KEM-768", gpu)
    sk, source = torch.tensor(SK, device=gpu), torch.tensor(CT, device=gpu)
    ct, status = torch.zeros_like(source), torch.ones(5, dtype=torch.uint8, device=gpu)
    kem.decaps(sk, ct, status=status)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(400_000_000)
        ct.copy_(source)
        ss = kem.decaps(sk, ct, status=status)
        assert not stream.query(), "the call waited for the GPU"
        assert_same(ss.cpu().numpy(), SS)
        assert_same(kem.decaps(sk.T.contiguous().T, ct).cpu().numpy(), SS)
    assert_same(kem.decaps(torch.tensor(SK), torch.tensor(CT).pin_memory()), SS)
    assert_same(torch.from_dlpack(to_gpu(CT)).cpu().numpy(), CT)


@pytest.mark.real_gpu
def test_cupy_arrays_follow_the_current_stream(gpu):
    cupy = pytest.importorskip("cupy")
    kem = tensorkem.KEM("ML-KEM-768", gpu)
    with cupy.cuda.Stream(non_blocking=True):
        odd = cupy.asarray(np.pad(PK, [(0, 0), (1, 2)]))[:, 1:-2]
        ct, ss = kem.encaps(odd, coins=cupy.asarray(COINS), status=cupy.empty(5, "uint8"))
        assert_same((ct.get(), ss.get()), (CT, SS))
        assert_same(kem.decaps(to_gpu(SK), ct).get(), SS)
        assert_same(cupy.from_dlpack(to_gpu(CT)).get(), CT)


SWAP_LOCAL_MEMORY = """extern "C" __global__ void swap(unsigned* found, unsigned value, int zero) {
  volatile unsigned frame[128];
  for (int i = 0; i < 128; ++i) {
    if (frame[i + zero] != 0) atomicAdd(found, 1);
    frame[i + zero] = value;
  }
}"""


@pytest.mark.real_gpu
def test_kernels_leave_nothing_in_local_memory(gpu):
    cupy = pytest.importorskip("cupy")
    swap = cupy.RawKernel(SWAP_LOCAL_MEMORY, "swap")

    def words_left(value=0):
        found = cupy.zeros(1, "uint32")
        swap((4096,), (256,), (found, np.uint32(value), np.int32(0)))
        return int(found[0])

    kems = [tensorkem.KEM(name, gpu) for name in ("LAC-128", "NTRU-HPS-2048-509")]
    for kem in kems:
        exchange(kem, 2000)
    words_left(7)
    assert words_left() > 0, "this check sees nothing"
    for kem in kems:
        _, sk, _, ct, _ = exchange(kem, 2000)
        kem.decaps(sk, ct)
        assert words_left() == 0, kem.name


@only_if(EMULATED)  # Only its memory can be taken away.
def test_a_gpu_short_of_memory_gives_an_error_or_the_right_answer(gpu):
    code = """if True:
        import os, numpy as np, tensorkem
        cpu, kem = (tensorkem.KEM("ML-KEM-512", device) for device in ("cpu", "cuda"))
        pk, sk = cpu.keygen(40)
        for power in range(6, 32, 2):
            os.environ["TENSORKEM_EMULATOR_MEMORY"] = str(1 << power)
            ct, ss = out = np.ones((40, 768), np.uint8), np.ones((40, 32), np.uint8)
            try:
                kem.encaps(pk, out=out)
                print("right" if (cpu.decaps(sk, ct) == ss).all() else "wrong")
            except MemoryError:
                print("left" if ct.any() or ss.any() else "zeroed")
    """
    outcomes = run_python(code).split()
    assert (set(outcomes), outcomes[-1]) == ({"zeroed", "right"}, "right")

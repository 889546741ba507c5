"""PyTorch and CuPy, as far as that goes without a real GPU. test_neighbours.py has the rest."""

import os
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace as Namespace

import pytest

import tensorkem
from support import EMULATED, assert_same, exchange, missing, only_if
from tensorkem import DeviceArray, _libraries

PK, SK, COINS, CT, SS = exchange(tensorkem.KEM("ML-KEM-512", "cpu"), 3)


def test_pytorchs_tensors_in_host_memory():
    python = os.environ.get("TENSORKEM_TORCH_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import torch"], capture_output=True).returncode != 0:
        missing("PyTorch: set TENSORKEM_TORCH_PYTHON")
    code = """if True:
        import torch, tensorkem
        kem = tensorkem.KEM("ML-KEM-512", "cpu")
        pk, sk = map(torch.tensor, kem.keygen(4))
        ct, ss = torch.zeros(4, 768, dtype=torch.uint8), torch.zeros(4, 32, dtype=torch.uint8)
        index = torch.tensor([3, 2, 1, 0])
        assert kem.encaps(kem.prepare_public(pk), index=index, out=(ct, ss))[0] is ct
        print(ss.numpy().any(), (kem.decaps(sk[index].T.contiguous().T, ct) == ss.numpy()).all())
        try:
            kem.decaps(sk, ct.float())
        except TypeError as error:
            print(error)
    """
    done = subprocess.run([python, "-c", code], capture_output=True, text=True)
    assert done.stdout.startswith("True True\nciphertext: expected bytes or uint8"), done.stderr


@pytest.fixture(params=["torch", "cupy"])
def stand_in(request, gpu, monkeypatch):
    """A library's arrays, over the emulator's memory, and the GPUs whose stream was asked for."""
    asked = []

    class Array:
        __module__ = request.param

        def __init__(self, memory):
            self.memory = memory

        def __dlpack__(self, stream=-1):
            assert stream == -1, "the export would wait for the array's stream"
            return self.memory.__dlpack__()

    def stream(gpu):
        asked.append(gpu)
        return Namespace(ptr=0, cuda_stream=0)

    def empty(shape, dtype, device=0):
        return Array(DeviceArray(shape, dtype, f"cuda:{device}"))

    cuda = Namespace(current_stream=stream, get_current_stream=stream, Device=nullcontext)
    library = Namespace(cuda=cuda, empty=empty, uint8="uint8", _C=None)
    monkeypatch.setitem(sys.modules, request.param, library)
    monkeypatch.setitem(sys.modules, "torch.utils.dlpack", Namespace(to_dlpack=Array.__dlpack__))
    _libraries._instance.cache_clear()
    yield Array, asked
    _libraries._instance.cache_clear()


@only_if(EMULATED)
def test_a_call_takes_the_current_stream_and_returns_the_librarys_arrays(stand_in):
    array, asked = stand_in
    pk = array(DeviceArray.from_numpy(PK))
    ct, ss = tensorkem.KEM("ML-KEM-512").encaps(pk, coins=COINS)
    assert (type(ct), type(ss), asked) == (array, array, [0])
    assert_same((ct.memory, ss.memory), (CT, SS))

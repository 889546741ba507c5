"""Threads, signals, forks and memory."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import tensorkem
from support import assert_same, exchange, is_emulated, only_if, run_python


def test_one_object_serves_many_threads(device):
    kem = tensorkem.KEM("ML-KEM-768", device)
    pk, sk, coins, ct, ss = exchange(tensorkem.KEM("ML-KEM-768", "cpu"), 300)
    table = kem.prepare_secret(sk[:4])

    def work(turn):
        n = 1 + turn * 37 % (3 if is_emulated(kem) else 300)
        assert_same(kem.encaps(pk[:n], coins=coins[:n]), (ct[:n], ss[:n]))
        row = table.append(sk[turn])[0]
        assert_same(kem.decaps(table, ct[[turn, 3]], index=[row, 3]), ss[[turn, 3]])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))


@only_if(lambda device: device.startswith("cpu"))  # A GPU would finish too soon.
def test_ctrl_c_stops_a_long_call(device):
    """The signal comes from a Python thread, so the call must also have released the GIL."""
    code = """if True:
        import os, signal, sys, threading, time, tensorkem
        signal.signal(signal.SIGINT, signal.default_int_handler)
        kem = tensorkem.KEM("ML-KEM-1024", sys.argv[1], threads=1)
        pk, sk = kem.keygen()
        out = kem.encaps(pk, 1).ciphertext.repeat(200_000, 0)
        secrets = out[:, :32].copy()
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            kem.decaps(sk, out, out=secrets)
        except KeyboardInterrupt:
            print(secrets.any(), len(kem.keygen().public_key))
    """
    assert run_python(code, device) == "False 1568\n"


def test_a_forked_child_works_and_draws_its_own_coins():
    code = """if True:
        import os, tensorkem
        kem = tensorkem.KEM("ML-KEM-512", "cpu", threads=2)
        kem.keygen(3000)
        child = os.fork()
        os.write(1, kem.keygen(3000).public_key[-1, -16:].tobytes().hex().encode() + b" ")
        if child:
            assert os.waitpid(child, 0)[1] == 0
    """
    assert len(set(run_python(code).split())) == 2


@pytest.mark.parametrize(
    ("parent", "child", "outcomes"),
    [("use", "replace", {"done"}), ("replace", "use", {"done", "refused"})],
)
def test_a_fork_leaves_no_table_locked(parent, child, outcomes):
    code = """if True:
        import os, signal, sys, threading, time, warnings, tensorkem
        warnings.simplefilter("ignore", DeprecationWarning)
        kem = tensorkem.KEM("X-Wing", "cpu", threads=1)
        pk, sk = kem.keygen()
        table = kem.prepare_public(pk)
        def use():
            ct, ss = kem.encaps(table, 200)
            assert (kem.decaps(sk, ct[:1]) == ss[:1]).all()
        def replace():
            table.replace(0, pk)
        def keep_busy():
            while not stop.is_set():
                globals()[sys.argv[1]]()
        stop = threading.Event()
        threading.Thread(target=keep_busy).start()
        for _ in range(8):
            time.sleep(0.01)
            if not os.fork():
                signal.alarm(10)
                try:
                    globals()[sys.argv[2]]()
                except ValueError as error:
                    os._exit(3 if "forked while" in str(error) else 1)
                os._exit(0)
            print({0: "done", 3: "refused"}.get(os.waitstatus_to_exitcode(os.wait()[1])))
        stop.set()
    """
    assert set(run_python(code, parent, child).split()) <= outcomes


@pytest.mark.real_gpu
def test_cuda_after_a_fork_is_a_clear_error(gpu):
    code = """if True:
        import os, sys, tensorkem
        kem = tensorkem.KEM("ML-KEM-512", sys.argv[1])
        kem.keygen(10)
        if os.fork():
            sys.exit(os.wait()[1] != 0)
        try:
            kem.keygen(10)
        except tensorkem.DeviceError as error:
            print(error)
        print(len(tensorkem.KEM("ML-KEM-512", "auto").keygen(20_000).public_key))
    """
    message, count = run_python(code, gpu).splitlines()
    assert "fork" in message
    assert count == "20000"


def test_a_call_takes_little_memory_beyond_its_batches():
    code = """if True:
        import resource, numpy as np, tensorkem
        kem = tensorkem.KEM("ML-KEM-512", "cpu")
        out = np.ones((100_000, 768), np.uint8), np.ones((100_000, 32), np.uint8)
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        before = peak()
        kem.encaps(kem.keygen().public_key, out=out)
        print((peak() - before) >> 10)
    """
    assert int(run_python(code)) < 64

import pytest

from support import ROOT, run_python


def run_example(name, *arguments):
    return run_python((ROOT / "examples" / name).read_text(), *arguments)


def test_bulk_refresh():
    assert run_example("bulk_refresh.py", 300).count("100 new keys") == 3


def test_seal_message():
    assert (
        run_example("seal_message.py")
        == "attack at dawn\nmessage 1 is refused, and the next is retreat\n"
    )


@pytest.mark.real_gpu
def test_torch_pipeline(gpu):
    pytest.importorskip("torch")
    assert run_example("torch_pipeline.py") == "100,000 shared secrets agree\n"

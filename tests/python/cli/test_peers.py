from tensorkem.bench import run
from tensorkem.bench.workload import Memory, Operation, Result, Workload


def test_a_peer_is_compared_with_one_of_our_threads(monkeypatch):
    def seconds(trial):
        return 8 if trial.implementation == "cryptography" else 4 / trial.workload.threads

    def timed(trials, _):
        return [Result(each.workload, each.implementation, seconds(each), 0, 1) for each in trials]

    monkeypatch.setattr(run, "time_trials", timed)
    for threads in 1, 4:
        work = Workload("ML-KEM-768", "cpu", Operation.ENCAPS, 8, Memory.PAGEABLE, threads=threads)
        ours, peer = run.measure(work, 0)
        assert (ours.seconds, peer.our_lead) == (4 / threads, 2)

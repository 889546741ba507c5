import json
import subprocess
from pathlib import Path

import pytest

import tensorkem
from support import only_if, run_cli
from tensorkem.bench import products, search, timing
from tensorkem.bench.run import measure
from tensorkem.bench.timing import WrongResultError
from tensorkem.bench.workload import Keys, Memory, Operation, Workload, default_batch

QUICK = ["--seconds", 0, "--json"]


@pytest.fixture
def pace(monkeypatch):
    """Gives the benchmarks a clock that only work moves: a millisecond for each item done."""
    done = []

    def count(owner, name, items_in):
        def counted(*arguments, **options):
            done.append(items_in(result := work(*arguments, **options)))
            return result

        work = getattr(owner, name)
        monkeypatch.setattr(owner, name, counted)

    for module in timing, search:
        monkeypatch.setattr(module, "perf_counter", lambda: sum(done) / 1000)
    return count


def test_a_default_batch_fits_a_small_gpu(scheme):
    sizes = tensorkem.scheme(scheme)
    each = sizes.public_key_bytes + sizes.secret_key_bytes + sizes.ciphertext_bytes
    assert default_batch(sizes, "cuda") * each < 4 << 30


def test_every_combination_is_timed():
    options = ["--device", "cpu", "--batch", 1, "--batch", 40, "--table-rows", 7, *QUICK]
    done = run_cli("bench", "ML-KEM-768", "--keys", "distinct", "--keys", "table", *options)
    results = json.loads(done.stdout)["results"]
    ours = [result for result in results if result["implementation"] == "tensorkem"]
    assert len({(r["operation"], r["keys"], r["batch"]) for r in ours}) == len(ours) == 10
    assert {r["implementation"] for r in results} == {"tensorkem", "cryptography"}
    assert done.stderr == "left out: keygen takes no --keys table\n"


def test_a_table_has_the_documented_size_by_default():
    options = "--device", "cpu", "--keys", "table", "--op", "encaps", "--batch", 4, *QUICK
    results = json.loads(run_cli("bench", "ML-KEM-512", *options).stdout)["results"]
    assert results[0]["table_rows"] == 100_000


@pytest.mark.parametrize("batch", [1, 40])
@pytest.mark.parametrize("keys", [Keys.ONE, Keys.TABLE])
def test_a_rate_is_that_of_the_work_done(pace, keys, batch):
    pace(tensorkem.KEM, "encaps", lambda made: len(made[0]))
    work = Workload(
        "ML-KEM-512", "cpu", Operation.ENCAPS, batch, Memory.PAGEABLE, keys, table_rows=3
    )
    figures = measure(work, 0)[0].as_json()
    assert (figures["per_second"], figures["seconds"]) == pytest.approx((1000, batch / 1000))


@pytest.mark.parametrize("memory", [Memory.DEVICE, Memory.PINNED])
def test_gpu_memory_is_timed(gpu, memory):
    work = Workload("ML-KEM-512", gpu, Operation.ENCAPS, 2, memory, Keys.TABLE, table_rows=3)
    assert measure(work, 0)[0].per_second > 0


@pytest.mark.parametrize("operation", list(Operation))
def test_an_operation_that_does_nothing_is_caught(operation, monkeypatch):
    work = Workload("ML-KEM-512", "cpu", operation, 20, Memory.PAGEABLE)
    assert measure(work, 0)[0].per_second > 0
    owner = tensorkem.KEM if operation.endswith(("keygen", "caps")) else tensorkem.hazmat.PKE
    owner = tensorkem.hazmat.PKE if operation == Operation.PKE_KEYGEN else owner
    monkeypatch.setattr(owner, operation.removeprefix("pke-"), lambda *_, out=None, **__: out)
    with pytest.raises((WrongResultError, tensorkem.InvalidKeyError)):
        measure(work, 0)


def test_products_are_timed_by_each_method_that_serves():
    done = run_cli("bench", "--products", "--n", 64, "--device", "cpu", "--batch", 3, *QUICK)
    timed = {(r["keys"], r["method"]) for r in json.loads(done.stdout)["results"]}
    methods = ["auto", "schoolbook", "dot", "tmvp2", "tmvp3"]
    assert timed == {(k, m) for k in ("distinct", "one") for m in methods} | {("distinct", "ntt")}


def test_a_wrong_product_is_caught(monkeypatch):
    for case in products.CASES:
        assert list(products.measure(case, "cpu", Keys.ONE, 2, ["auto"], 1, 0))
        with monkeypatch.context() as patch:
            patch.setattr(tensorkem.ring, case.function, lambda *_, **__: None)
            with pytest.raises(WrongResultError):
                list(products.measure(case, "cpu", Keys.ONE, 2, ["auto"], 1, 0))


def test_a_method_is_timed_in_a_scheme_that_has_the_choice():
    options = ["--device", "cpu", "--batch", 2, "--op", "encrypt", "--method", "tmvp2", *QUICK]
    assert json.loads(run_cli("bench", "Saber", *options).stdout)["results"][0]["method"] == "tmvp2"
    assert "no choice of method" in run_cli("bench", "ML-KEM-768", *options, status=2).stderr


def test_a_peer_is_loaded_and_checked(tmp_path):
    source = """int my_keypair(char *pk) { pk[1183] = 1; return 0; }
        int my_enc() { return 0; } int my_dec() { return 0; }"""
    library = tmp_path / "idle.so"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=source, text=True, check=True)
    options = ["bench", "--device", "cpu", "--batch", 4, *QUICK, "--peer"]
    assert "crypto_kem_keypair" in run_cli(*options, library, status=2).stderr
    options.append(f"{library}:my_")
    assert "idle.so gave a wrong result" in run_cli(*options, status=1).stderr
    for other in "ML-KEM-512", "ML-KEM-1024":
        assert f"idle.so is not {other}" in run_cli(*options, other, status=1).stderr
    assert "--peer needs distinct keys" in run_cli(*options, "--keys", "one", status=2).stderr


def test_a_search_is_timed_on_one_thread_and_on_all():
    done = run_cli("bench", "--search", "--device", "cpu", "--distance", 1, "--json")
    results = json.loads(done.stdout)["results"]
    assert [(r["threads"], r["distance"]) for r in results] == [(1, 1), (None, 1)]
    assert "needs --search" in run_cli("bench", "--distance", 1, status=2).stderr


@pytest.mark.parametrize(("distance", "seeds"), [(1, 257), (2, 32_897)])
def test_a_search_s_rate_is_that_of_the_seeds_tried(pace, distance, seeds):
    pace(search, "search_many", lambda results: sum(each.candidates for each in results))
    (figure,) = search.measure("ML-KEM-512", "cpu", 1, [distance])
    assert (figure.seeds_per_second, figure.seconds) == pytest.approx((1000, seeds / 1000))


def test_a_batch_of_searches_is_so_many_at_once():
    options = "--distance", 1, "--batch", 3, "--batch", 5, "--threads", 1, *QUICK
    results = json.loads(run_cli("bench", "--search", *options).stdout)["results"]
    assert [(each["distance"], each["searches"]) for each in results] == [(1, 3), (1, 5)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--hpke --op encaps", "--hpke takes no --op"),
        ("--refresh 5 --batch 5", "--refresh takes no --batch"),
        ("--service Saber Sable", "--service takes only one NAME"),
        ("--hpke --batch 1 --batch 2", "--hpke takes only one --batch"),
        ("--service --hpke --overload", "--service --hpke takes no --overload"),
        ("--search --products", "--search and --products do not go together"),
        ("--workers 2", "--workers needs --service"),
        ("--table-rows 9", "--table-rows needs --keys table"),
        ("--service --table-rows 9", "--service takes no --table-rows"),
        ("--keys unprepared --op encrypt", "encrypt takes no --keys unprepared"),
        ("--n 64", "--n needs --products"),
        ("--search X-Wing", "X-Wing has no seed search"),
        ("--hpke ML-KEM-768 Saber", "HPKE is not defined for Saber"),
        ("X-Wing --op encrypt", "X-Wing has no encryption layer"),
        ("Saber eFrodoKEM-640-AES --keys one", "may serve at most 255 items"),
    ],
)
def test_what_cannot_be_timed_is_refused(options, cause):
    assert cause in run_cli("bench", *options.split(), status=2).stderr


def test_all_schemes_are_those_that_can():
    done = run_cli("bench", "all", "--search", "--distance", 1, "--threads", 1, *QUICK)
    able = [each.name for each in tensorkem.schemes() if each.has_seed_search]
    assert [each["scheme"] for each in json.loads(done.stdout)["results"]] == able
    assert done.stderr.count("left out") == len(tensorkem.schemes()) - len(able)


def test_the_gateway_is_timed():
    (result,) = json.loads(run_cli("bench", "--refresh", 4200, "--json").stdout)["results"]
    assert (result["sensors"], result["seconds"] > result["kem_seconds"] > 0) == (4200, True)


@pytest.mark.long
def test_the_service_is_timed():
    done = run_cli("bench", "--service", "--workers", 2, "--batch", 50, "--seconds", 0.2, "--json")
    results, fairness = (json.loads(done.stdout)[name] for name in ("results", "fairness"))
    assert [min(each["per_second"], each["kem_seconds"]) > 0 for each in results] == [True] * 13
    assert [each["keys"] for each in results].count(1000) == 3
    assert [each["succeeded"] > 0 for each in fairness] == [True] * 9


def test_the_service_s_sealing_is_timed():
    options = "--workers", 1, "--batch", 50, "--table-rows", 120, "--seconds", 0.1
    done = run_cli("bench", "--service", "--hpke", "--json", *options)
    results = json.loads(done.stdout)["results"]
    assert [(each["operation"], each["keys"]) for each in results] == [
        ("seal", 120),
        ("open", 1),
    ] * 2
    assert min(each["per_second"] for each in results) > 0


@only_if(lambda device: device != "cpu:baseline")  # It is the second device of the other cases.
def test_a_report(device, tmp_path):
    devices = ["--device", device, "--device", "cpu:baseline"]
    done = run_cli(
        "bench", "ML-KEM-512", "--report", tmp_path, *devices, "--batch", 4, "--seconds", 0
    )
    report, *pictures = map(Path, done.stdout.split())
    assert [path.read_bytes()[1:4] for path in pictures] == [b"PNG"] * 7
    figures = json.loads(report.read_text())
    assert all(row["share_of_hashing_ceiling"] > 0 for row in figures["batches"])
    assert {row["device"] for row in figures["choice"]} == {device, "cpu:baseline", "auto"}

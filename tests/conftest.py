"""The options, which pytest looks for here before it knows which tests to run."""


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also the largest batches and packaging")
    parser.addoption("--device", action="append", help="a pattern, such as 'cuda*' or 'cpu:avx2'")
    parser.addoption("--scheme", action="append", help="a pattern, such as 'ML-KEM-*'")

"""Benchmarks through the public API. Each checks the results that it has timed."""

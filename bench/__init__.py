"""Benchmarks. Run each from the repository root: PYTHONPATH=build/python python -m bench.NAME"""

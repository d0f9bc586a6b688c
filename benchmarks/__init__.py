"""The benchmarks behind the figures in the docs.

`python -m benchmarks` runs the timing benchmarks. Run the others as `python -m benchmarks.NAME`.
"""

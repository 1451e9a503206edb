"""The benchmarks: `python3 tools/bench --help`."""

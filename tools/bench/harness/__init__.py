# SPDX-License-Identifier: MIT
"""The parts of tools/bench/run, and what a benchmark in Python needs."""

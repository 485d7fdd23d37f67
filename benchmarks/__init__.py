"""Measurements. `bin/benchmark` runs them."""

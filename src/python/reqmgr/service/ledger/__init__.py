"""This package reads a family's ledger, and has the rules that rest on it: given work, close-out and kept datasets."""

"""Reading a family's work ledger, and the rules that rest on it: given work, close-out and kept datasets."""

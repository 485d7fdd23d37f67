"""The routes under /reqmgr2/data."""

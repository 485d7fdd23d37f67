"""Example settings and requests, shipped as reqmgr.etc."""

"""This package brings requests over from ReqMgr2."""

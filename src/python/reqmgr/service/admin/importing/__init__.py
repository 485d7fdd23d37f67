"""Bringing requests over from ReqMgr2."""

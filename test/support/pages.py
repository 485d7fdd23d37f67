"""Tells whether a check of the web pages has visited all of them."""

import re
from urllib.parse import urlsplit

from reqmgr.web.pages import ROUTES
from reqmgr.web.pages.addresses import HOME


def pages_missing_from(addresses):
    """Return the path of each page that none of these addresses, which are relative to the overview, leads to."""
    visited = [f"{HOME}/{urlsplit(address).path}".rstrip("/") for address in addresses]
    pages = [route.path for route in ROUTES if route.explain_refusal]
    assert pages
    return [path for path in pages if not any(_leads_to(path, address) for address in visited)]


def _leads_to(path, address):
    return re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", path), address)

"""This is the rule for where a request's jobs may run."""

from collections.abc import Collection


def is_site_allowed(site: str, whitelist: Collection[str], blacklist: Collection[str]) -> bool:
    """Return whether a request's site lists allow a site. An empty whitelist rules out none."""
    if whitelist and site not in whitelist:
        return False
    return site not in blacklist

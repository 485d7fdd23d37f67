"""This is the rule for where a request's jobs may run."""

from collections.abc import Collection, Iterable

from msgspec import Struct


def is_site_allowed(site: str, whitelist: Collection[str], blacklist: Collection[str]) -> bool:
    """Return whether a request's site lists allow a site. An empty whitelist rules out none."""
    if whitelist and site not in whitelist:
        return False
    return site not in blacklist


class SiteLists(Struct, frozen=True, rename={"whitelist": "SiteWhitelist", "blacklist": "SiteBlacklist"}):
    """This is a request's site lists. They can be decoded from its flat document, without compiling the request."""

    whitelist: tuple[str, ...] = ()
    blacklist: tuple[str, ...] = ()

    def allow_any(self, sites: Iterable[str]) -> bool:
        """Return whether the lists allow one of these sites."""
        return any(is_site_allowed(site, self.whitelist, self.blacklist) for site in sites)

    def allow_only(self, sites: Collection[str]) -> bool:
        """Return whether the lists allow no site but these."""
        return bool(self.whitelist) and not self.allow_any(site for site in self.whitelist if site not in sites)

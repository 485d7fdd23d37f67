"""The server's settings. docs/settings.md describes each; `loading` reads and checks them."""

from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_data_path

DEFAULT_PORT = 8246


def default_data_dir() -> Path:
    return user_data_path("reqmgr")


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    public_url: str | None = None
    direct_url: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    log_level: str = "info"
    data_dir: Path = field(default_factory=default_data_dir)
    couch_url: str | None = field(default=None, repr=False)
    writer_url: str | None = None
    dev_user: str | None = None
    frontend_key_file: Path | None = None
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    certificate_roles: dict[str, str] = field(default_factory=dict)
    config_caches: tuple[str, ...] = field(default=(), repr=False)
    acdc_server: str | None = None
    dbs_url: str | None = None
    dbs_certificate: Path | None = None
    dbs_key: Path | None = None
    dbs_ca: Path | None = None
    dbs_timeout_s: float = 10
    releases: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    job_target_s: int = 43200
    memory_cap_mb: int = 16000
    memory_cap_per_core_mb: int = 4000
    staging_service: str | None = None
    lease_s: float = 300

    @property
    def is_writer(self) -> bool:
        return self.writer_url is None

    @property
    def url(self) -> str:
        """The address that goes into documents and links."""
        return self.public_url or self.url_at(self.host)

    def url_at(self, host: str) -> str:
        """This very process, whatever proxy stands in front of it."""
        scheme = "https" if self.tls_certificate else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"

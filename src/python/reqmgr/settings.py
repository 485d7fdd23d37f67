"""The server's settings."""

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
    allowed_hosts: tuple[str, ...] = ()
    data_dir: Path = field(default_factory=default_data_dir)
    couch_url: str | None = field(default=None, repr=False)
    writer_url: str | None = None
    dev_user: str | None = None
    frontend_key_file: Path | None = None
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    certificate_roles: dict[str, str] = field(default_factory=dict)
    config_caches: tuple[str, ...] = ()
    acdc_server: str | None = None
    dbs_url: str | None = None
    releases: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    job_target_s: int = 43200
    memory_cap_mb: int = 16000
    memory_cap_per_core_mb: int = 4000
    staging_service: str | None = None
    lease_s: float = 300

    @property
    def url(self) -> str:
        """The address that goes into documents and links."""
        scheme = "https" if self.tls_certificate else "http"
        return self.public_url or f"{scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

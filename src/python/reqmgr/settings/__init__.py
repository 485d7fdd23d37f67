"""This package declares each of the server's settings, once.

After adding or changing one, run `python -m reqmgr.settings.reference` in the project's root. It rewrites the tables
in docs/settings.md and the example in etc/settings.toml.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from platformdirs import user_data_path

from reqmgr.model.caller import Role
from reqmgr.settings import declaring as kinds
from reqmgr.settings.declaring import setting

DEFAULT_PORT = 8246

_COUCH_NODE = rf"{kinds.SERVER_WITH_LOGIN_PATTERN}(?:/[a-z][a-z0-9_-]{{0,100}})?/?"
_COUCH_NODES = kinds.url(
    rf"{_COUCH_NODE}(?:\s*,\s*{_COUCH_NODE})*",
    "http://USER:PASSWORD@HOST:PORT, with any of / ? # [ ] in the password percent-encoded, "
    "and after it at most a lower-case /DATABASE",
)

_listening = partial(setting, section="Listening")
_storage = partial(setting, section="Storage")
_identity = partial(setting, section="Identity and TLS")
_catalogues = partial(setting, section="Other services and catalogues")
_wmcore = partial(setting, section="WMCore's services")
_jobs = partial(setting, section="Jobs and agents")


def default_data_dir() -> Path:
    """Return the data folder of a server that is given none."""
    return user_data_path("reqmgr")


@dataclass(frozen=True)
class Settings:
    """These are the settings of `reqmgr serve`, and of the commands that open its store."""

    host: str = _listening(
        kinds.text(
            r"[A-Za-z0-9_.-]+|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*", "a host or IP address, without a port"
        ),
        "The address to listen on. `0.0.0.0` and `::` mean all.",
        default="127.0.0.1",
    )
    port: int = _listening(
        kinds.whole_number(0, 65535),
        "0 takes a free one. Once ready, the server writes its address to `url` in the data folder.",
        default=DEFAULT_PORT,
    )
    public_url: str | None = _listening(
        kinds.SERVER,
        "The address in documents and links. Set it behind a proxy, and to the same on every replica.",
        default=None,
        if_unset="from `host` and `port`",
        example='"https://reqmgr.example.org"',
    )
    direct_url: str | None = _listening(
        kinds.SERVER,
        "The address of this very process, for other replicas and for commands on its machine. "
        "With TLS and CouchDB, set it to a name in the certificate.",
        default=None,
        if_unset="from `host` and `port`",
        example='"https://reqmgr-1.example.org:8246"',
    )
    allowed_hosts: tuple[str, ...] = _listening(
        kinds.list_of(kinds.text(r"[A-Za-z0-9_.:\[\]-]+", "a host name or an IP address, without http://")),
        "More names that a call's `Host` header may have.",
        default=(),
        example='["reqmgr-1.example.org"]',
    )
    log_level: str = _listening(
        kinds.choice("info", "warning", "error"),
        "`info` logs every call. `warning` and `error` log only trouble.",
        default="info",
    )

    data_dir: Path = _storage(
        kinds.PATH,
        "Holds the admin token, and the SQLite store or the copy of CouchDB. Use a local disk.",
        default_factory=default_data_dir,
        if_unset="`~/.local/share/reqmgr` on Linux",
        example='"/var/lib/reqmgr"',
    )
    couch_url: str | None = _storage(
        _COUCH_NODES,
        "`http://USER:PASSWORD@HOST:PORT/DATABASE`. The database is `reqmgr` unless given. For a cluster, list its "
        "nodes with commas between. Percent-encode `/ ? # [ ] %` in the password.",
        default=None,
        if_unset="none, so SQLite",
        example='"http://reqmgr:PASSWORD@127.0.0.1:5984"',
        secret=True,
    )
    writer_url: str | None = _storage(
        kinds.SERVER,
        "Makes this process a replica of the server at that address.",
        default=None,
        if_unset="none, so this process writes",
        example='"http://reqmgr-1.example.org:8246"',
        needs="couch_url",
    )

    dev_user: str | None = _identity(
        kinds.text(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}", "a login name"),
        "Makes every caller this admin. Refused unless `host` is loopback. Never put a proxy in front of it.",
        default=None,
        example='"ops"',
    )
    frontend_key_file: Path | None = _identity(
        kinds.FILE, "The key with which the CMS front end signs its headers.", default=None, example='"frontend.key"'
    )
    tls_certificate: Path | None = _identity(
        kinds.FILE, "A PEM file. The server then speaks only HTTPS.", default=None, example='"host.pem"'
    )
    tls_key: Path | None = _identity(
        kinds.FILE,
        "Its key, with no password.",
        default=None,
        if_unset="in `tls_certificate`",
        example='"host.key"',
        needs="tls_certificate",
    )
    tls_client_ca: Path | None = _identity(
        kinds.FILE_OR_FOLDER,
        "A file or folder of authorities whose client certificates are accepted.",
        default=None,
        example='"/etc/grid-security/certificates"',
        needs="tls_certificate",
    )
    certificate_roles: dict[str, str] = _identity(
        kinds.table_of(kinds.choice(*(role.name.lower() for role in Role)), "a table of roles by certificate subject"),
        'The role of each certificate subject. `"*"` is any other subject.',
        default_factory=dict,
        example='{ "/DC=org/DC=example/CN=Operator" = "ops", "*" = "reader" }',
        needs="tls_client_ca",
    )

    config_caches: tuple[str, ...] = _catalogues(
        kinds.list_of(kinds.URL_WITH_LOGIN),
        "CouchDB addresses in which a ConfigCacheID is looked up after our own cache.",
        default=(),
        example='["https://configs.example.org/couchdb"]',
        secret=True,
    )
    acdc_server: str | None = _catalogues(
        kinds.URL,
        "The default ACDCServer of new requests.",
        default=None,
        if_unset="this server",
        example='"https://acdc.example.org/couchdb"',
    )
    dbs_url: str | None = _catalogues(
        kinds.URL,
        "A DBS reader that datasets are checked against.",
        default=None,
        example='"https://dbs.example.org/dbs/prod/global/DBSReader"',
    )
    dbs_certificate: Path | None = _catalogues(
        kinds.FILE, "The client certificate for it.", default=None, example='"service.pem"'
    )
    dbs_key: Path | None = _catalogues(
        kinds.FILE,
        "That certificate's key.",
        default=None,
        if_unset="in `dbs_certificate`",
        example='"service.key"',
        needs="dbs_certificate",
    )
    dbs_ca: Path | None = _catalogues(
        kinds.FILE_OR_FOLDER,
        "A file or folder of authorities for DBS's own certificate.",
        default=None,
        if_unset="the public authorities",
        example='"/etc/grid-security/certificates"',
    )
    dbs_timeout_s: float = _catalogues(kinds.number(0.01, 600), "How long to wait for DBS.", default=10)
    releases: tuple[str, ...] = _catalogues(
        kinds.list_of(kinds.NAME),
        "The releases that requests may name.",
        default=(),
        if_unset="any",
        example='["CMSSW_14_0_1"]',
    )
    sites: tuple[str, ...] = _catalogues(
        kinds.list_of(kinds.NAME),
        "The sites that requests may name.",
        default=(),
        if_unset="any",
        example='["T1_XX_Alpha", "T2_XX_Beta"]',
    )

    workqueue_url: str | None = _wmcore(
        kinds.URL_WITH_LOGIN,
        "The CouchDB database of WMCore's global work queue. Statuses then follow its elements, and priorities, "
        "site lists and aborts are pushed into it.",
        default=None,
        example='"http://reqmgr:PASSWORD@127.0.0.1:5984/workqueue"',
        secret=True,
    )
    wmstats_url: str | None = _wmcore(
        kinds.URL_WITH_LOGIN,
        "The CouchDB database in which WMCore's agents report their jobs. A recovery reads the exit codes and sites "
        "of failed jobs there.",
        default=None,
        example='"http://reqmgr:PASSWORD@127.0.0.1:5984/wmstats"',
        secret=True,
    )
    ms_transferor_url: str | None = _wmcore(
        kinds.URL,
        "The address of MSTransferor, which is told when the site lists of an assigned request change.",
        default=None,
        example='"https://ms.example.org/ms-transferor/data/transferor"',
    )
    wmcore_certificate: Path | None = _wmcore(
        kinds.FILE, "The client certificate for these three.", default=None, example='"service.pem"'
    )
    wmcore_key: Path | None = _wmcore(
        kinds.FILE,
        "That certificate's key.",
        default=None,
        if_unset="in `wmcore_certificate`",
        example='"service.key"',
        needs="wmcore_certificate",
    )
    wmcore_ca: Path | None = _wmcore(
        kinds.FILE_OR_FOLDER,
        "A file or folder of authorities for their own certificates.",
        default=None,
        if_unset="the public authorities",
        example='"/etc/grid-security/certificates"',
    )

    controller_s: float = _jobs(
        kinds.number(0.01, 10**7), "The longest time between two passes of the controller.", default=5
    )
    stalled_s: float = _jobs(
        kinds.number(0.01, 10**9),
        "A request that shows no progress for this long needs [attention](campaigns.md).",
        default=172800,
    )
    job_target_s: int = _jobs(
        kinds.whole_number(1, 10**7),
        "The length that a derived job size aims at. A request keeps the value in force when it was made.",
        default=43200,
    )
    memory_cap_mb: int = _jobs(
        kinds.whole_number(1, 10**7),
        "A recovery proposes no more memory than the larger of this and the next setting.",
        default=16000,
    )
    memory_cap_per_core_mb: int = _jobs(kinds.whole_number(1, 10**7), "Times the task's cores.", default=4000)
    family_memory_mb: int = _jobs(
        kinds.whole_number(1, 10**7),
        "The most memory that one call may take for the records of a family. See [Limits](api.md#limits).",
        default=330,
    )
    staging_service: str | None = _jobs(
        kinds.LINE,
        "The name of a service that moves requests to `staged`. Agents then claim only those. See [Claims](claims.md).",
        default=None,
        example='"transferor"',
    )
    lease_s: float = _jobs(kinds.number(0.01, 10**7), "How long an agent's claim lasts without renewal.", default=300)

    @property
    def is_writer(self) -> bool:
        """Tell whether this process writes requests, or passes writes on as a replica does."""
        return self.writer_url is None

    @property
    def url(self) -> str:
        """Return the address that goes into documents and links."""
        return self.public_url or self.url_at(self.host)

    def url_at(self, host: str) -> str:
        """Return the address of this very process under a host name, whatever proxy stands in front of it."""
        scheme = "https" if self.tls_certificate else "http"
        if ":" in host:
            host = f"[{host}]"
        return f"{scheme}://{host}:{self.port}"

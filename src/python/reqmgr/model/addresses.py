"""Some parameters may name this very server, and they follow it when its address changes."""

from msgspec.structs import replace

from reqmgr.model.record import Layer, Record

ADDRESS_PARAMETERS = ("ConfigCacheUrl", "ACDCServer")


def own_couch_url(record: Record) -> str | None:
    """Return the address that stands for this server in a record. It is the default of ConfigCacheUrl."""
    defaults = (record.inherited or record.layers)[0]
    address: str | None = defaults.values.get("ConfigCacheUrl")
    return address


def at_address(record: Record, couch_url: str) -> Record:
    """Return the record with `couch_url` wherever a parameter names the address that this server had before."""
    old = own_couch_url(record)
    if old is None or old == couch_url:
        return record

    def moved(layer: Layer) -> Layer:
        addresses = {name: couch_url for name in ADDRESS_PARAMETERS if layer.values.get(name) == old}
        return replace(layer, values={**layer.values, **addresses}) if addresses else layer

    return replace(record, inherited=tuple(map(moved, record.inherited)), layers=tuple(map(moved, record.layers)))

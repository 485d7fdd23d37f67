"""A packed list keeps JSON compressed, and decodes one item at a time. It takes a tenth of the memory of its items."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import msgspec

from reqmgr.recovery import allowance

T = TypeVar("T")

_PART_BYTES = 2**18

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Part(NamedTuple):
    """This is a JSON list of some items, compressed."""

    items: int
    compressed: bytes


class Packed(Generic[T]):
    """This list can be read any number of times. Its last few items stay as they are, so a short one costs no time."""

    def __init__(
        self, decode: Callable[[msgspec.Raw], T], parts: Iterable[Part] = (), last_items: Iterable[msgspec.Raw] = ()
    ) -> None:
        self._decode = decode
        self.parts = list(parts)
        self.last_items = list(last_items)
        self._last_bytes = sum(map(len, self.last_items))

    def append(self, encoded: bytes) -> int:
        """Add an item that is given as JSON, and return by how many bytes the list has grown or shrunk."""
        self.last_items.append(msgspec.Raw(encoded))
        self._last_bytes += len(encoded)
        return len(encoded) + self.pack_if_over(_PART_BYTES)

    def pack_if_over(self, most_bytes: int) -> int:
        """Make a part of the last items if they are larger than this, and return by how much the size has changed."""
        size_bytes = self._last_bytes
        if size_bytes <= most_bytes:
            return 0
        compressed = zlib.compress(msgspec.json.encode(self.last_items), level=1)
        self.parts.append(Part(len(self.last_items), compressed))
        self.last_items = []
        self._last_bytes = 0
        return len(compressed) - size_bytes

    def __len__(self) -> int:
        return sum(part.items for part in self.parts) + len(self.last_items)

    def __iter__(self) -> Iterator[T]:
        for part in self.parts:
            items = zlib.decompress(part.compressed)
            allowance.borrow(allowance.DECODED_BYTES_PER_BYTE * len(items))
            yield from map(self._decode, _split(items))
        yield from map(self._decode, self.last_items)

"""Reads flatbuffers by slot number, so that the tests share no schema with the compiler."""

import struct
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Table:
    """`kind` is a format character of the struct module. An absent vector reads as an empty one."""

    buffer: bytes
    position: int

    @classmethod
    def root(cls, buffer: bytes) -> Self:
        return cls(buffer, int.from_bytes(buffer[:4], "little"))

    def _load(self, kind: str, position: int) -> Any:
        return struct.unpack_from("<" + kind, self.buffer, position)[0]

    def _locate(self, slot: int) -> int | None:
        vtable = self.position - self._load("i", self.position)
        entry = 4 + 2 * slot
        distance: int = self._load("H", vtable + entry) if entry < self._load("H", vtable) else 0
        return self.position + distance if distance else None

    def _follow(self, position: int) -> int:
        return position + int(self._load("I", position))

    def has(self, slot: int) -> bool:
        return self._locate(slot) is not None

    def scalar(self, slot: int, kind: str, default: int = 0) -> Any:
        position = self._locate(slot)
        return default if position is None else self._load(kind, position)

    def child(self, slot: int) -> "Table":
        """An absent table reads as one whose fields are all absent."""
        position = self._locate(slot)
        return _EMPTY if position is None else Table(self.buffer, self._follow(position))

    def extent(self, slot: int) -> tuple[int, int]:
        """The position of a vector's first item, and its length."""
        position = self._locate(slot)
        if position is None:
            return 0, 0
        vector = self._follow(position)
        return vector + 4, self._load("I", vector)

    def vector(self, slot: int, kind: str) -> tuple[Any, ...]:
        first, length = self.extent(slot)
        return struct.unpack_from(f"<{length}{kind}", self.buffer, first)

    def children(self, slot: int) -> list["Table"]:
        first, length = self.extent(slot)
        return [Table(self.buffer, self._follow(at)) for at in range(first, first + 4 * length, 4)]

    def blob(self, slot: int) -> bytes:
        first, length = self.extent(slot)
        return self.buffer[first : first + length]

    def string(self, slot: int) -> str:
        return self.blob(slot).decode()


_EMPTY = Table(struct.pack("<HHi", 4, 4, 4), 4)

from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CacheLevel(_message.Message):
    __slots__ = ["bypassed", "disk_hits", "memory_hits", "misses", "name", "redis_hits", "saved_seconds", "shared"]
    BYPASSED_FIELD_NUMBER: _ClassVar[int]
    DISK_HITS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_HITS_FIELD_NUMBER: _ClassVar[int]
    MISSES_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REDIS_HITS_FIELD_NUMBER: _ClassVar[int]
    SAVED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    bypassed: int
    disk_hits: int
    memory_hits: int
    misses: int
    name: str
    redis_hits: int
    saved_seconds: float
    shared: int
    def __init__(self, name: _Optional[str] = ..., memory_hits: _Optional[int] = ..., disk_hits: _Optional[int] = ..., redis_hits: _Optional[int] = ..., misses: _Optional[int] = ..., shared: _Optional[int] = ..., bypassed: _Optional[int] = ..., saved_seconds: _Optional[float] = ...) -> None: ...

class CacheTier(_message.Message):
    __slots__ = ["bytes", "damaged", "entries", "errors", "evictions", "fault", "healthy", "limit_bytes", "name", "writes"]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    EVICTIONS_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    HEALTHY_FIELD_NUMBER: _ClassVar[int]
    LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    bytes: int
    damaged: int
    entries: int
    errors: int
    evictions: int
    fault: str
    healthy: bool
    limit_bytes: int
    name: str
    writes: int
    def __init__(self, name: _Optional[str] = ..., healthy: bool = ..., entries: _Optional[int] = ..., bytes: _Optional[int] = ..., limit_bytes: _Optional[int] = ..., writes: _Optional[int] = ..., evictions: _Optional[int] = ..., damaged: _Optional[int] = ..., errors: _Optional[int] = ..., fault: _Optional[str] = ...) -> None: ...

class GetCacheStatisticsRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GetCacheStatisticsResponse(_message.Message):
    __slots__ = ["levels", "tiers"]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    TIERS_FIELD_NUMBER: _ClassVar[int]
    levels: _containers.RepeatedCompositeFieldContainer[CacheLevel]
    tiers: _containers.RepeatedCompositeFieldContainer[CacheTier]
    def __init__(self, levels: _Optional[_Iterable[_Union[CacheLevel, _Mapping]]] = ..., tiers: _Optional[_Iterable[_Union[CacheTier, _Mapping]]] = ...) -> None: ...

class PurgeCacheRequest(_message.Message):
    __slots__ = ["all", "key", "sdk_version"]
    ALL_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    SDK_VERSION_FIELD_NUMBER: _ClassVar[int]
    all: bool
    key: str
    sdk_version: str
    def __init__(self, key: _Optional[str] = ..., sdk_version: _Optional[str] = ..., all: bool = ...) -> None: ...

class PurgeCacheResponse(_message.Message):
    __slots__ = ["entries", "failures", "replicas"]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    entries: int
    failures: _containers.RepeatedScalarFieldContainer[str]
    replicas: int
    def __init__(self, entries: _Optional[int] = ..., failures: _Optional[_Iterable[str]] = ..., replicas: _Optional[int] = ...) -> None: ...

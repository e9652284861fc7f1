from neutrond.v1 import cache_pb2 as _cache_pb2
from neutrond.v1 import report_pb2 as _report_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

ARTIFACT_KIND_CONVERTER_LOG: ArtifactKind
ARTIFACT_KIND_KERNEL_SELECTION: ArtifactKind
ARTIFACT_KIND_LITERT_MODEL: ArtifactKind
ARTIFACT_KIND_PAYLOAD: ArtifactKind
ARTIFACT_KIND_PROGRAM: ArtifactKind
ARTIFACT_KIND_REPORT: ArtifactKind
ARTIFACT_KIND_REPRODUCTION: ArtifactKind
ARTIFACT_KIND_UNSPECIFIED: ArtifactKind
DESCRIPTOR: _descriptor.FileDescriptor
FAILURE_CODE_BUSY: FailureCode
FAILURE_CODE_CANCELLED: FailureCode
FAILURE_CODE_DEADLINE_EXCEEDED: FailureCode
FAILURE_CODE_INTERNAL: FailureCode
FAILURE_CODE_INVALID_MODEL: FailureCode
FAILURE_CODE_INVALID_OPTION: FailureCode
FAILURE_CODE_LIMIT_EXCEEDED: FailureCode
FAILURE_CODE_TOOLCHAIN_FAILED: FailureCode
FAILURE_CODE_TOOLCHAIN_UNAVAILABLE: FailureCode
FAILURE_CODE_UNSPECIFIED: FailureCode
FAILURE_CODE_UNSUPPORTED_MODEL: FailureCode
INPUT_FORMAT_EDGE_GRAPH: InputFormat
INPUT_FORMAT_PTE: InputFormat
INPUT_FORMAT_UNSPECIFIED: InputFormat
LAYOUT_CONVERSION_CPU: LayoutConversion
LAYOUT_CONVERSION_NPU: LayoutConversion
LAYOUT_CONVERSION_UNSPECIFIED: LayoutConversion

class Artifact(_message.Message):
    __slots__ = ["data", "kind", "partition", "size"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    kind: ArtifactKind
    partition: int
    size: int
    def __init__(self, kind: _Optional[_Union[ArtifactKind, str]] = ..., partition: _Optional[int] = ..., size: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class CompileInlineRequest(_message.Message):
    __slots__ = ["input", "job"]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    input: bytes
    job: Job
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ..., input: _Optional[bytes] = ...) -> None: ...

class CompileInlineResponse(_message.Message):
    __slots__ = ["result"]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Result
    def __init__(self, result: _Optional[_Union[Result, _Mapping]] = ...) -> None: ...

class CompileRequest(_message.Message):
    __slots__ = ["chunk", "input_proof", "job"]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    INPUT_PROOF_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    input_proof: bytes
    job: Job
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ..., chunk: _Optional[bytes] = ..., input_proof: _Optional[bytes] = ...) -> None: ...

class CompileResponse(_message.Message):
    __slots__ = ["chunk", "progress", "result", "upload"]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    progress: Progress
    result: Result
    upload: UploadWanted
    def __init__(self, upload: _Optional[_Union[UploadWanted, _Mapping]] = ..., progress: _Optional[_Union[Progress, _Mapping]] = ..., result: _Optional[_Union[Result, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ["code", "limit", "message", "node", "seen"]
    CODE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    code: FailureCode
    limit: str
    message: str
    node: str
    seen: str
    def __init__(self, code: _Optional[_Union[FailureCode, str]] = ..., message: _Optional[str] = ..., node: _Optional[str] = ..., seen: _Optional[str] = ..., limit: _Optional[str] = ...) -> None: ...

class Gates(_message.Message):
    __slots__ = ["baseline", "kernels", "max_method_pool", "max_partitions", "max_program", "max_ram", "max_temp_pool", "max_time", "min_npu_mac_share", "min_npu_share", "min_snr_db", "require_full_npu"]
    class Baseline(_message.Message):
        __slots__ = ["cpu_operators", "report"]
        class CpuOperatorsEntry(_message.Message):
            __slots__ = ["key", "value"]
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: int
            def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
        CPU_OPERATORS_FIELD_NUMBER: _ClassVar[int]
        REPORT_FIELD_NUMBER: _ClassVar[int]
        cpu_operators: _containers.ScalarMap[str, int]
        report: _report_pb2.Report
        def __init__(self, report: _Optional[_Union[_report_pb2.Report, _Mapping]] = ..., cpu_operators: _Optional[_Mapping[str, int]] = ...) -> None: ...
    class Kernels(_message.Message):
        __slots__ = ["names"]
        NAMES_FIELD_NUMBER: _ClassVar[int]
        names: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    KERNELS_FIELD_NUMBER: _ClassVar[int]
    MAX_METHOD_POOL_FIELD_NUMBER: _ClassVar[int]
    MAX_PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_PROGRAM_FIELD_NUMBER: _ClassVar[int]
    MAX_RAM_FIELD_NUMBER: _ClassVar[int]
    MAX_TEMP_POOL_FIELD_NUMBER: _ClassVar[int]
    MAX_TIME_FIELD_NUMBER: _ClassVar[int]
    MIN_NPU_MAC_SHARE_FIELD_NUMBER: _ClassVar[int]
    MIN_NPU_SHARE_FIELD_NUMBER: _ClassVar[int]
    MIN_SNR_DB_FIELD_NUMBER: _ClassVar[int]
    REQUIRE_FULL_NPU_FIELD_NUMBER: _ClassVar[int]
    baseline: Gates.Baseline
    kernels: Gates.Kernels
    max_method_pool: int
    max_partitions: int
    max_program: int
    max_ram: int
    max_temp_pool: int
    max_time: float
    min_npu_mac_share: float
    min_npu_share: float
    min_snr_db: float
    require_full_npu: bool
    def __init__(self, require_full_npu: bool = ..., min_npu_share: _Optional[float] = ..., min_npu_mac_share: _Optional[float] = ..., max_partitions: _Optional[int] = ..., max_program: _Optional[int] = ..., max_method_pool: _Optional[int] = ..., max_temp_pool: _Optional[int] = ..., min_snr_db: _Optional[float] = ..., kernels: _Optional[_Union[Gates.Kernels, _Mapping]] = ..., baseline: _Optional[_Union[Gates.Baseline, _Mapping]] = ..., max_ram: _Optional[int] = ..., max_time: _Optional[float] = ...) -> None: ...

class GetStatusRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GetStatusResponse(_message.Message):
    __slots__ = ["build_id", "default_toolchain", "lanes", "limits", "process_id", "tenant", "toolchains", "uptime_seconds", "usage", "version"]
    BUILD_ID_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_TOOLCHAIN_FIELD_NUMBER: _ClassVar[int]
    LANES_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    PROCESS_ID_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    TOOLCHAINS_FIELD_NUMBER: _ClassVar[int]
    UPTIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    build_id: str
    default_toolchain: str
    lanes: _containers.RepeatedCompositeFieldContainer[Lane]
    limits: Limits
    process_id: int
    tenant: str
    toolchains: _containers.RepeatedCompositeFieldContainer[_report_pb2.Toolchain]
    uptime_seconds: float
    usage: _containers.RepeatedCompositeFieldContainer[Usage]
    version: str
    def __init__(self, version: _Optional[str] = ..., build_id: _Optional[str] = ..., toolchains: _Optional[_Iterable[_Union[_report_pb2.Toolchain, _Mapping]]] = ..., default_toolchain: _Optional[str] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., lanes: _Optional[_Iterable[_Union[Lane, _Mapping]]] = ..., uptime_seconds: _Optional[float] = ..., tenant: _Optional[str] = ..., process_id: _Optional[int] = ..., usage: _Optional[_Iterable[_Union[Usage, _Mapping]]] = ...) -> None: ...

class Input(_message.Message):
    __slots__ = ["format", "sha256", "size"]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    format: InputFormat
    sha256: bytes
    size: int
    def __init__(self, format: _Optional[_Union[InputFormat, str]] = ..., sha256: _Optional[bytes] = ..., size: _Optional[int] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ["analyze_only", "artifacts", "closes_on_result", "gates", "input", "label", "no_cache", "options"]
    ANALYZE_ONLY_FIELD_NUMBER: _ClassVar[int]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    CLOSES_ON_RESULT_FIELD_NUMBER: _ClassVar[int]
    GATES_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    NO_CACHE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    analyze_only: bool
    artifacts: _containers.RepeatedScalarFieldContainer[ArtifactKind]
    closes_on_result: bool
    gates: Gates
    input: Input
    label: str
    no_cache: bool
    options: Options
    def __init__(self, input: _Optional[_Union[Input, _Mapping]] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., label: _Optional[str] = ..., analyze_only: bool = ..., no_cache: bool = ..., artifacts: _Optional[_Iterable[_Union[ArtifactKind, str]]] = ..., closes_on_result: bool = ..., gates: _Optional[_Union[Gates, _Mapping]] = ...) -> None: ...

class Lane(_message.Message):
    __slots__ = ["max_queued", "name", "queued", "running", "workers"]
    MAX_QUEUED_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    max_queued: int
    name: str
    queued: int
    running: int
    workers: int
    def __init__(self, name: _Optional[str] = ..., workers: _Optional[int] = ..., running: _Optional[int] = ..., queued: _Optional[int] = ..., max_queued: _Optional[int] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ["max_nodes", "max_tensor_bytes", "max_upload_bytes", "stream_idle_seconds"]
    MAX_NODES_FIELD_NUMBER: _ClassVar[int]
    MAX_TENSOR_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_UPLOAD_BYTES_FIELD_NUMBER: _ClassVar[int]
    STREAM_IDLE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    max_nodes: int
    max_tensor_bytes: int
    max_upload_bytes: int
    stream_idle_seconds: float
    def __init__(self, max_upload_bytes: _Optional[int] = ..., max_nodes: _Optional[int] = ..., max_tensor_bytes: _Optional[int] = ..., stream_idle_seconds: _Optional[float] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ["channels_last_inputs", "channels_last_outputs", "diagnose", "dump_kernel_selection_code", "excluded_nodes", "excluded_operators", "executorch", "extra_kernels", "fetch_constants_to_sram", "int8_inputs", "int8_outputs", "keep_cpu_calls", "layout_conversion", "no_rewrites", "rules", "strict", "target", "toolchain", "use_profiling"]
    CHANNELS_LAST_INPUTS_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_LAST_OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSE_FIELD_NUMBER: _ClassVar[int]
    DUMP_KERNEL_SELECTION_CODE_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_NODES_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_OPERATORS_FIELD_NUMBER: _ClassVar[int]
    EXECUTORCH_FIELD_NUMBER: _ClassVar[int]
    EXTRA_KERNELS_FIELD_NUMBER: _ClassVar[int]
    FETCH_CONSTANTS_TO_SRAM_FIELD_NUMBER: _ClassVar[int]
    INT8_INPUTS_FIELD_NUMBER: _ClassVar[int]
    INT8_OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    KEEP_CPU_CALLS_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_CONVERSION_FIELD_NUMBER: _ClassVar[int]
    NO_REWRITES_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    STRICT_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    TOOLCHAIN_FIELD_NUMBER: _ClassVar[int]
    USE_PROFILING_FIELD_NUMBER: _ClassVar[int]
    channels_last_inputs: bool
    channels_last_outputs: bool
    diagnose: bool
    dump_kernel_selection_code: bool
    excluded_nodes: _containers.RepeatedScalarFieldContainer[str]
    excluded_operators: _containers.RepeatedScalarFieldContainer[str]
    executorch: str
    extra_kernels: _containers.RepeatedScalarFieldContainer[str]
    fetch_constants_to_sram: bool
    int8_inputs: bool
    int8_outputs: bool
    keep_cpu_calls: bool
    layout_conversion: LayoutConversion
    no_rewrites: bool
    rules: str
    strict: bool
    target: str
    toolchain: str
    use_profiling: bool
    def __init__(self, toolchain: _Optional[str] = ..., target: _Optional[str] = ..., rules: _Optional[str] = ..., excluded_operators: _Optional[_Iterable[str]] = ..., excluded_nodes: _Optional[_Iterable[str]] = ..., no_rewrites: bool = ..., int8_inputs: bool = ..., int8_outputs: bool = ..., channels_last_inputs: bool = ..., channels_last_outputs: bool = ..., layout_conversion: _Optional[_Union[LayoutConversion, str]] = ..., fetch_constants_to_sram: bool = ..., dump_kernel_selection_code: bool = ..., use_profiling: bool = ..., strict: bool = ..., diagnose: bool = ..., executorch: _Optional[str] = ..., extra_kernels: _Optional[_Iterable[str]] = ..., keep_cpu_calls: bool = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ["done", "stage", "total"]
    DONE_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    done: int
    stage: str
    total: int
    def __init__(self, stage: _Optional[str] = ..., done: _Optional[int] = ..., total: _Optional[int] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ["artifacts", "failure", "report"]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    artifacts: _containers.RepeatedCompositeFieldContainer[Artifact]
    failure: Failure
    report: _report_pb2.Report
    def __init__(self, report: _Optional[_Union[_report_pb2.Report, _Mapping]] = ..., artifacts: _Optional[_Iterable[_Union[Artifact, _Mapping]]] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class UploadWanted(_message.Message):
    __slots__ = ["chunk_bytes"]
    CHUNK_BYTES_FIELD_NUMBER: _ClassVar[int]
    chunk_bytes: int
    def __init__(self, chunk_bytes: _Optional[int] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ["account", "cache_disk_bytes", "cache_memory_bytes", "converter_seconds", "converting", "hits", "misses", "queued", "refused", "reserved_bytes", "running", "waiting_to_convert"]
    ACCOUNT_FIELD_NUMBER: _ClassVar[int]
    CACHE_DISK_BYTES_FIELD_NUMBER: _ClassVar[int]
    CACHE_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    CONVERTER_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CONVERTING_FIELD_NUMBER: _ClassVar[int]
    HITS_FIELD_NUMBER: _ClassVar[int]
    MISSES_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    RESERVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    WAITING_TO_CONVERT_FIELD_NUMBER: _ClassVar[int]
    account: str
    cache_disk_bytes: int
    cache_memory_bytes: int
    converter_seconds: float
    converting: int
    hits: int
    misses: int
    queued: int
    refused: int
    reserved_bytes: int
    running: int
    waiting_to_convert: int
    def __init__(self, account: _Optional[str] = ..., running: _Optional[int] = ..., queued: _Optional[int] = ..., converting: _Optional[int] = ..., waiting_to_convert: _Optional[int] = ..., reserved_bytes: _Optional[int] = ..., cache_memory_bytes: _Optional[int] = ..., cache_disk_bytes: _Optional[int] = ..., hits: _Optional[int] = ..., misses: _Optional[int] = ..., refused: _Optional[int] = ..., converter_seconds: _Optional[float] = ...) -> None: ...

class InputFormat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class LayoutConversion(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class ArtifactKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class FailureCode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

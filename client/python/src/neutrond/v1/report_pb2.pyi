from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

CACHE_OUTCOME_BYPASSED: CacheOutcome
CACHE_OUTCOME_HIT: CacheOutcome
CACHE_OUTCOME_MISS: CacheOutcome
CACHE_OUTCOME_SHARED: CacheOutcome
CACHE_OUTCOME_UNSPECIFIED: CacheOutcome
DESCRIPTOR: _descriptor.FileDescriptor
PLACEMENT_CPU: Placement
PLACEMENT_NPU: Placement
PLACEMENT_OTHER_DELEGATE: Placement
PLACEMENT_REMOVED: Placement
PLACEMENT_UNSPECIFIED: Placement
PROVENANCE_ESTIMATED: Provenance
PROVENANCE_EXACT: Provenance
PROVENANCE_REPORTED: Provenance
PROVENANCE_UNSPECIFIED: Provenance

class Accuracy(_message.Message):
    __slots__ = ["format_version", "layers", "method", "outputs", "rewrites", "samples", "title", "warnings", "worst_layers"]
    class Rewrite(_message.Message):
        __slots__ = ["id", "nodes"]
        ID_FIELD_NUMBER: _ClassVar[int]
        NODES_FIELD_NUMBER: _ClassVar[int]
        id: str
        nodes: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, id: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ...) -> None: ...
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    REWRITES_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    WORST_LAYERS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    layers: _containers.RepeatedCompositeFieldContainer[LayerAccuracy]
    method: str
    outputs: _containers.RepeatedCompositeFieldContainer[OutputAccuracy]
    rewrites: _containers.RepeatedCompositeFieldContainer[Accuracy.Rewrite]
    samples: int
    title: str
    warnings: _containers.RepeatedScalarFieldContainer[str]
    worst_layers: Table
    def __init__(self, format_version: _Optional[int] = ..., samples: _Optional[int] = ..., outputs: _Optional[_Iterable[_Union[OutputAccuracy, _Mapping]]] = ..., layers: _Optional[_Iterable[_Union[LayerAccuracy, _Mapping]]] = ..., warnings: _Optional[_Iterable[str]] = ..., method: _Optional[str] = ..., title: _Optional[str] = ..., worst_layers: _Optional[_Union[Table, _Mapping]] = ..., rewrites: _Optional[_Iterable[_Union[Accuracy.Rewrite, _Mapping]]] = ...) -> None: ...

class ConverterFacts(_message.Message):
    __slots__ = ["debug_bytes", "kernel_bytes", "microcode_bytes", "payload_version", "profile_bytes", "scratch_bytes", "streaming_bytes", "weight_bytes"]
    DEBUG_BYTES_FIELD_NUMBER: _ClassVar[int]
    KERNEL_BYTES_FIELD_NUMBER: _ClassVar[int]
    MICROCODE_BYTES_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_VERSION_FIELD_NUMBER: _ClassVar[int]
    PROFILE_BYTES_FIELD_NUMBER: _ClassVar[int]
    SCRATCH_BYTES_FIELD_NUMBER: _ClassVar[int]
    STREAMING_BYTES_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_BYTES_FIELD_NUMBER: _ClassVar[int]
    debug_bytes: int
    kernel_bytes: int
    microcode_bytes: int
    payload_version: int
    profile_bytes: int
    scratch_bytes: int
    streaming_bytes: int
    weight_bytes: int
    def __init__(self, payload_version: _Optional[int] = ..., microcode_bytes: _Optional[int] = ..., weight_bytes: _Optional[int] = ..., kernel_bytes: _Optional[int] = ..., scratch_bytes: _Optional[int] = ..., profile_bytes: _Optional[int] = ..., debug_bytes: _Optional[int] = ..., streaming_bytes: _Optional[int] = ...) -> None: ...

class Fact(_message.Message):
    __slots__ = ["basis", "figure", "good", "name", "note", "text"]
    BASIS_FIELD_NUMBER: _ClassVar[int]
    FIGURE_FIELD_NUMBER: _ClassVar[int]
    GOOD_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    basis: str
    figure: str
    good: bool
    name: str
    note: str
    text: str
    def __init__(self, name: _Optional[str] = ..., text: _Optional[str] = ..., good: bool = ..., figure: _Optional[str] = ..., basis: _Optional[str] = ..., note: _Optional[str] = ...) -> None: ...

class Fitting(_message.Message):
    __slots__ = ["fitted", "levels", "separate_calls", "stretches", "table", "trades", "unfitted"]
    class Level(_message.Message):
        __slots__ = ["fitted_bytes", "method", "node", "unfitted_bytes"]
        FITTED_BYTES_FIELD_NUMBER: _ClassVar[int]
        METHOD_FIELD_NUMBER: _ClassVar[int]
        NODE_FIELD_NUMBER: _ClassVar[int]
        UNFITTED_BYTES_FIELD_NUMBER: _ClassVar[int]
        fitted_bytes: int
        method: str
        node: str
        unfitted_bytes: int
        def __init__(self, method: _Optional[str] = ..., node: _Optional[str] = ..., unfitted_bytes: _Optional[int] = ..., fitted_bytes: _Optional[int] = ...) -> None: ...
    class Stretch(_message.Message):
        __slots__ = ["axis", "bands", "estimated_extra_cycles", "first_node", "kept_overlaps", "last_node", "method", "recomputed_overlaps", "repeats_layers"]
        AXIS_FIELD_NUMBER: _ClassVar[int]
        BANDS_FIELD_NUMBER: _ClassVar[int]
        ESTIMATED_EXTRA_CYCLES_FIELD_NUMBER: _ClassVar[int]
        FIRST_NODE_FIELD_NUMBER: _ClassVar[int]
        KEPT_OVERLAPS_FIELD_NUMBER: _ClassVar[int]
        LAST_NODE_FIELD_NUMBER: _ClassVar[int]
        METHOD_FIELD_NUMBER: _ClassVar[int]
        RECOMPUTED_OVERLAPS_FIELD_NUMBER: _ClassVar[int]
        REPEATS_LAYERS_FIELD_NUMBER: _ClassVar[int]
        axis: int
        bands: int
        estimated_extra_cycles: int
        first_node: str
        kept_overlaps: int
        last_node: str
        method: str
        recomputed_overlaps: int
        repeats_layers: bool
        def __init__(self, method: _Optional[str] = ..., first_node: _Optional[str] = ..., last_node: _Optional[str] = ..., axis: _Optional[int] = ..., bands: _Optional[int] = ..., kept_overlaps: _Optional[int] = ..., recomputed_overlaps: _Optional[int] = ..., estimated_extra_cycles: _Optional[int] = ..., repeats_layers: bool = ...) -> None: ...
    class Trade(_message.Message):
        __slots__ = ["estimated_cycles", "multiply_accumulates", "ram_bytes"]
        ESTIMATED_CYCLES_FIELD_NUMBER: _ClassVar[int]
        MULTIPLY_ACCUMULATES_FIELD_NUMBER: _ClassVar[int]
        RAM_BYTES_FIELD_NUMBER: _ClassVar[int]
        estimated_cycles: int
        multiply_accumulates: int
        ram_bytes: int
        def __init__(self, ram_bytes: _Optional[int] = ..., estimated_cycles: _Optional[int] = ..., multiply_accumulates: _Optional[int] = ...) -> None: ...
    FITTED_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    SEPARATE_CALLS_FIELD_NUMBER: _ClassVar[int]
    STRETCHES_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    TRADES_FIELD_NUMBER: _ClassVar[int]
    UNFITTED_FIELD_NUMBER: _ClassVar[int]
    fitted: Fitting.Trade
    levels: _containers.RepeatedCompositeFieldContainer[Fitting.Level]
    separate_calls: bool
    stretches: _containers.RepeatedCompositeFieldContainer[Fitting.Stretch]
    table: Table
    trades: _containers.RepeatedCompositeFieldContainer[Fitting.Trade]
    unfitted: Fitting.Trade
    def __init__(self, unfitted: _Optional[_Union[Fitting.Trade, _Mapping]] = ..., fitted: _Optional[_Union[Fitting.Trade, _Mapping]] = ..., trades: _Optional[_Iterable[_Union[Fitting.Trade, _Mapping]]] = ..., stretches: _Optional[_Iterable[_Union[Fitting.Stretch, _Mapping]]] = ..., levels: _Optional[_Iterable[_Union[Fitting.Level, _Mapping]]] = ..., separate_calls: bool = ..., table: _Optional[_Union[Table, _Mapping]] = ...) -> None: ...

class Gain(_message.Message):
    __slots__ = ["followers", "island_crossing_bytes", "island_nodes", "island_partitions", "rank", "seconds", "text", "work"]
    FOLLOWERS_FIELD_NUMBER: _ClassVar[int]
    ISLAND_CROSSING_BYTES_FIELD_NUMBER: _ClassVar[int]
    ISLAND_NODES_FIELD_NUMBER: _ClassVar[int]
    ISLAND_PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    followers: int
    island_crossing_bytes: int
    island_nodes: int
    island_partitions: int
    rank: int
    seconds: float
    text: str
    work: int
    def __init__(self, rank: _Optional[int] = ..., work: _Optional[int] = ..., island_nodes: _Optional[int] = ..., island_partitions: _Optional[int] = ..., island_crossing_bytes: _Optional[int] = ..., text: _Optional[str] = ..., seconds: _Optional[float] = ..., followers: _Optional[int] = ...) -> None: ...

class LayerAccuracy(_message.Message):
    __slots__ = ["kept_in_float", "loss_share", "module", "node", "nodes", "remedy", "snr_db"]
    KEPT_IN_FLOAT_FIELD_NUMBER: _ClassVar[int]
    LOSS_SHARE_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    REMEDY_FIELD_NUMBER: _ClassVar[int]
    SNR_DB_FIELD_NUMBER: _ClassVar[int]
    kept_in_float: bool
    loss_share: float
    module: str
    node: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    remedy: str
    snr_db: float
    def __init__(self, node: _Optional[str] = ..., module: _Optional[str] = ..., loss_share: _Optional[float] = ..., snr_db: _Optional[float] = ..., remedy: _Optional[str] = ..., kept_in_float: bool = ..., nodes: _Optional[_Iterable[str]] = ...) -> None: ...

class LiteRtOperator(_message.Message):
    __slots__ = ["estimated_live_bytes", "estimated_seconds", "name", "nodes", "output", "temp_pool_bytes"]
    ESTIMATED_LIVE_BYTES_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    TEMP_POOL_BYTES_FIELD_NUMBER: _ClassVar[int]
    estimated_live_bytes: int
    estimated_seconds: float
    name: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    output: str
    temp_pool_bytes: int
    def __init__(self, name: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ..., output: _Optional[str] = ..., estimated_live_bytes: _Optional[int] = ..., temp_pool_bytes: _Optional[int] = ..., estimated_seconds: _Optional[float] = ...) -> None: ...

class Memory(_message.Message):
    __slots__ = ["method_pool", "program", "ram", "temp_pool"]
    METHOD_POOL_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    RAM_FIELD_NUMBER: _ClassVar[int]
    TEMP_POOL_FIELD_NUMBER: _ClassVar[int]
    method_pool: MemoryFigure
    program: MemoryFigure
    ram: MemoryFigure
    temp_pool: MemoryFigure
    def __init__(self, program: _Optional[_Union[MemoryFigure, _Mapping]] = ..., method_pool: _Optional[_Union[MemoryFigure, _Mapping]] = ..., temp_pool: _Optional[_Union[MemoryFigure, _Mapping]] = ..., ram: _Optional[_Union[MemoryFigure, _Mapping]] = ...) -> None: ...

class MemoryFigure(_message.Message):
    __slots__ = ["bytes", "overhead_bytes", "provenance", "text"]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    OVERHEAD_BYTES_FIELD_NUMBER: _ClassVar[int]
    PROVENANCE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    bytes: int
    overhead_bytes: int
    provenance: Provenance
    text: str
    def __init__(self, bytes: _Optional[int] = ..., provenance: _Optional[_Union[Provenance, str]] = ..., overhead_bytes: _Optional[int] = ..., text: _Optional[str] = ...) -> None: ...

class MethodReport(_message.Message):
    __slots__ = ["arena_bytes", "constant_bytes", "estimated_time", "inputs", "name", "outputs", "steps"]
    ARENA_BYTES_FIELD_NUMBER: _ClassVar[int]
    CONSTANT_BYTES_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_TIME_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    arena_bytes: int
    constant_bytes: int
    estimated_time: Timing
    inputs: _containers.RepeatedCompositeFieldContainer[TensorReport]
    name: str
    outputs: _containers.RepeatedCompositeFieldContainer[TensorReport]
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    def __init__(self, name: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[TensorReport, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[TensorReport, _Mapping]]] = ..., arena_bytes: _Optional[int] = ..., constant_bytes: _Optional[int] = ..., steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., estimated_time: _Optional[_Union[Timing, _Mapping]] = ...) -> None: ...

class NodeReport(_message.Message):
    __slots__ = ["estimated_gain", "estimated_time", "method", "multiply_accumulates", "name", "op", "partition", "placement", "predecessors", "reasons", "results", "rewrites", "root_cause", "source"]
    ESTIMATED_GAIN_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_TIME_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    MULTIPLY_ACCUMULATES_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    PREDECESSORS_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    REWRITES_FIELD_NUMBER: _ClassVar[int]
    ROOT_CAUSE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    estimated_gain: Gain
    estimated_time: TimeEstimate
    method: str
    multiply_accumulates: int
    name: str
    op: str
    partition: int
    placement: Placement
    predecessors: _containers.RepeatedScalarFieldContainer[int]
    reasons: _containers.RepeatedCompositeFieldContainer[Reason]
    results: _containers.RepeatedCompositeFieldContainer[TensorType]
    rewrites: _containers.RepeatedScalarFieldContainer[str]
    root_cause: int
    source: _containers.RepeatedCompositeFieldContainer[SourceLine]
    def __init__(self, method: _Optional[str] = ..., name: _Optional[str] = ..., op: _Optional[str] = ..., placement: _Optional[_Union[Placement, str]] = ..., partition: _Optional[int] = ..., reasons: _Optional[_Iterable[_Union[Reason, _Mapping]]] = ..., rewrites: _Optional[_Iterable[str]] = ..., predecessors: _Optional[_Iterable[int]] = ..., results: _Optional[_Iterable[_Union[TensorType, _Mapping]]] = ..., multiply_accumulates: _Optional[int] = ..., source: _Optional[_Iterable[_Union[SourceLine, _Mapping]]] = ..., estimated_gain: _Optional[_Union[Gain, _Mapping]] = ..., estimated_time: _Optional[_Union[TimeEstimate, _Mapping]] = ..., root_cause: _Optional[int] = ...) -> None: ...

class OutputAccuracy(_message.Message):
    __slots__ = ["name", "snr_db", "text", "top1_agreement", "worst_part", "worst_part_snr_db"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SNR_DB_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TOP1_AGREEMENT_FIELD_NUMBER: _ClassVar[int]
    WORST_PART_FIELD_NUMBER: _ClassVar[int]
    WORST_PART_SNR_DB_FIELD_NUMBER: _ClassVar[int]
    name: str
    snr_db: float
    text: str
    top1_agreement: float
    worst_part: str
    worst_part_snr_db: float
    def __init__(self, name: _Optional[str] = ..., snr_db: _Optional[float] = ..., worst_part_snr_db: _Optional[float] = ..., worst_part: _Optional[str] = ..., top1_agreement: _Optional[float] = ..., text: _Optional[str] = ...) -> None: ...

class PartitionReport(_message.Message):
    __slots__ = ["converter", "estimated_scratch_bytes", "estimated_time", "inputs", "method", "operators", "outputs", "payload_bytes", "runtime_buffer_bytes", "transposed_bytes", "transposition_buffer_bytes", "weight_bytes"]
    CONVERTER_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_SCRATCH_BYTES_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_TIME_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    OPERATORS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_BYTES_FIELD_NUMBER: _ClassVar[int]
    RUNTIME_BUFFER_BYTES_FIELD_NUMBER: _ClassVar[int]
    TRANSPOSED_BYTES_FIELD_NUMBER: _ClassVar[int]
    TRANSPOSITION_BUFFER_BYTES_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_BYTES_FIELD_NUMBER: _ClassVar[int]
    converter: ConverterFacts
    estimated_scratch_bytes: int
    estimated_time: TimeEstimate
    inputs: _containers.RepeatedCompositeFieldContainer[Port]
    method: str
    operators: _containers.RepeatedCompositeFieldContainer[LiteRtOperator]
    outputs: _containers.RepeatedCompositeFieldContainer[Port]
    payload_bytes: int
    runtime_buffer_bytes: int
    transposed_bytes: int
    transposition_buffer_bytes: int
    weight_bytes: int
    def __init__(self, method: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[Port, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[Port, _Mapping]]] = ..., operators: _Optional[_Iterable[_Union[LiteRtOperator, _Mapping]]] = ..., weight_bytes: _Optional[int] = ..., transposed_bytes: _Optional[int] = ..., estimated_scratch_bytes: _Optional[int] = ..., transposition_buffer_bytes: _Optional[int] = ..., payload_bytes: _Optional[int] = ..., converter: _Optional[_Union[ConverterFacts, _Mapping]] = ..., runtime_buffer_bytes: _Optional[int] = ..., estimated_time: _Optional[_Union[TimeEstimate, _Mapping]] = ...) -> None: ...

class Port(_message.Message):
    __slots__ = ["channels_last", "name", "quantization", "shape"]
    CHANNELS_LAST_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    channels_last: bool
    name: str
    quantization: Quantization
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., quantization: _Optional[_Union[Quantization, _Mapping]] = ..., channels_last: bool = ...) -> None: ...

class Quantization(_message.Message):
    __slots__ = ["scale", "zero_point"]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    scale: float
    zero_point: int
    def __init__(self, scale: _Optional[float] = ..., zero_point: _Optional[int] = ...) -> None: ...

class Reason(_message.Message):
    __slots__ = ["evidence", "limit", "message", "remedy", "rule", "seen", "text"]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    REMEDY_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    evidence: str
    limit: str
    message: str
    remedy: str
    rule: str
    seen: str
    text: str
    def __init__(self, rule: _Optional[str] = ..., message: _Optional[str] = ..., seen: _Optional[str] = ..., limit: _Optional[str] = ..., remedy: _Optional[str] = ..., evidence: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class Recovery(_message.Message):
    __slots__ = ["method", "node", "why"]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    WHY_FIELD_NUMBER: _ClassVar[int]
    method: str
    node: str
    why: str
    def __init__(self, method: _Optional[str] = ..., node: _Optional[str] = ..., why: _Optional[str] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ["accuracy", "compiler_version", "cpu_kernels", "estimated_memory", "estimated_time", "fitting", "format_version", "input_sha256", "label", "memory", "methods", "nodes", "overview", "partitions", "recoveries", "rules", "run", "summary", "target", "toolchain", "warnings"]
    ACCURACY_FIELD_NUMBER: _ClassVar[int]
    COMPILER_VERSION_FIELD_NUMBER: _ClassVar[int]
    CPU_KERNELS_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_MEMORY_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_TIME_FIELD_NUMBER: _ClassVar[int]
    FITTING_FIELD_NUMBER: _ClassVar[int]
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    INPUT_SHA256_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    METHODS_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    OVERVIEW_FIELD_NUMBER: _ClassVar[int]
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    RECOVERIES_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    TOOLCHAIN_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    accuracy: _containers.RepeatedCompositeFieldContainer[Accuracy]
    compiler_version: str
    cpu_kernels: _containers.RepeatedScalarFieldContainer[str]
    estimated_memory: Memory
    estimated_time: Timing
    fitting: Fitting
    format_version: int
    input_sha256: str
    label: str
    memory: Memory
    methods: _containers.RepeatedCompositeFieldContainer[MethodReport]
    nodes: _containers.RepeatedCompositeFieldContainer[NodeReport]
    overview: _containers.RepeatedCompositeFieldContainer[Fact]
    partitions: _containers.RepeatedCompositeFieldContainer[PartitionReport]
    recoveries: _containers.RepeatedCompositeFieldContainer[Recovery]
    rules: str
    run: Run
    summary: Summary
    target: str
    toolchain: Toolchain
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, format_version: _Optional[int] = ..., label: _Optional[str] = ..., compiler_version: _Optional[str] = ..., input_sha256: _Optional[str] = ..., toolchain: _Optional[_Union[Toolchain, _Mapping]] = ..., target: _Optional[str] = ..., rules: _Optional[str] = ..., summary: _Optional[_Union[Summary, _Mapping]] = ..., warnings: _Optional[_Iterable[str]] = ..., methods: _Optional[_Iterable[_Union[MethodReport, _Mapping]]] = ..., nodes: _Optional[_Iterable[_Union[NodeReport, _Mapping]]] = ..., partitions: _Optional[_Iterable[_Union[PartitionReport, _Mapping]]] = ..., cpu_kernels: _Optional[_Iterable[str]] = ..., recoveries: _Optional[_Iterable[_Union[Recovery, _Mapping]]] = ..., run: _Optional[_Union[Run, _Mapping]] = ..., memory: _Optional[_Union[Memory, _Mapping]] = ..., accuracy: _Optional[_Iterable[_Union[Accuracy, _Mapping]]] = ..., estimated_memory: _Optional[_Union[Memory, _Mapping]] = ..., overview: _Optional[_Iterable[_Union[Fact, _Mapping]]] = ..., fitting: _Optional[_Union[Fitting, _Mapping]] = ..., estimated_time: _Optional[_Union[Timing, _Mapping]] = ...) -> None: ...

class Run(_message.Message):
    __slots__ = ["cache", "cache_key", "changed", "miss_explanation", "request_id", "reused_partitions", "seconds", "unchecked", "violations"]
    CACHE_FIELD_NUMBER: _ClassVar[int]
    CACHE_KEY_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    MISS_EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    REUSED_PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    UNCHECKED_FIELD_NUMBER: _ClassVar[int]
    VIOLATIONS_FIELD_NUMBER: _ClassVar[int]
    cache: CacheOutcome
    cache_key: str
    changed: _containers.RepeatedScalarFieldContainer[str]
    miss_explanation: str
    request_id: str
    reused_partitions: int
    seconds: float
    unchecked: _containers.RepeatedScalarFieldContainer[str]
    violations: _containers.RepeatedCompositeFieldContainer[Violation]
    def __init__(self, request_id: _Optional[str] = ..., cache: _Optional[_Union[CacheOutcome, str]] = ..., cache_key: _Optional[str] = ..., changed: _Optional[_Iterable[str]] = ..., reused_partitions: _Optional[int] = ..., seconds: _Optional[float] = ..., miss_explanation: _Optional[str] = ..., violations: _Optional[_Iterable[_Union[Violation, _Mapping]]] = ..., unchecked: _Optional[_Iterable[str]] = ...) -> None: ...

class SourceLine(_message.Message):
    __slots__ = ["file", "function", "in_library", "line", "text"]
    FILE_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    IN_LIBRARY_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    file: str
    function: str
    in_library: bool
    line: int
    text: str
    def __init__(self, file: _Optional[str] = ..., line: _Optional[int] = ..., function: _Optional[str] = ..., text: _Optional[str] = ..., in_library: bool = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ["estimated_seconds", "is_conversion", "kernel", "live_bytes", "node", "owner", "partition", "temp_pool_bytes"]
    ESTIMATED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    IS_CONVERSION_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    LIVE_BYTES_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    TEMP_POOL_BYTES_FIELD_NUMBER: _ClassVar[int]
    estimated_seconds: float
    is_conversion: bool
    kernel: str
    live_bytes: int
    node: str
    owner: int
    partition: int
    temp_pool_bytes: int
    def __init__(self, node: _Optional[str] = ..., partition: _Optional[int] = ..., live_bytes: _Optional[int] = ..., temp_pool_bytes: _Optional[int] = ..., kernel: _Optional[str] = ..., owner: _Optional[int] = ..., is_conversion: bool = ..., estimated_seconds: _Optional[float] = ...) -> None: ...

class Summary(_message.Message):
    __slots__ = ["cpu_multiply_accumulates", "cpu_nodes", "lowest_snr_db", "npu_multiply_accumulates", "npu_nodes", "other_delegate_nodes", "partitions", "payload_bytes", "program_bytes", "removed_nodes"]
    CPU_MULTIPLY_ACCUMULATES_FIELD_NUMBER: _ClassVar[int]
    CPU_NODES_FIELD_NUMBER: _ClassVar[int]
    LOWEST_SNR_DB_FIELD_NUMBER: _ClassVar[int]
    NPU_MULTIPLY_ACCUMULATES_FIELD_NUMBER: _ClassVar[int]
    NPU_NODES_FIELD_NUMBER: _ClassVar[int]
    OTHER_DELEGATE_NODES_FIELD_NUMBER: _ClassVar[int]
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_BYTES_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_BYTES_FIELD_NUMBER: _ClassVar[int]
    REMOVED_NODES_FIELD_NUMBER: _ClassVar[int]
    cpu_multiply_accumulates: int
    cpu_nodes: int
    lowest_snr_db: float
    npu_multiply_accumulates: int
    npu_nodes: int
    other_delegate_nodes: int
    partitions: int
    payload_bytes: int
    program_bytes: int
    removed_nodes: int
    def __init__(self, npu_nodes: _Optional[int] = ..., cpu_nodes: _Optional[int] = ..., removed_nodes: _Optional[int] = ..., other_delegate_nodes: _Optional[int] = ..., partitions: _Optional[int] = ..., npu_multiply_accumulates: _Optional[int] = ..., cpu_multiply_accumulates: _Optional[int] = ..., program_bytes: _Optional[int] = ..., payload_bytes: _Optional[int] = ..., lowest_snr_db: _Optional[float] = ...) -> None: ...

class Table(_message.Message):
    __slots__ = ["alignment", "rows"]
    class Row(_message.Message):
        __slots__ = ["cells", "node"]
        CELLS_FIELD_NUMBER: _ClassVar[int]
        NODE_FIELD_NUMBER: _ClassVar[int]
        cells: _containers.RepeatedScalarFieldContainer[str]
        node: str
        def __init__(self, cells: _Optional[_Iterable[str]] = ..., node: _Optional[str] = ...) -> None: ...
    ALIGNMENT_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    alignment: str
    rows: _containers.RepeatedCompositeFieldContainer[Table.Row]
    def __init__(self, rows: _Optional[_Iterable[_Union[Table.Row, _Mapping]]] = ..., alignment: _Optional[str] = ...) -> None: ...

class TensorReport(_message.Message):
    __slots__ = ["fed_by", "name", "quantization", "text", "type"]
    FED_BY_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    fed_by: int
    name: str
    quantization: Quantization
    text: str
    type: TensorType
    def __init__(self, type: _Optional[_Union[TensorType, _Mapping]] = ..., quantization: _Optional[_Union[Quantization, _Mapping]] = ..., text: _Optional[str] = ..., name: _Optional[str] = ..., fed_by: _Optional[int] = ...) -> None: ...

class TensorType(_message.Message):
    __slots__ = ["dim_order", "dtype", "shape"]
    DIM_ORDER_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    dim_order: _containers.RepeatedScalarFieldContainer[int]
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., dim_order: _Optional[_Iterable[int]] = ...) -> None: ...

class TimeEstimate(_message.Message):
    __slots__ = ["high_seconds", "low_seconds", "seconds", "text"]
    HIGH_SECONDS_FIELD_NUMBER: _ClassVar[int]
    LOW_SECONDS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    high_seconds: float
    low_seconds: float
    seconds: float
    text: str
    def __init__(self, seconds: _Optional[float] = ..., low_seconds: _Optional[float] = ..., high_seconds: _Optional[float] = ..., text: _Optional[str] = ...) -> None: ...

class Timing(_message.Message):
    __slots__ = ["clock_hz", "conversions", "cpu", "facts", "method", "npu", "total", "uncounted_calls", "unmeasured_operators", "unmeasured_seconds"]
    CLOCK_HZ_FIELD_NUMBER: _ClassVar[int]
    CONVERSIONS_FIELD_NUMBER: _ClassVar[int]
    CPU_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    NPU_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    UNCOUNTED_CALLS_FIELD_NUMBER: _ClassVar[int]
    UNMEASURED_OPERATORS_FIELD_NUMBER: _ClassVar[int]
    UNMEASURED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    clock_hz: float
    conversions: TimeEstimate
    cpu: TimeEstimate
    facts: _containers.RepeatedCompositeFieldContainer[Fact]
    method: str
    npu: TimeEstimate
    total: TimeEstimate
    uncounted_calls: int
    unmeasured_operators: _containers.RepeatedScalarFieldContainer[str]
    unmeasured_seconds: float
    def __init__(self, method: _Optional[str] = ..., total: _Optional[_Union[TimeEstimate, _Mapping]] = ..., npu: _Optional[_Union[TimeEstimate, _Mapping]] = ..., cpu: _Optional[_Union[TimeEstimate, _Mapping]] = ..., conversions: _Optional[_Union[TimeEstimate, _Mapping]] = ..., unmeasured_operators: _Optional[_Iterable[str]] = ..., unmeasured_seconds: _Optional[float] = ..., uncounted_calls: _Optional[int] = ..., clock_hz: _Optional[float] = ..., facts: _Optional[_Iterable[_Union[Fact, _Mapping]]] = ...) -> None: ...

class Toolchain(_message.Message):
    __slots__ = ["backend", "identity", "name", "targets", "version"]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    backend: str
    identity: str
    name: str
    targets: _containers.RepeatedScalarFieldContainer[str]
    version: str
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., identity: _Optional[str] = ..., backend: _Optional[str] = ..., targets: _Optional[_Iterable[str]] = ...) -> None: ...

class Violation(_message.Message):
    __slots__ = ["gate", "rule", "text"]
    GATE_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    gate: str
    rule: str
    text: str
    def __init__(self, rule: _Optional[str] = ..., gate: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class Provenance(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class CacheOutcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Placement(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

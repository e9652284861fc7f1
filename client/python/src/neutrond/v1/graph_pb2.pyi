from neutrond.v1 import report_pb2 as _report_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class EdgeGraph(_message.Message):
    __slots__ = ["buffers", "methods", "named_data", "stacks", "version"]
    class Argument(_message.Message):
        __slots__ = ["boolean", "booleans", "integer", "integers", "optional_tensors", "real", "reals", "tensor", "tensors", "text"]
        BOOLEANS_FIELD_NUMBER: _ClassVar[int]
        BOOLEAN_FIELD_NUMBER: _ClassVar[int]
        INTEGERS_FIELD_NUMBER: _ClassVar[int]
        INTEGER_FIELD_NUMBER: _ClassVar[int]
        OPTIONAL_TENSORS_FIELD_NUMBER: _ClassVar[int]
        REALS_FIELD_NUMBER: _ClassVar[int]
        REAL_FIELD_NUMBER: _ClassVar[int]
        TENSORS_FIELD_NUMBER: _ClassVar[int]
        TENSOR_FIELD_NUMBER: _ClassVar[int]
        TEXT_FIELD_NUMBER: _ClassVar[int]
        boolean: bool
        booleans: EdgeGraph.Booleans
        integer: int
        integers: EdgeGraph.Integers
        optional_tensors: EdgeGraph.Integers
        real: float
        reals: EdgeGraph.Reals
        tensor: int
        tensors: EdgeGraph.Integers
        text: str
        def __init__(self, tensor: _Optional[int] = ..., integer: _Optional[int] = ..., real: _Optional[float] = ..., boolean: bool = ..., text: _Optional[str] = ..., integers: _Optional[_Union[EdgeGraph.Integers, _Mapping]] = ..., reals: _Optional[_Union[EdgeGraph.Reals, _Mapping]] = ..., booleans: _Optional[_Union[EdgeGraph.Booleans, _Mapping]] = ..., tensors: _Optional[_Union[EdgeGraph.Integers, _Mapping]] = ..., optional_tensors: _Optional[_Union[EdgeGraph.Integers, _Mapping]] = ...) -> None: ...
    class Booleans(_message.Message):
        __slots__ = ["items"]
        ITEMS_FIELD_NUMBER: _ClassVar[int]
        items: _containers.RepeatedScalarFieldContainer[bool]
        def __init__(self, items: _Optional[_Iterable[bool]] = ...) -> None: ...
    class CompileSpec(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    class Delegate(_message.Message):
        __slots__ = ["backend", "buffer", "compile_specs", "scratch_bytes"]
        BACKEND_FIELD_NUMBER: _ClassVar[int]
        BUFFER_FIELD_NUMBER: _ClassVar[int]
        COMPILE_SPECS_FIELD_NUMBER: _ClassVar[int]
        SCRATCH_BYTES_FIELD_NUMBER: _ClassVar[int]
        backend: str
        buffer: int
        compile_specs: _containers.RepeatedCompositeFieldContainer[EdgeGraph.CompileSpec]
        scratch_bytes: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, backend: _Optional[str] = ..., buffer: _Optional[int] = ..., compile_specs: _Optional[_Iterable[_Union[EdgeGraph.CompileSpec, _Mapping]]] = ..., scratch_bytes: _Optional[_Iterable[int]] = ...) -> None: ...
    class Frame(_message.Message):
        __slots__ = ["file", "function", "line", "text"]
        FILE_FIELD_NUMBER: _ClassVar[int]
        FUNCTION_FIELD_NUMBER: _ClassVar[int]
        LINE_FIELD_NUMBER: _ClassVar[int]
        TEXT_FIELD_NUMBER: _ClassVar[int]
        file: str
        function: str
        line: int
        text: str
        def __init__(self, file: _Optional[str] = ..., line: _Optional[int] = ..., function: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...
    class Integers(_message.Message):
        __slots__ = ["items"]
        ITEMS_FIELD_NUMBER: _ClassVar[int]
        items: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, items: _Optional[_Iterable[int]] = ...) -> None: ...
    class Kernel(_message.Message):
        __slots__ = ["is_aten", "op", "outputs_are_list", "overload"]
        IS_ATEN_FIELD_NUMBER: _ClassVar[int]
        OP_FIELD_NUMBER: _ClassVar[int]
        OUTPUTS_ARE_LIST_FIELD_NUMBER: _ClassVar[int]
        OVERLOAD_FIELD_NUMBER: _ClassVar[int]
        is_aten: bool
        op: str
        outputs_are_list: bool
        overload: str
        def __init__(self, op: _Optional[str] = ..., overload: _Optional[str] = ..., outputs_are_list: bool = ..., is_aten: bool = ...) -> None: ...
    class Method(_message.Message):
        __slots__ = ["accuracy", "input_spec", "inputs", "name", "nodes", "output_spec", "outputs", "values"]
        ACCURACY_FIELD_NUMBER: _ClassVar[int]
        INPUTS_FIELD_NUMBER: _ClassVar[int]
        INPUT_SPEC_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        NODES_FIELD_NUMBER: _ClassVar[int]
        OUTPUTS_FIELD_NUMBER: _ClassVar[int]
        OUTPUT_SPEC_FIELD_NUMBER: _ClassVar[int]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        accuracy: _report_pb2.Accuracy
        input_spec: str
        inputs: _containers.RepeatedCompositeFieldContainer[EdgeGraph.Argument]
        name: str
        nodes: _containers.RepeatedCompositeFieldContainer[EdgeGraph.Node]
        output_spec: str
        outputs: _containers.RepeatedCompositeFieldContainer[EdgeGraph.Argument]
        values: _containers.RepeatedCompositeFieldContainer[EdgeGraph.Value]
        def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[_Union[EdgeGraph.Value, _Mapping]]] = ..., nodes: _Optional[_Iterable[_Union[EdgeGraph.Node, _Mapping]]] = ..., inputs: _Optional[_Iterable[_Union[EdgeGraph.Argument, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[EdgeGraph.Argument, _Mapping]]] = ..., input_spec: _Optional[str] = ..., output_spec: _Optional[str] = ..., accuracy: _Optional[_Union[_report_pb2.Accuracy, _Mapping]] = ...) -> None: ...
    class NamedData(_message.Message):
        __slots__ = ["buffer", "key"]
        BUFFER_FIELD_NUMBER: _ClassVar[int]
        KEY_FIELD_NUMBER: _ClassVar[int]
        buffer: int
        key: str
        def __init__(self, key: _Optional[str] = ..., buffer: _Optional[int] = ...) -> None: ...
    class Node(_message.Message):
        __slots__ = ["arguments", "delegate", "kernel", "name", "outputs", "overwrites", "stack"]
        ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
        DELEGATE_FIELD_NUMBER: _ClassVar[int]
        KERNEL_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        OUTPUTS_FIELD_NUMBER: _ClassVar[int]
        OVERWRITES_FIELD_NUMBER: _ClassVar[int]
        STACK_FIELD_NUMBER: _ClassVar[int]
        arguments: _containers.RepeatedCompositeFieldContainer[EdgeGraph.Argument]
        delegate: EdgeGraph.Delegate
        kernel: EdgeGraph.Kernel
        name: str
        outputs: _containers.RepeatedScalarFieldContainer[int]
        overwrites: int
        stack: int
        def __init__(self, name: _Optional[str] = ..., kernel: _Optional[_Union[EdgeGraph.Kernel, _Mapping]] = ..., delegate: _Optional[_Union[EdgeGraph.Delegate, _Mapping]] = ..., arguments: _Optional[_Iterable[_Union[EdgeGraph.Argument, _Mapping]]] = ..., outputs: _Optional[_Iterable[int]] = ..., overwrites: _Optional[int] = ..., stack: _Optional[int] = ...) -> None: ...
    class Reals(_message.Message):
        __slots__ = ["items"]
        ITEMS_FIELD_NUMBER: _ClassVar[int]
        items: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, items: _Optional[_Iterable[float]] = ...) -> None: ...
    class Stack(_message.Message):
        __slots__ = ["frames"]
        FRAMES_FIELD_NUMBER: _ClassVar[int]
        frames: _containers.RepeatedCompositeFieldContainer[EdgeGraph.Frame]
        def __init__(self, frames: _Optional[_Iterable[_Union[EdgeGraph.Frame, _Mapping]]] = ...) -> None: ...
    class Value(_message.Message):
        __slots__ = ["buffer", "dim_order", "is_state", "qualified_name", "scalar_type", "shape"]
        BUFFER_FIELD_NUMBER: _ClassVar[int]
        DIM_ORDER_FIELD_NUMBER: _ClassVar[int]
        IS_STATE_FIELD_NUMBER: _ClassVar[int]
        QUALIFIED_NAME_FIELD_NUMBER: _ClassVar[int]
        SCALAR_TYPE_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        buffer: int
        dim_order: _containers.RepeatedScalarFieldContainer[int]
        is_state: bool
        qualified_name: str
        scalar_type: int
        shape: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, scalar_type: _Optional[int] = ..., shape: _Optional[_Iterable[int]] = ..., dim_order: _Optional[_Iterable[int]] = ..., buffer: _Optional[int] = ..., is_state: bool = ..., qualified_name: _Optional[str] = ...) -> None: ...
    BUFFERS_FIELD_NUMBER: _ClassVar[int]
    METHODS_FIELD_NUMBER: _ClassVar[int]
    NAMED_DATA_FIELD_NUMBER: _ClassVar[int]
    STACKS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    buffers: _containers.RepeatedScalarFieldContainer[bytes]
    methods: _containers.RepeatedCompositeFieldContainer[EdgeGraph.Method]
    named_data: _containers.RepeatedCompositeFieldContainer[EdgeGraph.NamedData]
    stacks: _containers.RepeatedCompositeFieldContainer[EdgeGraph.Stack]
    version: int
    def __init__(self, version: _Optional[int] = ..., methods: _Optional[_Iterable[_Union[EdgeGraph.Method, _Mapping]]] = ..., named_data: _Optional[_Iterable[_Union[EdgeGraph.NamedData, _Mapping]]] = ..., stacks: _Optional[_Iterable[_Union[EdgeGraph.Stack, _Mapping]]] = ..., buffers: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Interface(_message.Message):
    __slots__ = ["format_version", "inputs", "outputs", "stays_in_program"]
    class Port(_message.Message):
        __slots__ = ["fed_by", "name", "quantization"]
        FED_BY_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
        fed_by: int
        name: str
        quantization: _report_pb2.Quantization
        def __init__(self, name: _Optional[str] = ..., fed_by: _Optional[int] = ..., quantization: _Optional[_Union[_report_pb2.Quantization, _Mapping]] = ...) -> None: ...
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    STAYS_IN_PROGRAM_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    inputs: _containers.RepeatedCompositeFieldContainer[Interface.Port]
    outputs: _containers.RepeatedCompositeFieldContainer[Interface.Port]
    stays_in_program: bool
    def __init__(self, format_version: _Optional[int] = ..., inputs: _Optional[_Iterable[_Union[Interface.Port, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[Interface.Port, _Mapping]]] = ..., stays_in_program: bool = ...) -> None: ...

"""The dumps that the converter prints when it profiles, in the form that ExecuTorch's NeutronMap reads."""

from ._litert import Model, Operator, Tensor


def _ports(inputs: list[Tensor], outputs: list[Tensor]) -> str:
    def listed(tensors: list[Tensor]) -> str:
        return "".join(f"    [{index}]: {tensor.name}\n" for index, tensor in enumerate(tensors))

    return f"  Inputs:\n{listed(inputs)}  Outputs:\n{listed(outputs)}"


def _tensors(operators: list[Operator]) -> str:
    constants = (tensor for op in operators for tensor in op.inputs if tensor.data)
    return "  Tensors:\n" + "".join(f"    Name: {tensor.name}\n    Kind: Constant\n" for tensor in constants)


def profiling_log(model: Model) -> str:
    """Each operator becomes one subgraph with one kernel."""
    whole = f"subgraph_{len(model.operators)}"
    imported, extracted, generated = "", "", ""
    for index, op in enumerate(model.operators):
        imported += f"  Type: {op.name}\n{_ports(op.inputs, op.outputs)}  Location: {index}\n"
        extracted += f'  NeutronOperator "subgraph_{index}":\n    Operators:\n      {op.name}\n'
        extracted += f"    Kernels:\n      Double{index}\n"
        generated += f"Name: subgraph_{index}\n{_ports(op.inputs, op.outputs)}{_tensors([op])}"
    return (
        f"Graphs:\n{_tensors(model.operators)}{imported}== Optimize Graph ==\n"
        f'== Extract Graphs ==\nNeutronGraph "{whole}":\n{extracted}==\nGenerate code for NeutronGraph\n'
        f"Graphs:\n{generated}Name: {whole}\n{_ports(model.inputs, model.outputs)}  Tensors:\n"
        f'Statistics for NeutronGraph "{whole}":'
    )

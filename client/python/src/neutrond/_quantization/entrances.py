"""Lets factors start at an input whose uneven channels run on into the model, through sums and gates."""

from torch.fx import Node

from neutrond._quantization.editing import is_float, operator_name, shape_of
from neutrond._quantization.execution import sources_of
from neutrond._quantization.extremes import by_channel, extremes
from neutrond._quantization.job import Job
from neutrond._quantization.layers import affine, layers_of
from neutrond._quantization.operators import kind_of
from neutrond._quantization.ports import pinned_inputs, state_pairs
from neutrond._quantization.statistics import ROUNDING_NOISE
from neutrond._quantization.weights import SMALLEST_SCALE

# Each tensor of the stream loses as much again, so this is well below what a model may lose.
_LEAST_LOSS = 1e-3
_LEAST_UNEVENNESS = 4


def open_entrances(job: Job) -> bool:
    """Evens such an input out in float, and undoes that in a layer, whose weights can then take any factors.

    Returns whether it changed the graph.
    """
    edit, is_changed = job.edit, False
    ports = job.settings.ports
    # These are rounded before anything could even them out.
    given = pinned_inputs(edit, ports).keys() | state_pairs(edit, ports).keys() if ports else set()
    for source in sources_of(edit):
        if not is_float(source) or edit.is_state(source) or source in given:
            continue
        if (axis := _stream_axis(job, source)) is None:
            continue
        statistics = job.statistics[source]
        low, high = statistics.extremes
        if not statistics.is_finite or ROUNDING_NOISE * (high - low) ** 2 * statistics.gain < _LEAST_LOSS:
            continue
        ((lows, highs),) = extremes(job, [(source, by_channel(axis))])
        radii = highs.maximum(-lows)
        # Factors do nothing for a channel that hardly moves from a large offset.
        are_moving = (radii > SMALLEST_SCALE).all() and (radii < 2 * (highs - lows)).all()
        if are_moving and radii.max() > _LEAST_UNEVENNESS * radii.min():
            readers = [reader for reader in source.users if reader.op != "output"]
            with edit.after(source):
                evened = affine(edit, source, axis, 1 / radii)
                restored = affine(edit, evened, axis, radii)
            for reader in readers:
                reader.replace_input_with(source, restored)
            job.in_float[evened] = f"the channels of {source.name} differ too much in size for one scale"
            is_changed = True
    return is_changed


def _stream_axis(job: Job, source: Node) -> int | None:
    """That of the channels, if the input is joined with another tensor and then read by a layer."""
    edit, layers = job.edit, layers_of(job.edit)
    if any(job.stays_in_float(reader) or not kind_of(reader) for reader in source.users):
        return None
    pending, seen = [(source, False)], {source}
    while pending:
        tensor, is_joined = pending.pop()
        for reader in tensor.users:
            layer = layers.get(reader)
            if layer and is_joined:
                return layer.axis if len(shape_of(tensor)) == len(shape_of(source)) else None
            if not layer and kind_of(reader) and reader not in seen:
                operands = [operand for operand in reader.all_input_nodes if not edit.is_constant(operand)]
                joins = operator_name(reader) in ("add", "maximum", "mul", "sub") and len(operands) == 2
                seen.add(reader)
                pending.append((reader, is_joined or joins))
    return None

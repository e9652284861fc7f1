"""`quantize`, and its two halves for quantization-aware training."""

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from neutrond._errors import OptionError
from neutrond._fidelity import DEFAULT_MIN_SNR_DB, require_floor
from neutrond._files import PathLike
from neutrond._interface import argument_names, keywords_of, split_arguments
from neutrond._programs import loaded
from neutrond._progress import Listener, listener_for
from neutrond._quantization import check, pipeline, training
from neutrond._quantization.calibration import NO_CALIBRATION, Samples
from neutrond._quantization.editing import operator_name
from neutrond._quantization.export import copy_as_module, example_for, export
from neutrond._quantization.ports import ports_of
from neutrond._quantization.quantizer import Quantizer
from neutrond._quantization.settings import Settings
from neutrond._quantization.streaming import caller_of, play
from neutrond._samples import Part, as_arguments, each_sample, each_sequence, in_order
from neutrond._text import printable


def quantize(
    model: torch.nn.Module | ExportedProgram | PathLike,
    example_inputs: Any,
    calibration: Iterable[Any],
    *,
    inputs: Part = None,
    state: Mapping[Any, Any] | None = None,
    input_quantization: Mapping[Any, tuple[float, int]] | None = None,
    quantizer: Quantizer | None = None,
    min_snr_db: float | None = DEFAULT_MIN_SNR_DB,
    progress: Listener | bool | None = None,
) -> ExportedProgram:
    """Quantizes a trained model, and measures the result against it. The model itself is left as it is.

    `example_inputs` is a tensor, a tuple of the model's arguments or a dict of them by name, and fixes the
    shapes. A program or a .pt2 file has its own, so it takes None too. `calibration` yields real inputs of
    the same form, or batches of them; a hundred or two are usually enough. If its items hold more, such as
    labels, `inputs` says which part to take: an index or a key, several, or a function of the item.
    `state` maps an input's position or name to that of the output that the caller copies into it. Each item
    of `calibration` is then a sequence of steps. `input_quantization` maps one to (scale, zero_point).
    It raises AccuracyError if an output is less than `min_snr_db` from the float model's.
    `progress` is shown on a terminal by default; a function gets (stage, done, total).
    """
    require_floor(min_snr_db)
    settings, model = _settings_of(quantizer), loaded(model)
    example, keywords = example_for(model, example_inputs)
    with listener_for(progress) as listener:
        listener("exporting", 0, 0)
        exported = export(model, example, settings, keywords=keywords)
        ports = ports_of(exported, state, input_quantization)
        listener("reading the calibration data", 0, 0)
        samples = _kept(calibration, exported, example, inputs, ports.feedback)
        program, accuracy = pipeline.run(exported, example, samples, replace(settings, ports=ports), listener)
    for warning in (*accuracy.warnings, *_idle_exclusions(settings, exported, program)):
        warnings.warn(printable(warning), stacklevel=2)
    check.require_accuracy(accuracy, min_snr_db, program)
    return program


def prepare(
    model: torch.nn.Module | ExportedProgram | PathLike,
    example_inputs: Any,
    *,
    quantizer: Quantizer | None = None,
    calibration: Iterable[Any] | None = None,
    inputs: Part = None,
    progress: Listener | bool | None = None,
) -> torch.nn.Module:
    """Returns a copy of the model to calibrate, or to train if the quantizer has `is_qat`.

    Training starts from the model as `quantize` would precondition it for `calibration`. Without that,
    `example_inputs` are all that it knows, so they should be real data.
    """
    settings, model = _settings_of(quantizer), loaded(model)
    example, keywords = example_for(model, example_inputs)
    if quantizer is None or not quantizer.is_qat:
        recorder = _Recorder(model, export(model, example, settings, keywords=keywords), example, quantizer)
        for sample in each_sample(
            () if calibration is None else calibration, example, recorder.names, inputs
        ):
            recorder.samples.append(_tensors(sample))
        return recorder
    with listener_for(progress) as listener, pipeline.repeatable(example), torch.inference_mode(False):
        exported = export(model, example, settings, keywords=keywords, for_training=True)
        data, part = ([example], None) if calibration is None else (calibration, inputs)
        samples = _kept(data, exported, example, part, {})
        job, plan = pipeline.planned(exported, example, samples, settings, listener)
        return training.with_fake_quantizers(job, plan, keeps_ranges=calibration is not None)


def convert(
    prepared: torch.nn.Module, example_inputs: Any, *, min_snr_db: float | None = DEFAULT_MIN_SNR_DB
) -> ExportedProgram:
    """Turns a model from `prepare`, now calibrated or trained, into a program for `compile`.

    `min_snr_db` is for a calibrated one. After training, the float model is no longer the measure.
    """
    if isinstance(prepared, _Recorder):
        samples = (
            pipeline.arguments_of(prepared.samples[i], prepared.example) for i in range(len(prepared.samples))
        )
        return quantize(
            prepared.models[0], example_inputs, samples, quantizer=prepared.quantizer, min_snr_db=min_snr_db
        )
    if not isinstance(prepared, GraphModule):
        raise OptionError(f"Cannot convert a {type(prepared).__name__}. Pass what neutrond.prepare returned.")
    example = as_arguments(example_inputs)
    spec: Any = prepared._in_spec
    if isinstance(example_inputs, Mapping) and (keywords := keywords_of(spec)):
        if missing := set(keywords) - set(example_inputs):
            raise OptionError(f"`example_inputs` lacks {min(missing)!r}, which the model was prepared with.")
        example = as_arguments([example_inputs[name] for name in keywords])
    return training.trained_program(prepared, example)


class _Recorder(torch.nn.Module):
    """Computes as the float model does, and keeps its inputs for `convert`."""

    def __init__(
        self, model: Any, exported: ExportedProgram, example: tuple[Any, ...], quantizer: Quantizer | None
    ) -> None:
        super().__init__()
        self.models = [copy.deepcopy(model), copy_as_module(exported)]  # A list keeps `train` away from them.
        self.example, self.quantizer, self.samples = example, quantizer, Samples()
        self.names, self.nesting = argument_names(exported), exported.call_spec.in_spec

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        if keywords:
            named = dict(zip(self.names, inputs, strict=False)) | keywords
            inputs = in_order(named, self.example, self.names, {}, "The call")
        for sample in each_sample([inputs], self.example):
            self.samples.append(_tensors(sample))
        arguments, keywords = split_arguments(self.nesting, inputs)
        return self.models[1](*arguments, **keywords)


def _settings_of(quantizer: Quantizer | None) -> Settings:
    if quantizer is not None and not isinstance(quantizer, Quantizer):
        raise OptionError(f"`quantizer` is a {type(quantizer).__name__}, but must be a neutrond.Quantizer.")
    return quantizer._settings if quantizer else Settings()


def _tensors(sample: tuple[Any, ...]) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(sample) if isinstance(leaf, torch.Tensor)]


def _kept(
    calibration: Iterable[Any] | None,
    exported: ExportedProgram,
    example: tuple[Any, ...],
    part: Part,
    feedback: Mapping[int, int],
) -> Samples:
    """With `feedback`, each step is a sample, with the state that the float model has by then."""
    data, names = () if calibration is None else calibration, argument_names(exported)
    if feedback:
        samples, call = Samples(), caller_of(copy_as_module(exported))
        for steps in each_sequence(data, example, names, part, feedback):
            with pipeline.repeatable(example):
                samples.append_sequence(_tensors(step) for step, _ in play(call, steps, feedback))
    else:
        samples = Samples(map(_tensors, each_sample(data, example, names, part)))
    if not samples:
        raise OptionError(NO_CALIBRATION)
    return samples


def _idle_exclusions(settings: Settings, *programs: ExportedProgram) -> Iterator[str]:
    names = {operator_name(node).removesuffix("_") for program in programs for node in program.graph.nodes}
    for name in sorted(settings.excluded_operators - names):
        yield f"The excluded operator {name!r} matches no node of the model."

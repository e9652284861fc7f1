"""The quantizer's settings, as a PT2E quantizer that torchao's own functions take too."""

from collections.abc import Sequence
from typing import Any, Literal

from torch.fx import GraphModule
from torchao.quantization.pt2e.quantizer import Quantizer as TorchaoQuantizer

from neutrond._checks import require_inference
from neutrond._errors import ModelError, OptionError
from neutrond._quantization.annotation import Annotator, spell_out_layers, windows_of
from neutrond._quantization.early_folding import require_sound_folding, watch_folding
from neutrond._quantization.editing import Editor
from neutrond._quantization.guard import Guard
from neutrond._quantization.mutation import make_functional
from neutrond._quantization.observers import Specs
from neutrond._quantization.rewrites import rewrite
from neutrond._quantization.settings import Settings, has_newer_operators
from neutrond._quantization.unmeasured import unmeasured_scheme


class Quantizer(TorchaoQuantizer):  # type: ignore[misc]
    """Static int8 quantization for the NPU, for `quantize`, `prepare` or torchao's own functions.

    `observer` chooses activation ranges after training: "histogram" clips outliers where that lowers the
    error, and "minmax" never clips. `excluded_operators` ("gelu" or "aten::gelu") and `excluded_modules`
    (paths such as "features.0") stay in float, and so on the CPU. `rules` and `no_rewrites` are those that
    `compile` will get.
    """

    def __init__(
        self,
        *,
        is_qat: bool = False,
        observer: Literal["histogram", "minmax"] = "histogram",
        excluded_operators: Sequence[str] = (),
        excluded_modules: Sequence[str] = (),
        rules: str | None = None,
        no_rewrites: bool = False,
    ) -> None:
        super().__init__()
        if observer not in ("histogram", "minmax"):
            raise OptionError(f'The observer is {observer!r}. Choose "histogram" or "minmax".')
        if isinstance(excluded_operators, str) or isinstance(excluded_modules, str):
            raise OptionError("`excluded_operators` and `excluded_modules` take lists of names.")
        self.is_qat = is_qat
        self._settings = Settings(
            clips=observer == "histogram",
            excluded_operators=frozenset(name.removeprefix("aten::") for name in excluded_operators),
            excluded_modules=frozenset(excluded_modules),
            has_newer_operators=has_newer_operators(rules),
            no_rewrites=no_rewrites,
        )
        self._annotator: Annotator | None = None
        self._guard: Guard | None = None
        watch_folding()

    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        require_sound_folding(model)
        if not self.is_qat:
            require_inference(model.graph)
        if node := make_functional(model.graph):
            raise ModelError(
                f"Node {node.name} writes to a tensor that has other readers. Use neutrond.prepare, or call "
                "run_decompositions({}) on the exported program first.",
                node=node.name,
            )
        edit = Editor(model)
        rewrite(edit, self._settings)
        spell_out_layers(edit, unmeasured_scheme(edit, self._settings).kinds, ())
        return model

    def annotate(self, model: GraphModule) -> GraphModule:
        edit, specs = Editor(model), Specs(is_qat=self.is_qat, histogram=self._settings.clips)
        scheme = unmeasured_scheme(edit, self._settings)
        windows = windows_of(edit, scheme)
        self._guard = None if self.is_qat else Guard(model)
        self._annotator = Annotator(edit, scheme, specs)
        self._annotator.annotate(windows)
        return model

    def validate(self, model: GraphModule) -> None:
        """Any annotation is valid: what the NPU cannot take stays on the CPU."""

    def prepare_obs_or_fq_callback(
        self, model: GraphModule, edge_or_node_to_obs_or_fq: dict[Any, Any]
    ) -> None:
        if self._annotator:
            self._annotator.configure(edge_or_node_to_obs_or_fq)
        if self._guard:
            self._guard.watch(edge_or_node_to_obs_or_fq)
        self._annotator = self._guard = None

"""The PT2E quantizer."""

from collections.abc import Sequence
from typing import Any, Literal

from torch.fx import GraphModule, Node
from torchao.quantization.pt2e.quantizer import Quantizer as TorchaoQuantizer

from neutrond._checks import require_inference
from neutrond._errors import ModelError, OptionError
from neutrond._quantization import rewrites
from neutrond._quantization.annotation import Annotator
from neutrond._quantization.editing import Editor, operator_name
from neutrond._quantization.mutation import make_functional
from neutrond._quantization.observers import Specs


class Quantizer(TorchaoQuantizer):  # type: ignore[misc]
    """Static int8 quantization for the NPU, for `quantize`, `prepare` or torchao's own functions.

    `observer` chooses activation ranges after training: "histogram" clips outliers where that lowers the
    error, and "minmax" never clips. `excluded_operators` ("gelu" or "aten::gelu") and `excluded_modules`
    (paths such as "features.0") stay in float, and so on the CPU.
    """

    def __init__(
        self,
        *,
        is_qat: bool = False,
        observer: Literal["histogram", "minmax"] = "histogram",
        excluded_operators: Sequence[str] = (),
        excluded_modules: Sequence[str] = (),
    ) -> None:
        super().__init__()
        if observer not in ("histogram", "minmax"):
            raise OptionError(f'The observer is {observer!r}. Choose "histogram" or "minmax".')
        if isinstance(excluded_operators, str) or isinstance(excluded_modules, str):
            raise OptionError("`excluded_operators` and `excluded_modules` take lists of names.")
        self.is_qat = is_qat
        self._specs = Specs(is_qat=is_qat, histogram=observer == "histogram")
        self._excluded_operators = {name.removeprefix("aten::") for name in excluded_operators}
        self._excluded_modules = set(excluded_modules)
        self._annotator: Annotator | None = None

    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        if not self.is_qat:
            require_inference(model.graph)
        if node := make_functional(model.graph):
            raise ModelError(
                f"Node {node.name} writes to a tensor that has other readers. Use neutrond.prepare, or call "
                "run_decompositions({}) on the exported program first.",
                node=node.name,
            )
        edit = Editor(model)
        rewrites.apply(edit, self._is_excluded)
        edit.finish()
        return model

    def annotate(self, model: GraphModule) -> GraphModule:
        self._annotator = Annotator(Editor(model), self._specs, self._is_excluded)
        self._annotator.annotate()
        return model

    def validate(self, model: GraphModule) -> None:
        """Any annotation is valid: what the NPU cannot take stays on the CPU."""

    def prepare_obs_or_fq_callback(
        self, model: GraphModule, edge_or_node_to_obs_or_fq: dict[Any, Any]
    ) -> None:
        if self._annotator:
            self._annotator.configure(edge_or_node_to_obs_or_fq)
        self._annotator = None

    def _is_excluded(self, node: Node) -> bool:
        paths = (path.split(".") for path, _ in node.meta.get("nn_module_stack", {}).values())
        enclosing = (".".join(path[:end]) for path in paths for end in range(1, len(path) + 1))
        return operator_name(node) in self._excluded_operators or (
            bool(self._excluded_modules) and not self._excluded_modules.isdisjoint(enclosing)
        )

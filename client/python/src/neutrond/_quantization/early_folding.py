"""torchao's `prepare_pt2e` folds batch norm before it asks the quantizer, also where that is wrong.

The folded graph shows no trace of it, and torchao has no hook that comes earlier. So its first folding step
is wrapped, to leave a note in the graph. The note changes nothing for other quantizers.
"""

import functools
from collections import Counter

from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import quantize_pt2e

from neutrond._errors import ModelError
from neutrond._quantization.editing import operator_name, shape_of
from neutrond._quantization.folding import BATCH_NORMS

_NOTE = "neutrond_wrongly_folded"


@functools.cache
def watch_folding() -> None:
    fold = quantize_pt2e._fuse_conv_bn_

    @functools.wraps(fold)
    def noting(model: GraphModule) -> None:
        readers: Counter[object] = Counter()
        for node in model.graph.find_nodes(op="get_attr"):
            readers[node.target] += len(node.users)
        for node in model.graph.nodes:
            if operator_name(node) in BATCH_NORMS and _is_folded_wrongly(node.all_input_nodes[0], readers):
                node.all_input_nodes[0].meta[_NOTE] = node.name
        fold(model)

    quantize_pt2e._fuse_conv_bn_ = noting


def require_sound_folding(model: GraphModule) -> None:
    for node in model.graph.nodes:
        if _NOTE in node.meta:
            raise ModelError(
                f"prepare_pt2e has folded {node.meta[_NOTE]} into {node.name}, whose result or weights "
                "others use too, so the graph now computes wrong numbers. Use neutrond.quantize, or export "
                "again and call quantizer.transform_for_annotation(module) before prepare_pt2e.",
                node=node.name,
            )


def _is_folded_wrongly(layer: Node, readers: Counter[object]) -> bool:
    name = operator_name(layer)
    if not name.startswith("conv") and not (name == "linear" and len(shape_of(layer)) == 2):
        return False
    _, weight, *bias = layer.all_input_nodes
    # Batch norm scales axis 1, which holds the channels only if there is a batch.
    has_batch = len(shape_of(layer)) == len(shape_of(weight))
    return len(layer.users) > 1 or not has_batch or any(readers[term.target] > 1 for term in (weight, *bias))

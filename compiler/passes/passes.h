#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"

// Rewrites of the edge graph. None changes a number that the graph computes. A pass leaves the nodes
// that it made useless for remove_dead_nodes().
namespace neutrond::passes {

/// Runs the clean-up passes in their order.
void simplify(Graph& graph);

/// Keeps one of equal quantize, dequantize and data movement nodes. The exporter gives every user of a
/// quantized tensor its own dequantize node.
void merge_duplicates(Graph& graph);

/// Evaluates nodes whose operands are all constant. Weights stay quantized: a dequantize node is never
/// folded, and data movement behind one is applied to the quantized constant.
void fold_constants(Graph& graph);

/// A reduction over axes of size 1, a 1x1 pool or an empty padding is a view, which costs nothing.
void turn_identities_into_views(Graph& graph);

/// movement(dequantize(x)) becomes dequantize(movement(x)).
void sink_dequantize(Graph& graph);

/// quantize(movement(x)) becomes movement(quantize(x)), where that quantizes no more elements.
void hoist_quantize(Graph& graph);

/// embedding(dequantize(table)) becomes dequantize(embedding(table)), as do `index` and `index_select`.
void sink_dequantize_through_lookups(Graph& graph);

/// quantize(embedding(table)) becomes a lookup in an int8 table, where nothing else needs the float one.
void quantize_tables(Graph& graph);

/// quantize(dequantize(x)) becomes x where the parameters agree.
void remove_idle_pairs(Graph& graph);

void remove_dead_nodes(Graph& graph);

/// f(reordered(x)) becomes reordered(f(x)) for the integer steps that make int8 of a uint8 or int16 input.
/// The NPU then reads the input's order as it is.
void sink_layout_copies(Graph& graph);

/// Gives rank-4 inputs or outputs the channels-last dim order, through copies that simplify() then
/// moves to the quantized side. An output that is state is left for lay_out_state_alike().
void make_inputs_channels_last(Graph& graph);
void make_outputs_channels_last(Graph& graph);

/// Drops the quantize node behind each float input, or the dequantize node before each float output, of a
/// simplified graph. Returns the positions of those that stay as they are, indices and masks aside.
/// If `only` has any positions, the others are not touched.
std::vector<int> make_inputs_int8(Graph& graph, std::span<const int> only = {});
std::vector<int> make_outputs_int8(Graph& graph, std::span<const int> only = {});

// A caller copies the bytes of each output in Interface::feedback into its input.

/// Gives such an output its input's dim order. Before simplify().
void lay_out_state_alike(Graph& graph);
/// Makes both int8, in a simplified graph. If a pair's parameters differ it changes nothing, and fails.
bool make_state_int8(Graph& graph);
/// Copies an output that is an input itself, if feeding the state back would overwrite it too early.
void keep_state_apart(Graph& graph);

}  // namespace neutrond::passes

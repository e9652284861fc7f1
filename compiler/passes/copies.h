#pragma once

#include <string>
#include <utility>

#include "compiler/graph/graph.h"

namespace neutrond::passes {

/// A node that copies a tensor into one with another dim order.
inline Node copy_between(const Graph& graph, std::string name, ValueId from, ValueId to) {
  const Axes& order = graph.type(to).dim_order;
  return {.name = std::move(name),
          .op = "dim_order_ops::_clone_dim_order",
          .overload = "out",
          .arguments = {from, false, IntList(order.begin(), order.end())},
          .outputs = {to}};
}

}  // namespace neutrond::passes

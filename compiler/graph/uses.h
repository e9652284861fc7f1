#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/graph/graph.h"

namespace neutrond {

/// Whether a node only computes its outputs from its arguments. Another backend's delegate or a custom
/// kernel may keep state or change an operand, so it is never dropped, and nothing moves across it.
bool is_pure(const Node& node);

/// Who writes and who reads each value. Nodes are given by index. It describes the graph as it was when
/// this was made; a value added since has no producer and no users.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  std::optional<int> producer(ValueId id) const { return at(id).producer; }
  /// In order, each node once.
  std::span<const int> users(ValueId id) const {
    return std::span(users_).subspan(at(id).first_user, at(id).user_count);
  }
  bool is_output(ValueId id) const { return at(id).is_output; }
  bool is_used(ValueId id) const { return is_output(id) || !users(id).empty(); }
  /// Whether the value's bytes can change after they are first read, so that reads must stay in place.
  bool is_mutable(ValueId id) const { return at(id).is_mutable; }

 private:
  struct Entry {
    std::optional<int> producer;
    int first_user = 0;  // An index into `users_`.
    int user_count = 0;
    bool is_output = false;
    bool is_mutable = false;
  };

  const Entry& at(ValueId id) const {
    return index_of(id) < entries_.size() ? entries_[index_of(id)] : unused_;
  }

  std::vector<Entry> entries_;
  std::vector<int> users_;
  Entry unused_;
};

}  // namespace neutrond

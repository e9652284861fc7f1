#pragma once

#include <map>
#include <optional>
#include <vector>

#include "common/formats/pte/pte_file.h"
#include "compiler/graph/graph.h"

namespace neutrond {

/// Turns a method's reads and writes of memory into SSA values.
///
/// A .pte file does not say which tensors are views or state. Both are read without having been written.
/// A view lies where another tensor was written last, and state lies where nothing else ever is.
/// Tensors are named by their slots, the indices of the method's value table.
class TensorTracker {
 public:
  TensorTracker(PteFile& file, Graph& graph) : file_(file), graph_(graph) {}

  /// Checks each tensor of the method. Call it first.
  Result<> scan(const pte::Method& method, const GraphLimits& limits);

  /// What the tensor holds now. For a view, this appends the nodes that make it to the graph.
  Result<ValueId> read(int32_t slot);
  /// A new value. `may_go_unused` is true of inputs, and of the outputs of a call that has several.
  Result<ValueId> write(int32_t slot, bool may_go_unused);
  /// The value that `target`, which has been read, holds after a call has changed it in place.
  Result<ValueId> overwrite(int32_t target, int32_t returned);
  /// Makes `view` share the bytes of `base` from here on.
  Result<> alias(int32_t base, int32_t view);

  /// Whether a call that names this tensor writes it, judging only by what happened to its memory so far.
  std::optional<bool> is_written_next(int32_t slot) const;

  /// Adds the named state that nothing uses, and checks that all state had its memory to itself.
  Result<> finish();

 private:
  struct Place {
    uint32_t arena;
    uint64_t offset;
    friend auto operator<=>(const Place&, const Place&) = default;
  };
  /// Bytes that one or more tensors share.
  struct Storage {
    ValueId current;
    bool is_state = false;
    bool awaits_reader = false;
  };
  struct Tensor {
    const pte::Tensor* table;
    TensorType type;
    std::optional<Place> place;  // None for an empty tensor.
    std::optional<size_t> storage;
    std::optional<std::pair<ValueId, ValueId>> base_and_view;
  };

  Result<Tensor> describe(const pte::Tensor& table, const pte::Method& method, const GraphLimits& limits);
  Result<Tensor*> find(int32_t slot);
  Result<ValueId> add_value(const TensorType& type);
  size_t add_storage(Storage storage);

  Result<size_t> storage_of(Tensor& tensor);
  Result<size_t> add_constant(const Tensor& tensor);
  Result<size_t> add_state(Tensor& tensor);

  Result<ValueId> reinterpret(ValueId base, const TensorType& type);
  Result<ValueId> append(std::string op, ValueId input, IntList parameter, const TensorType& type);

  PteFile& file_;
  Graph& graph_;
  bool is_exported_ = false;  // By ExecuTorch, not by write_pte().
  std::map<int32_t, Tensor> tensors_;
  std::vector<Storage> storages_;
  std::map<Place, size_t> latest_storage_;
  std::map<Place, Tensor*> first_tensor_;
  std::map<Place, uint64_t> state_bytes_;
  std::vector<std::pair<Place, uint64_t>> writes_;
};

}  // namespace neutrond

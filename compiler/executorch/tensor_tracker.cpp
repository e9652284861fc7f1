#include "compiler/executorch/tensor_tracker.h"

#include <algorithm>

#include "common/formats/pte/format.h"
#include "compiler/graph/text/verifier.h"

namespace neutrond {
namespace {

bool has_name(const pte::Tensor& tensor) {
  return tensor.extras() != nullptr && tensor.extras()->name() != nullptr &&
         tensor.extras()->name()->size() > 0;
}

bool is_constant(const pte::Tensor& tensor) { return tensor.buffer() != 0 && tensor.allocation() == nullptr; }

bool can_share_bytes(const TensorType& a, const TensorType& b) {
  return a.dtype == b.dtype && a.elements() == b.elements();
}

Result<> check_supported(const pte::Tensor& tensor) {
  if (tensor.dynamism() != 0) {
    return fail(ErrorCode::unsupported_model,
                "the program has dynamic shapes, and the NPU needs static ones. Export it without "
                "dynamic_shapes, and without operators whose output size depends on the data.");
  }
  if (tensor.extras() != nullptr && tensor.extras()->is_external() != 0) {
    return fail(ErrorCode::unsupported_model,
                "the program keeps external weights in a .ptd file. Export it without external_constants.");
  }
  if (tensor.extras() != nullptr && tensor.extras()->device() != 0) {
    return fail(ErrorCode::unsupported_model, "the program has tensors on a GPU. Export it for the CPU.");
  }
  if (!dtype_from_code(tensor.dtype())) {
    return fail(ErrorCode::unsupported_model,
                "the program has a tensor of scalar type {}, which is not supported. Use a float, integer or "
                "bool type of 8 bits or more, other than float8.",
                tensor.dtype());
  }
  if (tensor.storage_offset() != 0) return damaged("a tensor has a storage offset");
  return {};
}

std::unexpected<Error> state_is_shared() {
  return fail(ErrorCode::unsupported_model,
              "the program's memory plan lays a tensor over state, or over part of another tensor. Export it "
              "with the default memory planning.");
}

}  // namespace

Result<> TensorTracker::scan(const pte::Method& method, const GraphLimits& limits) {
  const auto& slots = or_empty(method.slots());
  for (int32_t slot = 0; slot < slots.size(); ++slot) {
    const pte::Tensor* table = slots[slot]->content_as_Tensor();
    if (table == nullptr) continue;
    ASSIGN_OR_RETURN(Tensor described, describe(*table, method, limits));
    Tensor& tensor = tensors_.emplace_hint(tensors_.end(), slot, std::move(described))->second;
    if (tensor.place) first_tensor_.emplace(*tensor.place, &tensor);
  }
  graph_.values.reserve(tensors_.size());
  // The exporter leaves a chain's own list of outputs empty, and our writer never has.
  const pte::Chain* chain = table_at(method.chains(), 0);
  is_exported_ = chain != nullptr && or_empty(chain->outputs()).size() == 0;
  return {};
}

Result<TensorTracker::Tensor> TensorTracker::describe(const pte::Tensor& table, const pte::Method& method,
                                                      const GraphLimits& limits) {
  RETURN_IF_ERROR(check_supported(table));
  RETURN_IF_ERROR(file_.spend(sizeof(Tensor) + sizeof(int64_t) * or_empty(table.sizes()).size() +
                              sizeof(int) * or_empty(table.dim_order()).size()));
  Tensor tensor{&table,
                {*dtype_from_code(table.dtype()), numbers_in<Shape>(table.sizes()),
                 numbers_in<Axes>(table.dim_order())}};
  RETURN_IF_ERROR(verify(tensor.type, limits));

  const pte::Allocation* allocation = table.allocation();
  if (allocation == nullptr || tensor.type.elements() == 0) return tensor;
  const Place place{allocation->arena(),
                    uint64_t{allocation->offset_high()} << 32 | allocation->offset_low()};
  const auto& sizes = or_empty(method.arena_sizes());
  const int64_t size = place.arena > 0 && place.arena < sizes.size() ? number_at(sizes, place.arena) : 0;
  if (size < tensor.type.bytes() || place.offset > static_cast<uint64_t>(size - tensor.type.bytes())) {
    return damaged("a tensor lies outside its arena");
  }
  tensor.place = place;
  return tensor;
}

Result<ValueId> TensorTracker::read(int32_t slot) {
  ASSIGN_OR_RETURN(Tensor* const tensor, find(slot));
  ASSIGN_OR_RETURN(const size_t storage, storage_of(*tensor));
  storages_[storage].awaits_reader = false;
  const ValueId base = storages_[storage].current;
  if (!tensor->base_and_view || tensor->base_and_view->first != base) {
    ASSIGN_OR_RETURN(const ValueId view, reinterpret(base, tensor->type));
    tensor->base_and_view = {base, view};
  }
  return tensor->base_and_view->second;
}

Result<ValueId> TensorTracker::write(int32_t slot, bool may_go_unused) {
  ASSIGN_OR_RETURN(Tensor* const tensor, find(slot));
  if (is_constant(*tensor->table)) return damaged("it writes to a constant");
  if (tensor->storage && storages_[*tensor->storage].is_state) return state_is_shared();
  ASSIGN_OR_RETURN(const ValueId value, add_value(tensor->type));
  graph_[value].caller_allocated = tensor->table->allocation() == nullptr;
  tensor->storage = add_storage({.current = value, .awaits_reader = !may_go_unused});
  if (tensor->place) {
    latest_storage_[*tensor->place] = *tensor->storage;
    writes_.emplace_back(*tensor->place, tensor->type.bytes());
  }
  return value;
}

Result<ValueId> TensorTracker::overwrite(int32_t target, int32_t returned) {
  ASSIGN_OR_RETURN(const Tensor* const tensor, find(target));
  Storage& storage = storages_[*tensor->storage];
  if (storage.is_state && graph_.type(storage.current) != tensor->type) {
    return fail(ErrorCode::unsupported_model,
                "the program changes a buffer through a view of it. Export it with remove_view_copy=False.");
  }
  if (Value& old = graph_[storage.current]; old.constant && old.type.elements() == 0) {
    // Empty state has no place, so until now it looked like an empty constant.
    old.constant.reset();
    old.is_state = true;
  }
  ASSIGN_OR_RETURN(const ValueId value, add_value(tensor->type));
  storage.current = value;
  RETURN_IF_ERROR(alias(target, returned));
  return value;
}

Result<> TensorTracker::alias(int32_t base, int32_t view) {
  ASSIGN_OR_RETURN(Tensor* const base_tensor, find(base));
  ASSIGN_OR_RETURN(Tensor* const view_tensor, find(view));
  ASSIGN_OR_RETURN(view_tensor->storage, storage_of(*base_tensor));
  return {};
}

std::optional<bool> TensorTracker::is_written_next(int32_t slot) const {
  const auto found = tensors_.find(slot);
  if (found == tensors_.end()) return false;
  const Tensor& tensor = found->second;
  if (tensor.storage || tensor.table->buffer() != 0 || has_name(*tensor.table)) return false;
  if (!tensor.place) return true;

  const auto latest = latest_storage_.find(*tensor.place);
  if (latest == latest_storage_.end()) {
    if (first_tensor_.at(*tensor.place) != &tensor) return false;  // A view of state.
    // The exporter declares state first of all, so only the first call can mistake it for an output.
    return graph_.values.empty() ? std::nullopt : std::optional(true);
  }
  const Storage& storage = storages_[latest->second];
  if (!can_share_bytes(graph_.type(storage.current), tensor.type)) return true;
  if (storage.is_state || storage.awaits_reader) return false;
  return std::nullopt;
}

Result<> TensorTracker::finish() {
  for (auto& [slot, tensor] : tensors_) {
    if (has_name(*tensor.table) && !is_constant(*tensor.table)) RETURN_IF_ERROR(storage_of(tensor));
  }
  const auto overlaps_state = [&](Place place, uint64_t bytes) {
    const auto after = state_bytes_.lower_bound({place.arena, place.offset + bytes});
    if (after == state_bytes_.begin()) return false;
    const auto& [state, state_bytes] = *std::prev(after);
    return state.arena == place.arena && state.offset + state_bytes > place.offset;
  };
  for (const auto& [place, bytes] : state_bytes_) {
    if (overlaps_state(place, 0)) return state_is_shared();
  }
  for (const auto& [place, bytes] : writes_) {
    if (overlaps_state(place, bytes)) return state_is_shared();
  }
  return {};
}

Result<TensorTracker::Tensor*> TensorTracker::find(int32_t slot) {
  const auto found = tensors_.find(slot);
  if (found == tensors_.end()) return damaged("value {} is not a tensor", slot);
  return &found->second;
}

Result<ValueId> TensorTracker::add_value(const TensorType& type) {
  RETURN_IF_ERROR(file_.spend(sizeof(Value)));
  return graph_.add_value(type);
}

size_t TensorTracker::add_storage(Storage storage) {
  storages_.push_back(storage);
  return storages_.size() - 1;
}

Result<size_t> TensorTracker::storage_of(Tensor& tensor) {
  if (tensor.storage) return *tensor.storage;
  if (tensor.place) {
    // The exporter declares a buffer before any view of it.
    if (!latest_storage_.contains(*tensor.place))
      RETURN_IF_ERROR(add_state(*first_tensor_.at(*tensor.place)));
    tensor.storage = latest_storage_.at(*tensor.place);
  } else if (tensor.table->buffer() != 0 || tensor.type.elements() == 0) {
    ASSIGN_OR_RETURN(tensor.storage, add_constant(tensor));
  } else if (has_name(*tensor.table)) {
    RETURN_IF_ERROR(add_state(tensor));
  } else {
    return damaged("it reads a tensor that has no data");
  }
  return *tensor.storage;
}

/// A view of a constant names the same buffer, so it is simply another constant.
Result<size_t> TensorTracker::add_constant(const Tensor& tensor) {
  Bytes data;
  if (tensor.type.elements() > 0) {
    ASSIGN_OR_RETURN(data, file_.constant(tensor.table->buffer(), tensor.type.bytes()));
  }
  ASSIGN_OR_RETURN(const ValueId value, add_value(tensor.type));
  graph_[value].constant = Array(tensor.type, std::move(data));
  return add_storage({.current = value});
}

Result<size_t> TensorTracker::add_state(Tensor& tensor) {
  ASSIGN_OR_RETURN(const ValueId id, add_value(tensor.type));
  Value& value = graph_[id];
  value.is_state = true;
  value.caller_allocated = !tensor.place;
  const pte::TensorExtras* extras = tensor.table->extras();
  if (has_name(*tensor.table)) {
    ASSIGN_OR_RETURN(value.qualified_name, file_.text(extras->name()));
  } else if (tensor.place && tensor.place->arena == pte::kSharedArena) {
    // In a graph, it is the name that says that methods share a buffer.
    value.qualified_name = fmt::format("shared_state_{}", tensor.place->offset);
  }
  if (const uint32_t buffer = tensor.table->buffer(); buffer != 0) {
    const uint64_t table = extras != nullptr ? extras->state_table() : 0;
    ASSIGN_OR_RETURN(Bytes data, file_.initial_state(table, buffer, tensor.type.bytes()));
    value.initial_state = Array(tensor.type, std::move(data));
  }
  tensor.storage = add_storage({.current = id, .is_state = true});
  if (tensor.place) {
    latest_storage_[*tensor.place] = *tensor.storage;
    state_bytes_[*tensor.place] = tensor.type.bytes();
  }
  return *tensor.storage;
}

/// The same bytes as a tensor of another type. Unless both are contiguous, that can take permutations.
Result<ValueId> TensorTracker::reinterpret(ValueId base, const TensorType& type) {
  const TensorType from = graph_.type(base);
  if (from == type) return base;
  if (!can_share_bytes(from, type)) {
    return damaged("it reads memory that holds {}{} as {}{}", name_of(from.dtype), to_text(from.shape),
                   name_of(type.dtype), to_text(type.shape));
  }
  const std::optional<Axes> order = order_after_reshape(from.shape, from.dim_order, type.shape);
  // The exporter shares memory only for a view_copy, and does so even where dim orders make that wrong.
  if (is_exported_ || (order && same_bytes(type.shape, *order, type.dim_order))) {
    return append("aten::view_copy", base, type.shape, type);
  }

  const auto as_stored = [](const TensorType& logical) {
    return TensorType::contiguous(logical.dtype, permuted(logical.shape, logical.dim_order));
  };
  const auto as_list = [](const Axes& axes) { return IntList(axes.begin(), axes.end()); };
  if (!from.is_contiguous()) {
    ASSIGN_OR_RETURN(base, append("aten::permute_copy", base, as_list(from.dim_order), as_stored(from)));
  }
  ASSIGN_OR_RETURN(base, reinterpret(base, as_stored(type)));
  if (type.is_contiguous()) return base;
  return append("aten::permute_copy", base, as_list(inverse(type.dim_order)), type);
}

Result<ValueId> TensorTracker::append(std::string op, ValueId input, IntList parameter,
                                      const TensorType& type) {
  RETURN_IF_ERROR(file_.spend(sizeof(Node)));
  ASSIGN_OR_RETURN(const ValueId output, add_value(type));
  graph_.nodes.push_back({.op = std::move(op),
                          .overload = "out",
                          .arguments = {input, std::move(parameter)},
                          .outputs = {output}});
  return output;
}

}  // namespace neutrond

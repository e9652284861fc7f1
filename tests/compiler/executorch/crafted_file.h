#pragma once

#include <pte_generated.h>

#include <vector>

#include "common/base/bytes.h"

namespace neutrond {

/// Builds one-method .pte files that our own writer never would. Tensors are contiguous int8.
class CraftedFile {
 public:
  using Slots = std::vector<int32_t>;

  int32_t planned(const Slots& sizes, uint32_t offset) {
    return tensor(sizes, 0, pte::CreateAllocation(out_, 1, offset));
  }
  /// A constant of the old, inline kind. All are prefixes of one buffer, which counts up from 0.
  int32_t constant(const Slots& sizes) { return tensor(sizes, 1, {}); }
  int32_t list(const Slots& items) {
    return add(pte::Content::Tensors, pte::CreateTensorsDirect(out_, &items).Union());
  }
  int32_t input(int32_t slot) { return inputs_.emplace_back(slot); }

  /// Calls test::op.out, and returns `output`.
  int32_t call(Slots arguments, int32_t output) {
    arguments.insert(arguments.end(), {output, output});
    const auto call = pte::CreateKernelCallDirect(out_, 0, &arguments);
    instructions_.push_back(pte::CreateInstruction(out_, pte::Action::KernelCall, call.Union()));
    return output;
  }
  void call_delegate(const Slots& arguments) {
    const auto call = pte::CreateDelegateCallDirect(out_, 0, &arguments);
    instructions_.push_back(pte::CreateInstruction(out_, pte::Action::DelegateCall, call.Union()));
  }

  void repeat_last_slot(size_t times) { slots_.resize(slots_.size() + times, slots_.back()); }
  void repeat_last_call(size_t times) {
    instructions_.resize(instructions_.size() + times, instructions_.back());
  }

  Bytes finish(const Slots& outputs, const char* backend = "Other",
               const std::vector<uint8_t>& payload = {}) {
    std::vector<uint8_t> counting(kBufferBytes);
    for (size_t i = 0; i < counting.size(); ++i) counting[i] = static_cast<uint8_t>(i);
    const std::vector constants = {pte::CreateBlob(out_), pte::CreateBlobDirect(out_, &counting)};
    const std::vector payloads = {pte::CreateBlobDirect(out_, &payload)};
    const std::vector chains = {pte::CreateChainDirect(out_, nullptr, nullptr, &instructions_)};
    const std::vector kernels = {pte::CreateKernelDirect(out_, "test::op", "out")};
    const std::vector delegates = {pte::CreateBackendDirect(out_, backend, pte::CreatePayloadPlace(out_))};
    const std::vector<int64_t> arena_sizes = {0, kArenaBytes};
    const std::vector methods = {pte::CreateMethodDirect(out_, "forward", 0, &slots_, &inputs_, &outputs,
                                                         &chains, &kernels, &delegates, &arena_sizes)};
    pte::FinishFileBuffer(out_, pte::CreateFileDirect(out_, 0, &methods, &constants, &payloads));
    return Bytes(std::vector<uint8_t>(out_.GetBufferPointer(), out_.GetBufferPointer() + out_.GetSize()));
  }

  static constexpr int32_t kBufferBytes = 4096;
  static constexpr int64_t kArenaBytes = int64_t{1} << 31;

 private:
  int32_t tensor(const Slots& sizes, uint32_t buffer, flatbuffers::Offset<pte::Allocation> place) {
    std::vector<uint8_t> order(sizes.size());
    for (size_t i = 0; i < order.size(); ++i) order[i] = static_cast<uint8_t>(i);
    return add(pte::Content::Tensor,
               pte::CreateTensorDirect(out_, 1, 0, &sizes, &order, buffer, place).Union());
  }

  int32_t add(pte::Content kind, flatbuffers::Offset<void> content) {
    slots_.push_back(pte::CreateSlot(out_, kind, content));
    return static_cast<int32_t>(slots_.size() - 1);
  }

  flatbuffers::FlatBufferBuilder out_;
  std::vector<flatbuffers::Offset<pte::Slot>> slots_;
  std::vector<flatbuffers::Offset<pte::Instruction>> instructions_;
  Slots inputs_;
};

}  // namespace neutrond

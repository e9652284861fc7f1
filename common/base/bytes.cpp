#include "common/base/bytes.h"

namespace neutrond {
namespace {

template <typename Container>
Bytes adopt(Container bytes) {
  auto owner = std::make_shared<const Container>(std::move(bytes));
  const std::span view(reinterpret_cast<const uint8_t*>(owner->data()), owner->size());
  return {std::move(owner), view};
}

}  // namespace

Bytes::Bytes(std::vector<uint8_t> bytes) : Bytes(adopt(std::move(bytes))) {}
Bytes::Bytes(std::string bytes) : Bytes(adopt(std::move(bytes))) {}

}  // namespace neutrond

#include "server/cache/partition_list.h"

#include <set>

namespace neutrond::cache {
namespace {

constexpr std::string_view kPartitionListHead = "neutrond-partitions 1\n";

}  // namespace

Bytes partition_list(std::span<const Digest> keys) {
  std::string part(kPartitionListHead);
  for (const Digest& key : std::set(keys.begin(), keys.end())) part += key.raw();
  return Bytes(std::move(part));
}

std::vector<Digest> listed_partitions(const Parts& parts) {
  if (parts.empty() || !parts.back().view().starts_with(kPartitionListHead)) return {};
  std::vector<Digest> keys;
  for (std::string_view rest = parts.back().view().substr(kPartitionListHead.size());
       const auto key = Digest::from_raw(rest.substr(0, Digest::kSize)); rest.remove_prefix(Digest::kSize)) {
    keys.push_back(*key);
  }
  return keys;
}

}  // namespace neutrond::cache

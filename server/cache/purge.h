#pragma once

#include <set>
#include <string>
#include <vector>

#include "server/cache/cache.h"
#include "server/cache/entry.h"

namespace neutrond::cache {

/// A purge on its way through the tiers.
struct Purge {
  Selection selection;
  std::set<Digest> removed;
  std::vector<std::string> failures;

  bool selects(const Key& key) const {
    return (!selection.key || *selection.key == key.digest) &&
           (!selection.sdk_version || *selection.sdk_version == key.sdk_version);
  }
  /// An entry whose head is unreadable is of no use to anyone, so it goes too.
  bool selects_head(std::string_view head) const {
    const std::optional<Key> key = peek_key(head);
    return !key || selects(*key);
  }
};

}  // namespace neutrond::cache

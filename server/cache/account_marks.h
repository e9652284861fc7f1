#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "common/host/sha256.h"
#include "server/cache/directory.h"

namespace neutrond::cache {

/// Remembers across restarts which account each file of a disk tier is charged to, as empty files named
/// KEY.ACCOUNT. So one listing reads them all, and entries keep the form that earlier releases read.
///
/// An entry without a mark is charged to whoever uses it next, so failures are ignored. Thread-safe.
class AccountMarks {
 public:
  using Accounts = std::unordered_map<Digest, std::string, DigestHash>;

  AccountMarks(Directory& directory, std::string_view tier_folder);

  /// Where a key has several marks, removes all but one.
  Accounts read();
  /// Both do nothing for an empty account.
  void add(const Digest& key, const std::string& account);
  void remove(const Digest& key, const std::string& account);

 private:
  std::string path_of(const Digest& key, const std::string& account) const;

  Disk& disk_;
  const std::string folder_;
};

}  // namespace neutrond::cache

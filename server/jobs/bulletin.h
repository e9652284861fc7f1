#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "common/base/bytes.h"
#include "server/cache/sha256.h"

namespace neutrond::jobs {

struct Progress {
  std::string stage;
  int done = 0;
  int total = 0;
};

/// Carries what the cache does not from one run to all the requests that wait for it: its progress, and
/// the bundle that reproduces its failure. Thread-safe.
class Bulletin : public std::enable_shared_from_this<Bulletin> {
 public:
  /// Called under the bulletin's lock, so it must not call the bulletin.
  using Reader = std::function<void(const Progress&)>;

  /// `reader` hears every post until the result is dropped.
  std::shared_ptr<const void> subscribe(Reader reader);
  void post(const Progress& progress);

  void set_reproduction(Bytes bundle);
  Bytes reproduction() const;

 private:
  mutable std::mutex mutex_;
  std::list<Reader> readers_;
  Bytes reproduction_;
};

/// One bulletin for each key, for as long as anyone holds it. Thread-safe.
class Bulletins {
 public:
  std::shared_ptr<Bulletin> find_or_make(const cache::Digest& key);

 private:
  std::mutex mutex_;
  std::unordered_map<cache::Digest, std::weak_ptr<Bulletin>, cache::DigestHash> by_key_;
  size_t sweep_at_ = 0;
};

}  // namespace neutrond::jobs

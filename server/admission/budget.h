#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "common/base/error.h"
#include "server/admission/usage.h"

namespace neutrond {

/// What so many bytes count for in a budget. Something that is larger than the budget could otherwise never
/// be let in, and once in, it would keep out even the smallest.
inline int64_t counted_bytes(int64_t bytes, int64_t limit) { return std::min(bytes, limit - limit / 4); }

/// Memory that accounts share. While there is room, anyone may have it. When there is none, an account that
/// is within an equal share, or that holds nothing else, takes it back from those that are beyond theirs.
/// If what they hold cannot be taken back, an account still gets its share, and the budget is overdrawn
/// until they let go. Thread-safe.
class Budget {
  struct Holding;
  class State;

 public:
  /// Asks a claim's holder to let go. It is called on the thread of the claim that needs the room.
  using Revoke = std::function<void()>;

  /// Bytes that an account holds until this is destroyed, which may be after the budget is.
  class Claim {
   public:
    Claim(std::shared_ptr<State> state, std::string account, Revoke revoke);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    /// Refuses as `busy`. It may revoke others' claims, so hold no lock that their holders need.
    Result<> grow(int64_t bytes);
    /// For a new holder.
    void on_revoke(Revoke revoke);

   private:
    friend class Budget;
    const std::shared_ptr<State> state_;
    const std::string account_;
    Revoke revoke_;
    int64_t bytes_ = 0;
    uint64_t age_ = 0;  // Its place among the claims that hold anything.
    bool revoked_ = false;
  };

  /// `purpose` completes "the memory for".
  Budget(std::string purpose, int64_t limit);

  /// A claim that holds nothing yet, and so is in nobody's way. Without `revoke` it is never taken back, and
  /// neither is an account's oldest, so that each makes progress.
  std::shared_ptr<Claim> open(std::string account, Revoke revoke = {});
  /// A claim that is never taken back, and that goes before the account's own that can be. So only others
  /// of its kind in the same account can have it refused.
  Result<std::shared_ptr<Claim>> seize(std::string account, int64_t bytes);
  /// For memory that is in use already. It is never refused or taken back.
  std::shared_ptr<Claim> insist(std::string account, int64_t bytes);
  /// Whether a new claim could grow to `bytes` now.
  Result<> check_room(const std::string& account, int64_t bytes) const;

  int64_t held_bytes() const;
  void describe(UsageByAccount& usage) const;

 private:
  const std::shared_ptr<State> state_;
};

}  // namespace neutrond

#include "server/admission/budget.h"

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "common/base/quantities.h"

namespace neutrond {

struct Budget::Holding {
  std::map<uint64_t, Claim*> claims;  // By age, and never empty.
  int64_t counted = 0;
  int64_t bytes = 0;
};

/// Its methods need `mutex`.
class Budget::State {
 public:
  State(std::string purpose, int64_t limit) : purpose_(std::move(purpose)), limit_(limit) {}

  /// The claims to revoke so that one of `account` may grow from `from` to `to` bytes.
  Result<std::vector<Claim*>> make_room(const std::string& account, int64_t from, int64_t to,
                                        bool seizing = false) const {
    static const Holding kNothing;
    const int64_t more = counted(to) - counted(from);
    int64_t lacking = counted_ + more - limit_;
    std::vector<Claim*> revoked;
    if (more == 0 || lacking <= 0) return revoked;

    const auto found = holdings.find(account);
    const Holding& own = found == holdings.end() ? kNothing : found->second;
    const int64_t share = limit_ / (std::ssize(holdings) + (found == holdings.end() ? 1 : 0));
    int64_t held = own.counted;
    if (seizing) {
      const int64_t freed = take_back(own, std::min(lacking, held + more - share), 0, revoked);
      held -= freed;
      lacking -= freed;
    }
    const bool within_share = held + more <= share;
    const bool holds_nothing_else = held == counted(from);
    if (within_share || holds_nothing_else) {
      for (const Holding* other : largest_first()) {
        if (other != &own)
          lacking -= take_back(*other, std::min(lacking, other->counted - share), 1, revoked);
      }
    }
    if (lacking <= 0 || within_share || (seizing && holds_nothing_else)) return revoked;
    return fail(ErrorCode::busy,
                "the daemon is busy: the {} for {} are taken, and this request needs {} beside the {} that "
                "yours hold",
                size_text(limit_), purpose_, size_text(to), size_text(own.bytes - from));
  }

  /// Takes `mutex` itself, since those who must let go are told without it.
  Result<> grow(Claim& claim, int64_t bytes, bool seizing) {
    std::unique_lock lock(mutex);
    if (claim.revoked_) return {};  // Its holder is being told.
    ASSIGN_OR_RETURN(const std::vector<Claim*> others,
                     make_room(claim.account_, claim.bytes_, claim.bytes_ + bytes, seizing));
    std::vector<Revoke> revocations;
    for (Claim* other : others) {
      resize(*other, 0);
      other->revoked_ = true;
      revocations.push_back(std::exchange(other->revoke_, nullptr));
    }
    resize(claim, claim.bytes_ + bytes);
    lock.unlock();
    for (const Revoke& revoke : revocations) revoke();
    return {};
  }

  void resize(Claim& claim, int64_t bytes) {
    if (bytes == claim.bytes_) return;
    Holding& holding = holdings[claim.account_];
    if (claim.bytes_ == 0) holding.claims[claim.age_ = ++clock_] = &claim;
    const int64_t more = counted(bytes) - counted(claim.bytes_);
    holding.counted += more;
    counted_ += more;
    holding.bytes += bytes - std::exchange(claim.bytes_, bytes);
    if (bytes == 0) holding.claims.erase(claim.age_);
    if (holding.claims.empty()) holdings.erase(claim.account_);
  }

  std::mutex mutex;
  std::map<std::string, Holding> holdings;

 private:
  int64_t counted(int64_t bytes) const { return counted_bytes(bytes, limit_); }

  std::vector<const Holding*> largest_first() const {
    std::vector<const Holding*> order;
    order.reserve(holdings.size());
    for (const auto& [account, holding] : holdings) order.push_back(&holding);
    std::ranges::sort(order, std::greater(), &Holding::counted);
    return order;
  }

  /// The newest go first, since they have waited least, and the `spared` oldest never. Returns what they
  /// free.
  int64_t take_back(const Holding& holding, int64_t wanted, size_t spared,
                    std::vector<Claim*>& revoked) const {
    std::vector<Claim*> revocable;
    for (const auto& [age, claim] : holding.claims) {
      if (claim->revoke_) revocable.push_back(claim);
    }
    int64_t freed = 0;
    for (; freed < wanted && revocable.size() > spared; revocable.pop_back()) {
      revoked.push_back(revocable.back());
      freed += counted(revocable.back()->bytes_);
    }
    return freed;
  }

  const std::string purpose_;
  const int64_t limit_;
  int64_t counted_ = 0;
  uint64_t clock_ = 0;
};

Budget::Claim::Claim(std::shared_ptr<State> state, std::string account, Revoke revoke)
    : state_(std::move(state)), account_(std::move(account)), revoke_(std::move(revoke)) {}

Budget::Claim::~Claim() {
  const std::lock_guard lock(state_->mutex);
  state_->resize(*this, 0);
}

Result<> Budget::Claim::grow(int64_t bytes) { return state_->grow(*this, bytes, false); }

void Budget::Claim::on_revoke(Revoke revoke) {
  const std::lock_guard lock(state_->mutex);
  std::swap(revoke_, revoke);
}

Budget::Budget(std::string purpose, int64_t limit)
    : state_(std::make_shared<State>(std::move(purpose), limit)) {}

std::shared_ptr<Budget::Claim> Budget::open(std::string account, Revoke revoke) {
  return std::make_shared<Claim>(state_, std::move(account), std::move(revoke));
}

std::shared_ptr<Budget::Claim> Budget::insist(std::string account, int64_t bytes) {
  auto claim = open(std::move(account));
  const std::lock_guard lock(state_->mutex);
  state_->resize(*claim, bytes);
  return claim;
}

Result<std::shared_ptr<Budget::Claim>> Budget::seize(std::string account, int64_t bytes) {
  auto claim = open(std::move(account));
  RETURN_IF_ERROR(state_->grow(*claim, bytes, true));
  return claim;
}

Result<> Budget::check_room(const std::string& account, int64_t bytes) const {
  const std::lock_guard lock(state_->mutex);
  RETURN_IF_ERROR(state_->make_room(account, 0, bytes));
  return {};
}

int64_t Budget::held_bytes() const {
  const std::lock_guard lock(state_->mutex);
  int64_t bytes = 0;
  for (const auto& [account, holding] : state_->holdings) bytes += holding.bytes;
  return bytes;
}

void Budget::describe(UsageByAccount& usage) const {
  const std::lock_guard lock(state_->mutex);
  for (const auto& [account, holding] : state_->holdings) usage[account].reserved_bytes += holding.bytes;
}

}  // namespace neutrond

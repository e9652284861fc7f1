#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <random>

namespace neutrond::client {

/// Decides whether one call is tried again, and when. The Python package and the VS Code extension follow the
/// same rules, which docs/connecting.md states.
class Backoff {
 public:
  using Duration = std::chrono::nanoseconds;

  /// Only for an attempt that no daemon answered. A daemon's work is no part of the time to retry, or one
  /// long conversion would leave no second chance.
  void waited_in_vain(Duration time) { waited_ += time; }
  /// A daemon that is shutting down ends within its own time limit, and its successor may start only then.
  void met_draining_daemon() { waited_ = {}; }
  void lost_connection() { ++lost_connections_; }

  /// The pause before the next attempt, unless `limit` is used up.
  std::optional<Duration> next_pause(Duration limit, Duration at_least) {
    if (waited_ >= limit || lost_connections_ >= kMaxLostConnections) return std::nullopt;
    // With jitter, so that clients that were refused together do not return together.
    const Duration jitter = step_ / 4 + Duration(std::random_device()() % step_.count());
    const Duration pause = std::min(at_least + jitter, limit - waited_);
    step_ = std::min<Duration>(step_ * 2, std::chrono::seconds(2));
    waited_ += pause;
    return pause;
  }

 private:
  /// A model that kills daemons must not be offered to the whole fleet.
  static constexpr int kMaxLostConnections = 8;

  Duration waited_{};
  Duration step_ = std::chrono::milliseconds(40);
  int lost_connections_ = 0;
};

}  // namespace neutrond::client

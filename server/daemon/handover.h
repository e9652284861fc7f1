#pragma once

#include <chrono>
#include <thread>

#include "common/host/address.h"

// A draining daemon keeps its addresses, since it still serves hits, until a successor asks for them. The
// request goes over an abstract socket, which like a port belongs to the network namespace.
namespace neutrond::startup {

/// A draining daemon's offer of one address.
class HandoverOffer {
 public:
  explicit HandoverOffer(const Address& address);

  /// True once, when a process of this user or of root has asked. Does not wait.
  bool was_taken();

 private:
  Descriptor socket_;
};

/// Returns whether the address is on offer.
bool ask_for_handover(const Address& address);

/// Repeats `listen` while it fails as `busy` and the process at the address may be about to leave.
template <typename Listen>
auto listen_as_successor(const Address& address, Listen listen) {
  using namespace std::chrono_literals;
  auto deadline = std::chrono::steady_clock::now() + 2s;  // For a signal that is still on its way.
  for (bool asked = false;; std::this_thread::sleep_for(10ms)) {
    auto result = listen();
    const auto now = std::chrono::steady_clock::now();
    if (result || result.error().code != ErrorCode::busy || now > deadline) return result;
    if (asked) continue;
    asked = ask_for_handover(address);
    if (asked) deadline = now + 30s;
  }
}

}  // namespace neutrond::startup

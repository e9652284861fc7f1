#include "server/daemon/lifetime.h"

#include <malloc.h>
#include <semaphore.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "server/daemon/handover.h"

namespace neutrond::startup {
namespace {

using namespace std::chrono_literals;

constexpr auto kFilePoll = 500ms;

sem_t stop_signals;
std::atomic<bool> reload_requested;

bool signalled_within(std::chrono::nanoseconds time) {
  const auto until = std::chrono::steady_clock::now().time_since_epoch() + time;
  const timespec deadline{until / 1s, (until % 1s).count()};
  return sem_clockwait(&stop_signals, CLOCK_MONOTONIC, &deadline) == 0;
}

}  // namespace

void catch_reload_signal() {
  std::signal(SIGHUP, [](int) { reload_requested = true; });
}

void catch_stop_signals() {
  sem_init(&stop_signals, 0, 0);
  for (const int number : {SIGTERM, SIGINT}) std::signal(number, [](int) { sem_post(&stop_signals); });
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, [](int) {});
}

void Lifetime::run(telemetry::HttpServer* http) {
  const auto idle = [&] {
    return settings_.idle_exit > 0ms && server_.open_calls().idle_time() >= settings_.idle_exit;
  };
  bool signalled = false;
  for (uint64_t tick = 1; !signalled && !idle(); ++tick) {
    signalled = wait(250ms);
    // glibc would keep, in each thread's arena, all that the arena's busiest moment needed.
    if (tick % 8 == 0) malloc_trim(0);
  }
  drain(signalled ? "signal" : "idle", http);
}

bool Lifetime::wait(std::chrono::milliseconds time) {
  if (reload_requested.exchange(false)) {
    telemetry::log(telemetry::Severity::info, "reloading", {{"cause", "signal"}});
    secrets_.reloader().reload_all();
  }
  if (SteadyClock::now() - polled_ >= kFilePoll) {
    secrets_.reloader().poll();
    polled_ = SteadyClock::now();
  }
  update_readiness();
  return signalled_within(time);
}

void Lifetime::update_readiness() {
  const bool draining = dispatcher_.draining();
  const std::string cause = draining ? "draining" : secrets_.has_expired() ? "a certificate has expired" : "";
  if (cause == why_not_ready()) return;
  server_.set_ready(cause.empty());
  why_not_ready_.set(cause);
  if (cause.empty() || draining) return;
  telemetry::log(telemetry::Severity::error, "certificate_expired",
                 {{"message", "no client can connect until --tls-cert or --tls-client-ca is renewed"}});
}

void Lifetime::drain(std::string_view cause, telemetry::HttpServer* http) {
  const OpenCalls& calls = server_.open_calls();
  dispatcher_.drain();
  update_readiness();
  std::vector<std::weak_ptr<OpenCall>> earlier;
  std::ranges::copy(calls.list(), std::back_inserter(earlier));
  HandoverOffer grpc_offer(*settings_.listen);
  std::optional<HandoverOffer> http_offer(settings_.http);
  cache_.hand_over_directory();
  telemetry::log(telemetry::Severity::info, "draining",
                 {{"cause", cause}, {"open_calls", std::ssize(earlier)}});

  const auto deadline = SteadyClock::now() + settings_.drain_timeout;
  do {
    if (grpc_offer.was_taken()) {
      // From here on it would not hear of the successor's purges.
      server_.refuse_jobs();
      server_.stop_listening();
      telemetry::log(telemetry::Severity::info, "handed_over", {{"address", settings_.listen->text()}});
    }
    if (http_offer && http_offer->was_taken()) http->free_port();
    // Hits are served while it must stay anyway. They cannot be waited for, or they would keep it for ever.
    std::erase_if(earlier, [](const auto& call) { return call.expired(); });
    if (!earlier.empty() || cache_.statistics().in_flight > 0) continue;
    server_.refuse_jobs();
    // A job goes on after its call, to write its entry. Whoever sees the socket close may start a successor.
    if (calls.size() == 0 && std::ranges::none_of(dispatcher_.load(), &PoolLoad::running)) return;
  } while (SteadyClock::now() < deadline && !wait(20ms));  // A second signal ends the wait.
}

}  // namespace neutrond::startup

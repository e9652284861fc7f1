#include "server/cache/clock.h"

#include <condition_variable>
#include <mutex>

namespace neutrond::cache {

Time Clock::now() { return std::chrono::system_clock::now(); }

void Clock::sleep(std::chrono::milliseconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
}

}  // namespace neutrond::cache

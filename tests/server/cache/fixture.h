#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>
#include <thread>

#include "server/cache/cache.h"
#include "server/cache/disk.h"

namespace neutrond::cache {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// Moves on a second each time it is read, and never really sleeps.
class SteppingClock : public Clock {
 public:
  Time now() override { return start_ + std::chrono::seconds(++seconds_); }
  void sleep(std::chrono::milliseconds /*duration*/, const std::stop_token& /*stop*/) override {}
  void skip(std::chrono::seconds time) { seconds_ += time.count(); }

 private:
  const Time start_ = Clock::now();
  std::atomic<int64_t> seconds_ = 0;
};

inline Key key(std::string_view name, std::string_view sdk_version = "", Level level = Level::request) {
  return KeyBuilder(level, "tenant").text("name", name).sdk_version(sdk_version).build();
}

/// Differs from key to key, so that a mix-up shows.
inline Parts contents(const Key& key, size_t size = 100) {
  return {Bytes(key.digest.hex()), Bytes(std::string(size, static_cast<char>(key.digest.bytes[0])))};
}

inline std::string_view name_of(Source source) {
  constexpr std::array kNames{"memory", "disk", "redis", "shared", "computed", "bypassed"};
  return kNames.at(std::to_underlying(source));
}

inline Compute work_for(const Key& key, size_t size = 100) {
  return [key, size](const std::stop_token&) -> Result<Parts> { return contents(key, size); };
}

/// Asks for an entry, checks its bytes, and names where they came from.
inline std::string fetch(Cache& cache, const Key& key, size_t size = 100) {
  const Result<Outcome> outcome = cache.get_or_compute({key}, work_for(key, size));
  if (!outcome) return outcome.error().message;
  return outcome->parts == contents(key, size) ? std::string(name_of(outcome->source)) : "wrong bytes";
}

inline std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

inline void write_file(const fs::path& path, std::string_view text) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << text;
}

/// The limit only keeps a broken test from hanging.
inline bool eventually(const std::function<bool()>& condition) {
  for (int i = 0; i < 30'000; ++i) {
    if (condition()) return true;
    std::this_thread::sleep_for(2ms);
  }
  return false;
}

class CacheFixture : public testing::Test {
 protected:
  CacheFixture() {
    std::string name = "/tmp/neutrond-cache-XXXXXX";  // Short enough for a socket's path.
    folder = ::mkdtemp(name.data());
    config.directory = folder / "cache";
    config.observer = [this](const Event& event) {
      const std::lock_guard lock(log_mutex_);
      if (!event.message.empty()) log_ += event.message + "\n";
    };
  }
  ~CacheFixture() override { fs::remove_all(folder); }

  std::unique_ptr<Cache> open() const {
    auto cache = Cache::open(config);
    if (!cache) throw std::runtime_error(cache.error().message);
    return *std::move(cache);
  }
  std::string refusal() const {
    const auto cache = Cache::open(config);
    return cache ? "" : cache.error().message;
  }
  std::string log() {
    const std::lock_guard lock(log_mutex_);
    return log_;
  }
  fs::path in_cache(std::string_view name) const { return fs::path(config.directory) / name; }
  fs::path file_of(const Key& key) const { return in_cache("entries") / key.digest.hex(); }

  fs::path folder;
  Config config;

 private:
  std::mutex log_mutex_;
  std::string log_;
};

}  // namespace neutrond::cache

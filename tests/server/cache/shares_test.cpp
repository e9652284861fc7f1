#include "tests/server/cache/fixture.h"

namespace neutrond::cache {
namespace {

/// Room for ten units in one tier. An entry's name starts with the letter of its account.
class Shares : public CacheFixture {
 protected:
  static constexpr size_t kUnit = 8192;

  Shares() {
    config.clock = clock;
    config.memory_bytes = 0;
    config.disk_bytes = 10 * kUnit;
  }

  static Key entry(std::string_view name, std::string_view account = "") {
    Key named = key(name);
    named.account = account.empty() ? name.substr(0, 1) : account;
    return named;
  }
  static std::string ask(Cache& cache, const Key& key, size_t units = 1) {
    return fetch(cache, key, units * kUnit - 1000);
  }
  static void flood(Cache& cache, char account) {
    for (int i = 0; i < 20; ++i) ask(cache, entry(account + std::to_string(100 + i)));
  }
  static uint64_t units_of(const Cache& cache, const std::string& account) {
    return cache.statistics().disk.bytes_by_account[account] / kUnit;
  }
  ptrdiff_t marks() const { return std::distance(fs::directory_iterator(in_cache("accounts/entries")), {}); }

  const std::shared_ptr<SteppingClock> clock = std::make_shared<SteppingClock>();
};

TEST_F(Shares, MemoryEvictsFromTheAccountThatHoldsMost) {
  config.memory_bytes = std::exchange(config.disk_bytes, 0);
  const auto cache = open();
  ask(*cache, entry("b1"));
  flood(*cache, 'a');
  EXPECT_EQ(ask(*cache, entry("b1")), "memory");
  EXPECT_EQ(ask(*cache, entry("a119")), "memory");
  EXPECT_EQ(ask(*cache, entry("a100")), "computed");
}

TEST_F(Shares, WhatIsLentComesBackUpToAnEqualShare) {
  const auto cache = open();
  flood(*cache, 'a');
  EXPECT_EQ(units_of(*cache, "a"), 10);
  flood(*cache, 'b');
  EXPECT_EQ(units_of(*cache, "a"), 5);
  EXPECT_EQ(units_of(*cache, "b"), 5);
}

TEST_F(Shares, AccountsSurviveARestartWhateverTheirNames) {
  const std::string name = "cert:../é b.%41";
  ask(*open(), entry("b1", name));
  const auto cache = open();
  EXPECT_EQ(units_of(*cache, name), 1);
  flood(*cache, 'a');
  EXPECT_EQ(ask(*cache, entry("b1", name)), "disk");
}

TEST_F(Shares, AnEntryThatWouldTakeAnothersShareEvictsNothing) {
  const auto cache = open();
  flood(*cache, 'a');
  ask(*cache, entry("b1"));
  const uint64_t evictions = cache->statistics().disk.evictions;
  ask(*cache, entry("b2"), 6);
  EXPECT_EQ(cache->statistics().disk.evictions, evictions);
  ask(*cache, entry("b3"), 5);
  EXPECT_EQ(ask(*cache, entry("b3"), 5), "disk");
}

TEST_F(Shares, EntriesWithoutAnAccountOutlastAFloodAndGoToWhoUsesThem) {
  ask(*open(), entry("b1"));
  fs::remove_all(in_cache("accounts"));
  {
    const auto cache = open();
    flood(*cache, 'a');
    EXPECT_EQ(ask(*cache, entry("b1")), "disk");
  }
  EXPECT_EQ(units_of(*open(), "b"), 1);
}

TEST_F(Shares, ACommonEntryPassesToTheSmallerAccount) {
  config.memory_bytes = 1 << 20;
  {
    const auto cache = open();
    flood(*cache, 'a');
    for (const auto* account : {"b", "a"}) EXPECT_EQ(ask(*cache, entry("a119", account)), "memory");
  }
  EXPECT_EQ(marks(), 10);
  EXPECT_EQ(units_of(*open(), "b"), 1);
}

TEST_F(Shares, AnAccountThatHasLeftKeepsNone) {
  const auto cache = open();
  ask(*cache, entry("b1"));
  clock->skip(std::chrono::days(15));
  flood(*cache, 'a');
  EXPECT_EQ(units_of(*cache, "a"), 10);
}

TEST_F(Shares, MarksGoWithTheirEntries) {
  flood(*open(), 'a');
  EXPECT_EQ(marks(), 10);
  fs::remove(file_of(entry("a119")));
  const auto cache = open();
  EXPECT_EQ(marks(), 9);
  cache->purge({});
  EXPECT_EQ(marks(), 0);
}

}  // namespace
}  // namespace neutrond::cache

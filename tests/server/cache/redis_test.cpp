#include <future>

#include "tests/server/cache/fixture.h"
#include "tests/server/cache/golden.h"
#include "tests/server/cache/redis_server.h"

namespace neutrond::cache {
namespace {

/// Each cache that `open` gives is a new replica with nothing of its own.
class Fleet : public CacheFixture {
 protected:
  Fleet() {
    config.directory.clear();
    config.redis = {.url = redis.url(), .timeout = 60s, .retry_after = 10ms, .lease = 10min};
  }

  static std::string entry_name(const Key& key) { return "neutrond:1:entries:" + key.digest.hex(); }
  static std::string lease_name(const Key& key) { return "neutrond:1:leases:" + key.digest.hex(); }

  /// Each open cache has one.
  void expect_keys_besides_replicas(int count) const {
    const auto replicas = redis.run({"KEYS", "neutrond:1:replicas:*"}).items.size();
    EXPECT_EQ(redis.run({"DBSIZE"}).number - replicas, count);
  }

  /// Starts a call, and returns once it waits for another replica's lease.
  static std::future<std::string> wait_behind_lease(Cache& cache, const Key& key) {
    auto answer = std::async(std::launch::async, [&cache, key] { return fetch(cache, key); });
    EXPECT_TRUE(eventually([&] { return cache.statistics().lease_waits == 1; }));
    return answer;
  }

  const Key a = key("a");
  RedisServer redis{folder};
};

TEST_F(Fleet, ReplicasShareEntriesAndKeepLocalCopies) {
  constexpr size_t kLarge = 3 << 20;
  EXPECT_EQ(fetch(*open(), a, kLarge), "computed");
  config.directory = folder / "cache";
  auto second = open();
  EXPECT_EQ(fetch(*second, a, kLarge), "redis");
  EXPECT_EQ(fetch(*second, a, kLarge), "memory");
  EXPECT_EQ(second->statistics().request.redis_hits, 1);
  second.reset();
  EXPECT_EQ(fetch(*open(), a, kLarge), "disk");
  EXPECT_EQ(redis.run({"DBSIZE"}).number, 1);
}

TEST_F(Fleet, EntriesExpireUnlessTheyAreUsed) {
  config.redis.expiry = 1000s;
  fetch(*open(), a);
  EXPECT_NEAR(redis.run({"TTL", entry_name(a)}).number, 950, 50);
  redis.run({"EXPIRE", entry_name(a), "500"});
  fetch(*open(), a);
  EXPECT_NEAR(redis.run({"TTL", entry_name(a)}).number, 950, 50);
}

TEST_F(Fleet, AnEntryOverTheLimitStaysLocal) {
  config.redis.max_entry_bytes = 1000;
  EXPECT_EQ(fetch(*open(), a, 1000), "computed");
  EXPECT_EQ(redis.run({"DBSIZE"}).number, 0);
}

TEST_F(Fleet, ADamagedEntryIsAMissAndHeals) {
  fetch(*open(), a);
  redis.run({"SETRANGE", entry_name(a), "120", "junk"});
  const auto cache = open();
  EXPECT_EQ(fetch(*cache, a), "computed");
  EXPECT_EQ(cache->statistics().redis.damaged, 1);
  EXPECT_EQ(fetch(*open(), a), "redis");
}

TEST_F(Fleet, WorksAsAUserWithOnlyTheDocumentedRightsInAnotherDatabase) {
  redis.run({"ACL", "SETUSER", "ci", "on", ">p@ss", "~neutrond:*", "+ping", "+select", "+get", "+getex",
             "+getrange", "+set", "+del", "+unlink", "+scan", "+eval"});
  config.redis.url = redis.url("ci:p%40ss@") + "?db=3";
  fetch(*open(), key("a", "3.1"));
  EXPECT_EQ(fetch(*open(), key("a", "3.1")), "redis");
  EXPECT_EQ(redis.run({"DBSIZE"}).number, 0);
  EXPECT_EQ(open()->purge({.sdk_version = "3.1"}).entries, 1);
  EXPECT_EQ(log(), "");
}

TEST_F(Fleet, AWrongOrMissingPasswordIsLoggedAndCostsOnlySharing) {
  for (const auto* credentials : {":hunter2@", ""}) {
    config.redis.url = redis.url(credentials);
    const auto cache = open();
    EXPECT_FALSE(cache->statistics().redis.healthy);
    EXPECT_EQ(fetch(*cache, a), "computed");
  }
  EXPECT_TRUE(log().contains("it refused the password") && log().contains("NOAUTH")) << log();
  EXPECT_FALSE(log().contains("hunter2")) << log();
}

TEST_F(Fleet, AReplicaWaitsForTheLeaseHoldersResult) {
  const auto holder = open();
  const auto waiter = open();
  std::future<std::string> answer;
  EXPECT_TRUE(holder->get_or_compute({a}, [&](const std::stop_token&) -> Result<Parts> {
    answer = wait_behind_lease(*waiter, a);
    return contents(a);
  }));
  EXPECT_EQ(answer.get(), "redis");
  EXPECT_EQ(waiter->statistics().request.misses, 0);
}

TEST_F(Fleet, AHolderThatFailsHandsOverAtOnce) {
  const auto holder = open();
  const auto waiter = open();
  std::future<std::string> answer;
  EXPECT_FALSE(holder->get_or_compute({a}, [&](const std::stop_token&) -> Result<Parts> {
    answer = wait_behind_lease(*waiter, a);
    return fail(ErrorCode::toolchain_failed, "crash");
  }));
  EXPECT_EQ(answer.get(), "computed");
}

TEST_F(Fleet, ADeadHoldersLeaseLapses) {
  redis.run({"SET", lease_name(a), "dead"});
  const auto waiter = open();
  std::future<std::string> answer = wait_behind_lease(*waiter, a);
  redis.run({"PEXPIRE", lease_name(a), "1"});
  EXPECT_EQ(answer.get(), "computed");
}

TEST_F(Fleet, AHolderRenewsItsLeaseButNeverTouchesAnothers) {
  config.redis.lease = 200ms;
  EXPECT_TRUE(open()->get_or_compute({a}, [&](const std::stop_token&) -> Result<Parts> {
    redis.run({"PERSIST", lease_name(a)});
    EXPECT_TRUE(eventually([&] { return redis.run({"PTTL", lease_name(a)}).number > 0; }));
    redis.run({"SET", lease_name(a), "another"});
    std::this_thread::sleep_for(config.redis.lease);
    return contents(a);
  }));
  EXPECT_EQ(redis.run({"GET", lease_name(a)}).text.value_or(Bytes()).view(), "another");
}

TEST_F(Fleet, AWaitForALeaseCanBeCancelled) {
  redis.run({"SET", lease_name(a), "busy"});
  std::stop_source stop;
  config.observer = [&](const Event& event) {
    if (event.kind == Event::Kind::lease_wait) stop.request_stop();
  };
  const auto outcome = open()->get_or_compute({a, stop.get_token()}, work_for(a));
  EXPECT_TRUE(!outcome && outcome.error().code == ErrorCode::cancelled);
}

TEST_F(Fleet, GoesOnWhenRedisDiesAndReturnsToItLater) {
  redis.run({"SET", lease_name(a), "busy"});
  const auto cache = open();
  std::future<std::string> answer = wait_behind_lease(*cache, a);
  redis.kill();
  EXPECT_EQ(answer.get(), "computed");
  EXPECT_FALSE(cache->statistics().redis.healthy);
  EXPECT_EQ(cache->purge({}).failures.size(), 2);  // Redis, and the other replicas.

  redis.start();
  EXPECT_TRUE(eventually([&] { return cache->statistics().redis.healthy; }));
  fetch(*cache, key("b"));
  EXPECT_EQ(fetch(*open(), key("b")), "redis");
}

TEST_F(Fleet, ARestartOfRedisBetweenRequestsIsNoOutage) {
  config.redis.poll = 1h;
  const auto cache = open();
  redis.kill();
  redis.start();
  fetch(*cache, a);
  EXPECT_EQ(cache->statistics().redis.writes, 1);
  EXPECT_EQ(log(), "");
}

TEST_F(Fleet, AHungRedisIsWaitedForOnlyOnce) {
  config.redis.timeout = 300ms;
  config.redis.retry_after = config.redis.poll = 1h;
  const auto cache = open();
  redis.run({"CONFIG", "RESETSTAT"});
  redis.pause();
  for (const auto* name : {"a", "b", "c"}) EXPECT_EQ(fetch(*cache, key(name)), "computed");
  EXPECT_TRUE(log().contains("did not answer within 300 ms")) << log();

  redis.resume();
  const std::string calls(redis.run({"INFO", "commandstats"}).text->view());
  EXPECT_FALSE(calls.contains("cmdstat_set:")) << calls;
  EXPECT_EQ(cache->statistics().redis.errors, 1);
}

TEST_F(Fleet, ARedisThatStopsInMidWriteCostsOnlySharing) {
  config.redis.timeout = 300ms;
  const auto outcome = open()->get_or_compute({a}, [&](const std::stop_token&) -> Result<Parts> {
    redis.pause();
    return contents(a, 4 << 20);
  });
  EXPECT_TRUE(outcome);
  EXPECT_TRUE(log().contains("did not answer")) << log();
}

TEST_F(Fleet, AFullRedisStillServesWhatItHolds) {
  fetch(*open(), a);
  redis.run({"CONFIG", "SET", "maxmemory", "1"});
  const auto cache = open();
  EXPECT_EQ(fetch(*cache, key("b")), "computed");
  EXPECT_EQ(fetch(*cache, a), "redis");
  EXPECT_TRUE(log().contains("OOM")) << log();
}

TEST_F(Fleet, PurgeTakesOnlyWhatIsSelectedAndOnlyOurs) {
  constexpr int kSeveralPages = 600;
  const auto cache = open();
  for (int i = 0; i < kSeveralPages; ++i) fetch(*cache, key(std::to_string(i), i % 2 == 0 ? "3.1" : "3.2"));
  redis.run({"SET", "theirs", "1"});
  EXPECT_EQ(open()->purge({.key = key("0", "3.1").digest}).entries, 1);
  EXPECT_EQ(open()->purge({.sdk_version = "3.1"}).entries, kSeveralPages / 2 - 1);
  EXPECT_EQ(fetch(*open(), key("1", "3.2")), "redis");
  EXPECT_EQ(open()->purge({}).entries, kSeveralPages / 2);
  expect_keys_besides_replicas(2);  // Theirs, and the log of purges.
  EXPECT_EQ(cache->statistics().memory.entries, 0);
}

TEST_F(Fleet, AMissIsExplainedByWhatAnyReplicaSawLast) {
  const auto one = open();
  Fingerprint now = golden_fingerprint();
  one->explain_miss("acme", "kws", now);
  now.options = "other";
  EXPECT_EQ(open()->explain_miss("acme", "kws", now).text(), "the options changed");
  now.sdk = "other";
  EXPECT_EQ(one->explain_miss("acme", "kws", now).text(), "the SDK changed");
}

TEST_F(Fleet, GoldenKeysOfLayout1Open) {
  ASSERT_TRUE(redis.load(kGoldenRedis));
  const auto cache = open();
  const std::optional<Outcome> found = cache->lookup(golden_entry().key);
  ASSERT_TRUE(found) << log();
  EXPECT_EQ(found->parts, golden_entry().parts);
  Fingerprint now = golden_fingerprint();
  now.compiler = "another";
  EXPECT_EQ(cache->explain_miss("acme", "kws", now).text(), "the compiler changed");
}

TEST_F(Fleet, GoldenKeysOfLayout2Open) {
  config.directory = folder / "cache";
  const Key purged = key("a", "3.2.0");
  fetch(*open(), purged);
  ASSERT_TRUE(redis.load(kGoldenSignedRedis));
  const Replaceable<SigningKeys> keys(SigningKeys{"a newer key", std::string(kGoldenSigningKey)});
  config.redis.signing_keys = &keys;
  const auto cache = open();
  EXPECT_EQ(cache->lookup(golden_entry().key).value().parts, golden_entry().parts);
  EXPECT_TRUE(cache->explain_miss("acme", "kws", golden_fingerprint()).seen_before);
  EXPECT_FALSE(cache->lookup(purged));
  EXPECT_EQ(log(), "");
}

TEST_F(Fleet, PurgesThatCrossAreAllAppliedEverywhere) {
  config.redis.poll = 5ms;
  const std::array replicas{open(), open(), open()};
  for (const auto& replica : replicas) {
    for (const char* name : {"0", "1", "2", "kept"}) fetch(*replica, key(name));
  }
  {
    std::vector<std::jthread> operators(replicas.size());
    for (size_t i = 0; i < replicas.size(); ++i) {
      operators[i] = std::jthread(
          [&, i] { EXPECT_EQ(replicas[i]->purge({.key = key(std::to_string(i)).digest}).replicas, 2); });
    }
  }
  for (const auto& replica : replicas) EXPECT_EQ(replica->statistics().memory.entries, 1);
}

}  // namespace
}  // namespace neutrond::cache

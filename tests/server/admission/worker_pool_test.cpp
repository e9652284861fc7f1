#include "server/admission/worker_pool.h"

#include <gtest/gtest.h>

#include <future>
#include <set>

#include "server/admission/run_slots.h"

namespace neutrond {
namespace {

using namespace std::chrono_literals;

/// The limit only keeps a broken test from hanging.
bool comes_true(const std::function<bool()>& condition) {
  for (int i = 0; i < 30'000 && !condition(); ++i) std::this_thread::sleep_for(2ms);
  return condition();
}

/// Tasks run until they are ended. A task's name starts with the letter of its account.
class SharedPool : public testing::Test {
 protected:
  ~SharedPool() override { ends_.clear(); }

  void open(PoolLimits limits, int64_t transfer_bytes = 0) {
    pool = std::make_unique<WorkerPool>("test", limits, transfer_bytes);
  }

  bool submit(const std::string& name, TaskTerms terms = {}) {
    terms.account = name.substr(0, 1);
    terms.name = name;
    terms.displaced = [this, name] { displaced += name; };
    const auto task = [this, name, end = ends_[name].get_future().share()] {
      note(name, true);
      end.wait();
      note(name, false);
    };
    return pool->submit(task, std::move(terms)).has_value();
  }

  void end(const std::string& name) { ends_.erase(name); }

  /// Waits until just these tasks run, and no other is about to.
  bool run(const std::set<std::string>& names) {
    return comes_true([&] {
      const std::lock_guard lock(mutex_);
      return running_ == names && pool->load().running == std::ssize(names);
    });
  }

  std::string displaced;

 private:
  void note(const std::string& name, bool runs) {
    const std::lock_guard lock(mutex_);
    if (runs) running_.insert(name);
    if (!runs) running_.erase(name);
  }

  std::mutex mutex_;
  std::set<std::string> running_;
  std::map<std::string, std::promise<void>> ends_;

 protected:
  std::unique_ptr<WorkerPool> pool;  // Last, so that its tasks end first.
};

TEST_F(SharedPool, RefusesBeyondItsQueueAndThenRecovers) {
  open({.workers = 2, .max_queued = 1});
  EXPECT_TRUE(submit("a1") && submit("a2") && submit("a3"));
  EXPECT_FALSE(pool->check_room("a", 0));
  EXPECT_FALSE(submit("a4"));
  end("a1");
  ASSERT_TRUE(run({"a2", "a3"}));
  EXPECT_TRUE(pool->check_room("a", 0));
}

TEST_F(SharedPool, ANewcomerStartsAtOnceAndThenGetsHalf) {
  open({.workers = 4, .max_queued = 10});
  for (const auto* name : {"a1", "a2", "a3", "a4", "a5", "b1", "b2", "b3"}) submit(name);
  ASSERT_TRUE(run({"a1", "a2", "a3", "a4", "b1"}));
  end("a1");
  ASSERT_TRUE(run({"a2", "a3", "a4", "b1"}));
  end("a2");
  ASSERT_TRUE(run({"a3", "a4", "b1", "b2"}));
  end("a3");
  ASSERT_TRUE(run({"a4", "a5", "b1", "b2"}));
}

TEST_F(SharedPool, SpareWorkersAreBounded) {
  open({.workers = 1, .max_queued = 1});
  char account = 'a';
  while (submit({account})) ++account;
  EXPECT_EQ(pool->load().running, 1 + WorkerPool::kSpareWorkers);
  EXPECT_EQ(displaced, "");
}

TEST_F(SharedPool, AFullQueueDropsTheNewestOfTheLongestLine) {
  open({.workers = 1, .max_queued = 4});
  for (const auto* name : {"a0", "a1", "a2", "a3", "a4", "b0"}) submit(name);
  for (const auto* name : {"b1", "b2"}) EXPECT_TRUE(pool->check_room("b", 0) && submit(name));
  EXPECT_FALSE(pool->check_room("b", 0) || submit("b3") || submit("a5"));
  EXPECT_EQ(displaced, "a4a3");
}

TEST_F(SharedPool, MemoryIsKeptForNewcomersAndGatheredForALargeTask) {
  open({.workers = 8, .max_queued = 10, .memory_bytes = 160});
  for (const auto* name : {"a1", "a2", "a3", "a4", "a5"}) submit(name, {.memory_bytes = 40});
  ASSERT_TRUE(run({"a1", "a2", "a3"}));
  submit("b1", {.memory_bytes = 100});
  submit("c1", {.memory_bytes = 10});
  ASSERT_TRUE(run({"a1", "a2", "a3", "c1"}));
  end("a1");
  ASSERT_TRUE(run({"a2", "a3", "c1"}));
  end("a2");
  ASSERT_TRUE(run({"a3", "b1", "c1"}));
  EXPECT_EQ(pool->load().reserved_bytes, 150);
}

TEST_F(SharedPool, ATaskBeyondTheBudgetRunsAndLeavesRoom) {
  open({.workers = 4, .max_queued = 10, .memory_bytes = 100});
  for (const auto* name : {"a1", "a2"}) submit(name, {.memory_bytes = 500});
  submit("b1", {.memory_bytes = 25});
  ASSERT_TRUE(run({"a1", "b1"}));
}

TEST_F(SharedPool, ATaskThatIsAbandonedOrLosesItsInputGivesUpItsPlace) {
  open({.workers = 1, .max_queued = 3, .memory_bytes = 90}, 90);
  const std::stop_source abandoned;
  const auto input = [&](const char* account) {
    auto claim = pool->transfers().open(account);
    EXPECT_TRUE(claim->grow(30));
    return claim;
  };
  submit("a0");
  submit("a1", {.abandoned = abandoned.get_token(), .input = input("a")});
  for (const auto* name : {"a2", "a3"}) submit(name, {.input = input("a")});
  input("b");
  EXPECT_EQ(pool->load().queued, 2);
  abandoned.request_stop();
  EXPECT_EQ(pool->load().queued, 1);
  EXPECT_EQ(pool->load().reserved_bytes, 30);
  end("a0");
  ASSERT_TRUE(run({"a2"}));
}

TEST_F(SharedPool, ASponsoredTaskMovesOnlyForwards) {
  open({.workers = 1, .max_queued = 10});
  for (const auto* name : {"a0", "a1", "a2", "c0", "c1"}) submit(name);
  pool->sponsor("a2", "b");
  pool->sponsor("a1", "c");
  ASSERT_TRUE(run({"a0", "a2", "c0"}));
  end("a0");
  ASSERT_TRUE(run({"a1", "a2", "c0"}));
}

TEST(RunSlots, GoRoundTheAccountsAndSkipWhoHasLeft) {
  RunSlots slots(1);
  RunSlots::Slot first = slots.take("a", {});
  const auto waiting = [&] {
    UsageByAccount usage;
    slots.describe(usage);
    Usage total;
    for (const auto& [account, each] : usage) total += each;
    return total.waiting_to_convert;
  };
  std::string order;
  std::vector<std::jthread> runs;
  for (const char account : std::string("aaadbbc")) {
    runs.emplace_back([&, account](const std::stop_token& stop) {
      if (const auto slot = slots.take({account}, account == 'd' ? stop : std::stop_token()))
        order += account;
    });
    ASSERT_TRUE(comes_true([&] { return waiting() == std::ssize(runs); }));
  }
  runs.erase(runs.begin() + 3);
  first.reset();
  runs.clear();
  EXPECT_EQ(order, "bcabaa");
}

}  // namespace
}  // namespace neutrond

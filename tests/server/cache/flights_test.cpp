#include <map>
#include <random>

#include "tests/server/cache/fixture.h"

namespace neutrond::cache {
namespace {

/// Tasks wait in a queue until the test runs them, so each interleaving is exact.
class SingleFlight : public CacheFixture {
 protected:
  Callback answer_to(const std::string& caller) {
    return [this, caller](const Result<Outcome>& result) {
      const std::string text(result ? name_of(result->source) : result.error().message);
      EXPECT_TRUE(answers.emplace(caller, text).second) << caller << " was answered twice";
      EXPECT_TRUE(!result || result->parts == contents(key("a")));
    };
  }
  void ask(const std::string& caller, Compute work = work_for(key("a")), bool bypass = false) {
    cache->get_or_compute({key("a"), stops[caller].get_token(), bypass}, std::move(work), executor,
                          answer_to(caller));
  }
  void run_queue() {
    for (const auto& task : std::exchange(queue, {})) task();
  }

  using Answers = std::map<std::string, std::string>;
  const std::string cancelled = "the request was cancelled";
  const std::unique_ptr<Cache> cache = open();
  Answers answers;
  std::map<std::string, std::stop_source> stops;
  std::vector<std::function<void()>> queue;
  Executor executor = [this](std::function<void()> task, const std::stop_token&) -> Result<> {
    queue.push_back(std::move(task));
    return {};
  };
};

TEST_F(SingleFlight, IdenticalCallsShareOneTask) {
  EXPECT_FALSE(cache->join({key("a")}, answer_to("early")));
  ask("first");
  ask("second");
  EXPECT_TRUE(cache->join({key("a")}, answer_to("joined")));
  EXPECT_EQ(queue.size(), 1);
  EXPECT_EQ(cache->statistics().in_flight, 1);
  EXPECT_EQ(cache->statistics().waiting, 3);

  run_queue();
  ask("late");
  EXPECT_EQ(answers,
            (Answers{{"first", "computed"}, {"second", "shared"}, {"joined", "shared"}, {"late", "memory"}}));
  const Statistics statistics = cache->statistics();
  EXPECT_EQ(statistics.request.misses, 1);
  EXPECT_EQ(statistics.request.shared, 2);
  EXPECT_EQ(statistics.in_flight + statistics.waiting, 0);
}

TEST_F(SingleFlight, TheFirstCallersCancellationFailsOnlyItself) {
  ask("first", [&](const std::stop_token& stop) -> Result<Parts> {
    stops["first"].request_stop();
    EXPECT_EQ(answers, (Answers{{"first", cancelled}}));
    EXPECT_FALSE(stop.stop_requested());
    return contents(key("a"));
  });
  ask("second");
  run_queue();
  EXPECT_EQ(answers, (Answers{{"first", cancelled}, {"second", "shared"}}));
}

TEST_F(SingleFlight, WorkStopsWhenTheLastCallerLeavesAndALaterCallStartsAfresh) {
  ask("first", [&](const std::stop_token& stop) -> Result<Parts> {
    stops["second"].request_stop();
    stops["first"].request_stop();
    EXPECT_TRUE(stop.stop_requested());
    ask("later");
    return fail(ErrorCode::cancelled, "stopped");
  });
  ask("second");
  run_queue();
  run_queue();
  EXPECT_EQ(answers, (Answers{{"first", cancelled}, {"second", cancelled}, {"later", "computed"}}));
}

TEST_F(SingleFlight, WorkThatFinishesAfterAllHaveLeftIsKept) {
  ask("first", [&](const std::stop_token&) -> Result<Parts> {
    stops["first"].request_stop();
    return contents(key("a"));
  });
  run_queue();
  EXPECT_EQ(fetch(*cache, key("a")), "memory");
}

TEST_F(SingleFlight, WorkThatNobodyWantsNeverStarts) {
  stops["before"].request_stop();
  ask("before");
  EXPECT_TRUE(queue.empty());
  ask("queued");
  stops["queued"].request_stop();
  run_queue();
  EXPECT_EQ(answers, (Answers{{"before", cancelled}, {"queued", cancelled}}));
  EXPECT_EQ(cache->statistics().request.misses, 0);
}

TEST_F(SingleFlight, AFailureReachesAllAndIsNotStored) {
  ask("first",
      [](const std::stop_token&) -> Result<Parts> { return fail(ErrorCode::toolchain_failed, "crash"); });
  ask("second");
  run_queue();
  EXPECT_EQ(answers, (Answers{{"first", "crash"}, {"second", "crash"}}));
  EXPECT_EQ(fetch(*cache, key("a")), "computed");
}

TEST_F(SingleFlight, AnExceptionBecomesAnError) {
  ask("first", [](const std::stop_token&) -> Result<Parts> { throw std::bad_alloc(); });
  run_queue();
  EXPECT_TRUE(answers["first"].contains("bad_alloc"));
}

TEST_F(SingleFlight, ATaskThatIsDroppedOrRefusedFailsItsCalls) {
  ask("dropped");
  queue.clear();
  executor = [](const std::function<void()>&, const std::stop_token&) -> Result<> {
    return fail(ErrorCode::busy, "full");
  };
  ask("refused");
  EXPECT_EQ(answers, (Answers{{"dropped", "the daemon is busy: the job lost its place in the queue"},
                              {"refused", "full"}}));
  EXPECT_EQ(fetch(*cache, key("a")), "computed");
}

TEST_F(SingleFlight, ABypassNeitherReadsNorSharesNorStores) {
  ask("alone", work_for(key("a")), true);
  run_queue();
  ask("normal");
  ask("beside", work_for(key("a")), true);
  run_queue();
  ask("after", work_for(key("a")), true);
  run_queue();
  EXPECT_EQ(
      answers,
      (Answers{
          {"alone", "bypassed"}, {"normal", "computed"}, {"beside", "bypassed"}, {"after", "bypassed"}}));
  EXPECT_EQ(cache->statistics().request.bypassed, 3);
}

using Threads = CacheFixture;

TEST_F(Threads, ThatAskAtOnceComputeOnce) {
  constexpr int kCallers = 50;
  const auto cache = open();
  const Compute wait_for_all = [&](const std::stop_token&) -> Result<Parts> {
    EXPECT_TRUE(eventually([&] { return cache->statistics().waiting == kCallers; }));
    return contents(key("a"));
  };
  {
    std::vector<std::jthread> callers(kCallers);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] { EXPECT_TRUE(cache->get_or_compute({key("a")}, wait_for_all)); });
    }
  }
  EXPECT_EQ(cache->statistics().request.misses, 1);
  EXPECT_EQ(cache->statistics().request.shared, kCallers - 1);
}

TEST_F(Threads, GetTheRightBytesAmidCancellationEvictionAndPurges) {
  config.memory_bytes = 2000;
  config.disk_bytes = 5 * 4096;
  const auto cache = open();
  const auto use = [&](int seed) {
    std::mt19937 random(seed);
    for (int step = 0; step < 300; ++step) {
      const Key wanted = key(std::to_string(random() % 8));
      if (random() % 50 == 0) cache->purge({});
      std::stop_source stop;
      std::jthread canceller;
      if (random() % 3 == 0) canceller = std::jthread([&] { stop.request_stop(); });

      const auto outcome =
          cache->get_or_compute({wanted, stop.get_token()}, [wanted](const std::stop_token& left) {
            std::this_thread::yield();
            return left.stop_requested() ? Result<Parts>(fail(ErrorCode::internal, "left"))
                                         : contents(wanted);
          });
      if (outcome) {
        EXPECT_EQ(outcome->parts, contents(wanted));
      } else {
        EXPECT_TRUE(stop.stop_requested() && outcome.error().code == ErrorCode::cancelled)
            << outcome.error().message;
      }
    }
  };
  {
    std::vector<std::jthread> users(6);
    for (int seed = 0; std::jthread & user : users) user = std::jthread(use, seed++);
  }
  EXPECT_EQ(log(), "");
  EXPECT_EQ(cache->statistics().in_flight + cache->statistics().waiting, 0);
  EXPECT_LE(std::distance(fs::directory_iterator(in_cache("entries")), {}), 5);
}

}  // namespace
}  // namespace neutrond::cache

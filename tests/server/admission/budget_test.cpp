#include "server/admission/budget.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "server/admission/open_calls.h"

namespace neutrond {
namespace {

/// A claim's name starts with the letter of its account.
class SharedBudget : public testing::Test {
 protected:
  bool claim(const std::string& name, int64_t bytes) {
    const auto held = claims[name] = budget.open(name.substr(0, 1), [this, name] {
      revoked.push_back(name);
      claims.erase(name);
    });
    const bool granted = held->grow(bytes).has_value();
    if (!granted) claims.erase(name);
    return granted;
  }

  using Names = std::vector<std::string>;
  Budget budget{"tests", 100};
  std::map<std::string, std::shared_ptr<Budget::Claim>> claims;
  Names revoked;
};

TEST_F(SharedBudget, LendsAllAndTakesBackTheNewestUpToAnEqualShare) {
  for (const auto* name : {"a1", "a2", "a3", "a4"}) EXPECT_TRUE(claim(name, 25));
  EXPECT_FALSE(claim("a5", 1));
  EXPECT_TRUE(claim("b1", 25));
  EXPECT_TRUE(claim("b2", 25));
  EXPECT_FALSE(claim("b3", 1));
  EXPECT_EQ(revoked, (Names{"a4", "a3"}));
  EXPECT_EQ(budget.held_bytes(), 100);
}

TEST_F(SharedBudget, AnEmptyClaimAndAQuestionTakeNothing) {
  for (const auto* name : {"b1", "c1", "d1"}) claim(name, 0);
  EXPECT_TRUE(claim("a1", 50) && claim("a2", 50));
  EXPECT_TRUE(budget.check_room("b", 50));
  EXPECT_FALSE(budget.check_room("a", 1));
  EXPECT_EQ(revoked, Names{});
}

TEST_F(SharedBudget, AShareIsGivenEvenIfNothingCanBeTakenBack) {
  const auto download = budget.insist("a", 40);
  claim("a1", 60);
  EXPECT_TRUE(claim("b1", 50));
  EXPECT_FALSE(claim("b2", 1));
  EXPECT_EQ(revoked, Names{});
}

TEST_F(SharedBudget, AClaimBeyondTheLimitGetsInAndLeavesRoom) {
  for (const auto* name : {"a1", "a2", "a3"}) claim(name, 20);
  EXPECT_FALSE(claim("b1", 500));
  EXPECT_EQ(revoked, Names{}) << "nothing is taken back in vain";
  claims.clear();
  EXPECT_TRUE(claim("b1", 500));
  EXPECT_FALSE(claim("b2", 500));
  EXPECT_TRUE(claim("b3", 25));
}

TEST_F(SharedBudget, OnlyItsOwnKindRefusesASeizure) {
  claim("a1", 50);
  claim("b1", 50);
  const auto first = budget.seize("a", 70);
  EXPECT_TRUE(first);
  EXPECT_EQ(revoked, Names{"a1"});
  EXPECT_FALSE(budget.seize("a", 10));
  EXPECT_TRUE(budget.seize("c", 70));
}

TEST_F(SharedBudget, NobodyWithinAShareIsRefusedOrLosesAnything) {
  std::mt19937 random(1);
  for (int step = 0; step < 5000; ++step) {
    const std::string account(1, static_cast<char>('a' + random() % 4));
    const std::string name = account + std::to_string(random() % 8);
    if (claims.erase(name) > 0) continue;
    UsageByAccount before;
    budget.describe(before);
    const int64_t bytes = 1 + static_cast<int64_t>(random() % 30);
    const int64_t wanted = before[account].reserved_bytes + bytes;
    const int64_t share = 100 / std::ssize(before);
    revoked.clear();
    ASSERT_TRUE(claim(name, bytes) || wanted > share) << step;
    for (const std::string& lost : revoked)
      ASSERT_GT(before[lost.substr(0, 1)].reserved_bytes, share) << step;
  }
  claims.clear();
  EXPECT_EQ(budget.held_bytes(), 0);
}

TEST(OpenCalls, RefuseOnlyTheAccountThatHasTooMany) {
  struct Idle : OpenCall {
    void abort(Error /*error*/) override {}
    void expire_if_idle(SteadyClock::time_point /*now*/) override {}
  };
  OpenCalls calls;
  while (calls.add(std::make_shared<Idle>(), "a")) {
  }
  EXPECT_EQ(calls.size(), 10'001);
  EXPECT_TRUE(calls.add(std::make_shared<Idle>(), "b"));
  EXPECT_FALSE(calls.add(std::make_shared<Idle>(), "a"));
}

}  // namespace
}  // namespace neutrond

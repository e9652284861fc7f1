#include "server/cache/redis/purge_log.h"

#include "server/cache/partition_list.h"
#include "tests/server/cache/fixture.h"

namespace neutrond::cache {
namespace {

TEST(PurgeLogs, KeepAnyVersionAndAreRefusedWhenCut) {
  const PurgeLog log{{"1-a", {{}, {.key = key("a").digest}}},
                     {"2-b", {{.sdk_version = "*"}, {.sdk_version = "3.2 /%\n"}, {.sdk_version = ""}}}};
  const std::string text = purge_log_text(log);
  EXPECT_EQ(text.find('\n') + 1, kPurgeLogHeadBytes);
  EXPECT_EQ(parse_purge_log(text), log);
  for (size_t size = 0; size < text.size(); ++size) EXPECT_FALSE(parse_purge_log(text.substr(0, size)));
}

TEST(PurgeLogs, StayBoundedAndMakeAReplicaThatMissedTooMuchDropEverything) {
  PurgeLog log{{"999999999990000-from-a-fast-clock", {{.sdk_version = "first"}}}};
  for (int i = 0; i < 600; ++i) {
    const std::string id = new_purge_id(log);
    ASSERT_GT(id, log.rbegin()->first);
    log = merged(std::move(log), {{id, {{.sdk_version = "later"}}}});
  }
  EXPECT_EQ(log.size(), 512);
  EXPECT_EQ(log.begin()->second, std::vector{Selection{}});
  EXPECT_EQ(log.rbegin()->second, std::vector{Selection{.sdk_version = "later"}});
}

using Purges = CacheFixture;

TEST_F(Purges, KeepAResultOutOnlyIfTheyTouchWhatItIsBeingMadeFrom) {
  const auto cache = open();
  const Key partition = key("partition", "3.1", Level::partition);
  const auto is_stored_despite = [&](std::string_view name, const std::function<void()>& meanwhile) {
    EXPECT_TRUE(cache->get_or_compute({key(name, "3.1")}, [&](const std::stop_token&) -> Result<Parts> {
      meanwhile();
      return Parts{partition_list({&partition.digest, 1})};
    }));
    return cache->lookup(key(name, "3.1")).has_value();
  };
  EXPECT_FALSE(is_stored_despite("a", [&] { cache->purge({.key = partition.digest}); }));
  EXPECT_FALSE(is_stored_despite("b", [&] { cache->purge({.sdk_version = "3.1"}); }));
  EXPECT_TRUE(is_stored_despite("c", [&] { cache->purge({.sdk_version = "3.2"}); }));
  EXPECT_TRUE(is_stored_despite("d", [&] { cache->discard(partition); }));
}

}  // namespace
}  // namespace neutrond::cache

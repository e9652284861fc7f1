#include "tests/server/cache/faulty_disk.h"
#include "tests/server/cache/fixture.h"

namespace neutrond::cache {
namespace {

constexpr uint64_t kBlock = 4096;

class LocalTiers : public CacheFixture {
 protected:
  LocalTiers() {
    config.disk = disk;
    config.clock = clock;
  }

  void fill(Cache& cache, std::string_view names, size_t size = 100) {
    for (const char name : names) fetch(cache, key({&name, 1}), size);
  }
  /// The one-letter keys that have a file.
  std::string on_disk() const {
    std::string names;
    for (char name = 'a'; name <= 'z'; ++name) {
      if (fs::exists(file_of(key({&name, 1})))) names += name;
    }
    return names;
  }

  /// Runs the task at once, on this thread.
  static void ask(Cache& cache, const Key& key, Callback done) {
    const auto run = [](const std::function<void()>& task, const std::stop_token&) -> Result<> {
      task();
      return {};
    };
    cache.get_or_compute({key}, work_for(key), run, std::move(done));
  }

  const std::shared_ptr<FaultyDisk> disk = std::make_shared<FaultyDisk>();
  const std::shared_ptr<SteppingClock> clock = std::make_shared<SteppingClock>();
};

TEST_F(LocalTiers, ServeFromMemoryAndAfterARestartFromDisk) {
  const Key partition = key("a", "", Level::partition);
  auto cache = open();
  EXPECT_FALSE(cache->lookup(partition));
  const auto took = cache->get_or_compute({partition}, work_for(partition))->compute_time;
  EXPECT_EQ(fetch(*cache, partition), "memory");
  EXPECT_EQ(cache->statistics().partition.misses, 1);

  cache.reset();
  cache = open();
  EXPECT_FALSE(cache->lookup_in_memory(partition));
  EXPECT_EQ(fetch(*cache, partition), "disk");
  EXPECT_EQ(fetch(*cache, partition), "memory");
  const Statistics statistics = cache->statistics();
  EXPECT_EQ(statistics.partition.disk_hits, 1);
  EXPECT_EQ(statistics.partition.memory_hits, 1);
  EXPECT_EQ(statistics.partition.time_saved, 2 * took);
  EXPECT_EQ(statistics.request.memory_hits, 0);
  EXPECT_EQ(statistics.disk.entries, 1);
  EXPECT_EQ(statistics.disk.bytes, kBlock);
}

TEST_F(LocalTiers, MemoryEvictsTheLeastRecentlyUsed) {
  config.directory.clear();
  config.memory_bytes = 35'000;
  const auto cache = open();
  fill(*cache, "abcad", 10'000);
  EXPECT_FALSE(cache->lookup(key("b")));
  for (const auto* name : {"a", "c", "d"}) EXPECT_TRUE(cache->lookup(key(name))) << name;
  EXPECT_EQ(cache->statistics().memory.evictions, 1);
}

TEST_F(LocalTiers, DiskEvictsTheLeastRecentlyUsedEvenIfMemoryServedIt) {
  config.disk_bytes = 3 * kBlock;
  const auto cache = open();
  fill(*cache, "abcad");
  EXPECT_EQ(on_disk(), "acd");
  EXPECT_EQ(cache->statistics().disk.evictions, 1);
}

TEST_F(LocalTiers, TheOrderOfUseSurvivesARestartWithALowerLimit) {
  fill(*open(), "abcda");
  fill(*open(), "b");
  config.disk_bytes = 2 * kBlock;
  open();
  EXPECT_EQ(on_disk(), "ab");
}

TEST_F(LocalTiers, AnEntryOverTheLimitsIsReturnedAndEvictsNothing) {
  config.memory_bytes = config.disk_bytes = 2 * kBlock;
  const auto cache = open();
  fill(*cache, "a");
  for (int i = 0; i < 2; ++i) EXPECT_EQ(fetch(*cache, key("b"), 2 * kBlock), "computed");
  EXPECT_EQ(fetch(*cache, key("a")), "memory");
  EXPECT_EQ(on_disk(), "a");
}

TEST_F(LocalTiers, AnEntryInUseOutlivesEvictionPurgeAndTheCache) {
  fill(*open(), "a");
  config.memory_bytes = config.disk_bytes = kBlock;
  auto cache = open();
  const Parts held = cache->lookup(key("a"))->parts;
  fill(*cache, "bcdefghijklm");
  ASSERT_FALSE(cache->lookup(key("a")));
  cache->purge({});
  cache.reset();
  EXPECT_EQ(held, contents(key("a")));
  for (const Bytes& part : held) EXPECT_EQ(reinterpret_cast<uintptr_t>(part.data()) % 16, 0);
}

TEST_F(LocalTiers, AnEntryCutAtAnyLengthIsAMissAndHeals) {
  config.memory_bytes = 0;
  const auto cache = open();
  fill(*cache, "a");
  const std::string whole = read_file(file_of(key("a")));
  for (size_t length = 0; length < whole.size(); ++length) {
    fs::resize_file(file_of(key("a")), length);
    ASSERT_EQ(fetch(*cache, key("a")), "computed") << length;
    ASSERT_EQ(fetch(*cache, key("a")), "disk") << length;
  }
  EXPECT_EQ(cache->statistics().disk.damaged, whole.size());
  EXPECT_EQ(cache->statistics().disk.entries, 1);
}

TEST_F(LocalTiers, AnEntryUnderAnotherKeysNameIsAMiss) {
  fill(*open(), "a");
  fs::rename(file_of(key("a")), file_of(key("b")));
  EXPECT_EQ(fetch(*open(), key("b")), "computed");
  EXPECT_TRUE(log().contains("it belongs to another key")) << log();
}

TEST_F(LocalTiers, AFullDiskCostsOnlyReuseAndRecovers) {
  const auto cache = open();
  disk->writes_that_fill = 1;
  EXPECT_EQ(fetch(*cache, key("a")), "computed");
  EXPECT_EQ(fetch(*cache, key("a")), "memory");
  EXPECT_FALSE(cache->statistics().disk.healthy);
  EXPECT_EQ(cache->statistics().disk.bytes, 0);
  EXPECT_TRUE(fs::is_empty(in_cache("incoming")));
  EXPECT_TRUE(log().contains("No space left")) << log();

  fill(*cache, "b");
  EXPECT_EQ(on_disk(), "b");
  EXPECT_TRUE(cache->statistics().disk.healthy);
}

TEST_F(LocalTiers, AFullDiskTradesOldEntriesForNewOnes) {
  const auto cache = open();
  fill(*cache, "ab");
  disk->writes_that_fill = 1;
  fill(*cache, "c");
  EXPECT_EQ(on_disk(), "bc");
}

TEST_F(LocalTiers, AReadOnlyDiskStillServesWhatItHolds) {
  fill(*open(), "a");
  disk->read_only = true;
  const auto cache = open();
  EXPECT_EQ(fetch(*cache, key("a")), "disk");
  EXPECT_EQ(fetch(*cache, key("b")), "computed");
  EXPECT_EQ(cache->statistics().disk.errors, 1);
  EXPECT_EQ(cache->purge({}).failures,
            std::vector<std::string>{"cannot purge the disk: Read-only file system"});
}

TEST_F(LocalTiers, AnUnreadableDiskCostsOnlyReuse) {
  fill(*open(), "a");
  const auto cache = open();
  disk->unreadable = true;
  EXPECT_EQ(fetch(*cache, key("a")), "computed");
  EXPECT_EQ(cache->statistics().disk.errors, 1);
}

TEST_F(LocalTiers, ADirectoryThatCannotExistCostsOnlyReuse) {
  write_file(config.directory, "a file");
  const auto cache = open();
  EXPECT_EQ(fetch(*cache, key("a")), "computed");
  EXPECT_FALSE(cache->statistics().disk.healthy);
  EXPECT_TRUE(log().contains("cannot write to the cache directory")) << log();
  EXPECT_EQ(read_file(config.directory), "a file");
}

TEST_F(LocalTiers, TheDirectoryMayBeRemovedWhileInUse) {
  config.memory_bytes = 0;
  const auto cache = open();
  fill(*cache, "a");
  fs::remove_all(config.directory);
  EXPECT_EQ(fetch(*cache, key("a")), "computed");
  EXPECT_EQ(fetch(*cache, key("a")), "disk");
}

TEST_F(LocalTiers, TheDirectoryIsPrivateAndLocked) {
  auto first = open();
  fill(*first, "a");
  EXPECT_EQ(fs::status(config.directory).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(file_of(key("a"))).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  for (const bool share : {false, true}) {
    config.share_directory = share;
    EXPECT_TRUE(refusal().contains("locked by another neutrond"));
  }
  first.reset();
  EXPECT_EQ(refusal(), "");
}

TEST_F(LocalTiers, DaemonsThatShareADirectoryShareItsEntriesAndItsLimit) {
  config.share_directory = true;
  config.disk_bytes = 3 * kBlock;
  const auto one = open();
  const auto two = open();
  fill(*one, "ab");
  EXPECT_EQ(fetch(*two, key("a")), "disk");
  fill(*two, "cd");
  EXPECT_EQ(on_disk(), "acd");
}

TEST_F(LocalTiers, ANewerFormatIsRefusedAndADamagedOneMended) {
  fill(*open(), "a");
  write_file(in_cache("neutrond-cache-format"), "2\n");
  EXPECT_TRUE(refusal().contains("has format 2"));
  for (const auto* damaged : {"", "junk", "-3"}) {
    write_file(in_cache("neutrond-cache-format"), damaged);
    EXPECT_EQ(fetch(*open(), key("a")), "disk");
    EXPECT_EQ(read_file(in_cache("neutrond-cache-format")), "1\n");
  }
}

TEST_F(LocalTiers, UnfinishedWritesAreRemovedOnceNobodyCanFinishThem) {
  const fs::path unfinished = in_cache("incoming/1.unfinished");
  write_file(unfinished, "half");
  open();
  EXPECT_FALSE(fs::exists(unfinished));

  config.share_directory = true;
  write_file(unfinished, "half");
  open();
  EXPECT_TRUE(fs::exists(unfinished));
  clock->skip(2h);
  open();
  EXPECT_FALSE(fs::exists(unfinished));
}

TEST_F(LocalTiers, OtherPeoplesFilesAreLeftAlone) {
  const auto names = {"notes.txt", "entries/notes.txt", "incoming/notes.txt"};
  for (const auto* name : names) write_file(in_cache(name), "mine");
  config.disk_bytes = kBlock;
  const auto cache = open();
  fill(*cache, "ab");
  cache->purge({});
  for (const auto* name : names) EXPECT_EQ(read_file(in_cache(name)), "mine");
}

TEST_F(LocalTiers, PurgeTakesOnlyWhatIsSelected) {
  const auto cache = open();
  for (const Key& each : {key("a"), key("b"), key("c", "3.1"), key("d", "3.1"), key("e", "3.1.3")}) {
    fetch(*cache, each);
  }
  EXPECT_EQ(cache->purge({.key = key("a").digest, .sdk_version = "3.1"}).entries, 0);
  EXPECT_EQ(cache->purge({.key = key("a").digest}).entries, 1);
  EXPECT_EQ(cache->purge({.sdk_version = "3.1"}).entries, 2);
  EXPECT_FALSE(cache->lookup(key("a")) || cache->lookup(key("c", "3.1")));
  EXPECT_EQ(cache->statistics().disk.entries, 2);
  EXPECT_EQ(cache->purge({}).entries, 2);
  EXPECT_EQ(cache->statistics().memory.bytes + cache->statistics().disk.bytes, 0);
}

TEST_F(LocalTiers, ACallerWaitsForTheDiskOnlyIfMemoryCannotTakeTheEntry) {
  for (const auto& [memory_bytes, on_disk_when_answered] : {std::pair{kBlock, ""}, {0, "a"}}) {
    config.memory_bytes = memory_bytes;
    const auto cache = open();
    std::optional<std::string> seen;
    ask(*cache, key("a"), [&](const Result<Outcome>&) { seen = on_disk(); });
    EXPECT_EQ(seen, on_disk_when_answered);
    EXPECT_EQ(on_disk(), "a");
    cache->purge({});
  }
}

TEST_F(LocalTiers, APurgeTakesAnEntryThatIsStillBeingWritten) {
  const auto cache = open();
  std::jthread purger;
  disk->before_write = [&] {
    purger = std::jthread([&] { EXPECT_EQ(cache->purge({}).entries, 1); });
    std::this_thread::sleep_for(20ms);  // Time enough for a purge that does not wait.
  };
  ask(*cache, key("a"), [](const Result<Outcome>& outcome) { EXPECT_TRUE(outcome); });
  purger.join();
  EXPECT_EQ(on_disk(), "");
  EXPECT_FALSE(cache->lookup(key("a")));
}

TEST_F(LocalTiers, AReadThatOverlapsAPurgeDoesNotBringTheEntryBack) {
  fill(*open(), "a");
  const auto cache = open();
  disk->after_read = [&] { cache->purge({}); };
  EXPECT_EQ(fetch(*cache, key("a")), "disk");
  EXPECT_FALSE(cache->lookup(key("a")));
}

}  // namespace
}  // namespace neutrond::cache

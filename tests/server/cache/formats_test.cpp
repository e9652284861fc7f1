#include <array>
#include <random>
#include <set>

#include "server/cache/checksum.h"
#include "server/cache/little_endian.h"
#include "server/cache/redis/address.h"
#include "tests/server/cache/fixture.h"
#include "tests/server/cache/golden.h"

namespace neutrond::cache {
namespace {

std::string stored_form(const Entry& entry) {
  const EncodedEntry encoded(entry);
  std::string stored;
  for (const Bytes& piece : encoded.pieces()) stored += piece.view();
  return stored;
}

/// With a checksum that matches, as a buggy writer would leave it.
Bytes resealed(std::string stored) {
  stored.resize(stored.size() - kChecksumSize);
  return Bytes(stored + checksum(Bytes(stored)));
}

TEST(Sha256, MatchesThePublishedVectorAndReadsItsOwnText) {
  const std::string abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
  EXPECT_EQ(Sha256().update("a").update("bc").digest().hex(), abc);
  EXPECT_EQ(Digest::from_hex(abc), sha256("abc"));
  for (const std::string& text : {abc.substr(1), abc + "0", "g" + abc.substr(1), "-" + abc.substr(1)}) {
    EXPECT_FALSE(Digest::from_hex(text)) << text;
  }
}

TEST(Keys, DifferWheneverTheirFieldsDo) {
  const auto base = [] { return KeyBuilder(Level::request, "t"); };
  const std::vector<Key> keys = {
      base().build(),
      KeyBuilder(Level::partition, "t").build(),
      KeyBuilder(Level::request, "u").build(),
      base().text("a", "bc").build(),
      base().text("ab", "c").build(),
      base().text("a", "b").text("a", "c").build(),
      base().text("a", "c").text("a", "b").build(),
      base().text("a", "1").build(),
      base().flag("a", true).build(),
      base().number("a", 1).build(),
      base().sdk_version("1").build(),
      base().sdk_version("2").build(),
  };
  std::set<Digest> digests;
  for (const Key& each : keys) digests.insert(each.digest);
  EXPECT_EQ(digests.size(), keys.size());
}

TEST(Keys, AreStillFramedInFormat1) {
  const Key key = KeyBuilder(Level::partition, "acme")
                      .text("target", "imxrt700")
                      .bytes("model", std::vector<uint8_t>{0, 255})
                      .digest("input", sha256("abc"))
                      .number("count", -2)
                      .flag("profile", true)
                      .sdk_version("3.1.3")
                      .build();
  EXPECT_EQ(key.digest.hex(), "7ae86f7bb0d60f0f4264704b3e520073bc1751c87992a49139ec0c99b5acaf1c");
}

TEST(Entries, RoundTripWithAlignedParts) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Entry entry{key("a", std::string(random() % 20, 'v')), {}, std::chrono::nanoseconds(random())};
    for (size_t count = random() % 5; count > 0; --count) {
      entry.parts.emplace_back(std::string(random() % 40, static_cast<char>(random())));
    }
    const Bytes stored(stored_form(entry));
    const auto decoded = decode_entry(stored, entry.key.digest);
    ASSERT_TRUE(decoded) << decoded.error();
    EXPECT_EQ(decoded->key, entry.key);
    EXPECT_EQ(decoded->parts, entry.parts);
    EXPECT_EQ(decoded->compute_time, entry.compute_time);
    for (const Bytes& part : decoded->parts) EXPECT_EQ((part.data() - stored.data()) % 16, 0);
  }
}

TEST(Entries, RefuseEveryFlippedBit) {
  const Entry entry = golden_entry();
  const std::string stored = stored_form(entry);
  for (size_t bit = 0; bit < 8 * stored.size(); ++bit) {
    std::string damaged = stored;
    damaged[bit / 8] ^= static_cast<char>(1 << bit % 8);
    EXPECT_FALSE(decode_entry(Bytes(damaged), entry.key.digest)) << bit;
  }
}

TEST(Entries, RefuseWrongFieldsUnderAGoodChecksum) {
  const Entry entry = golden_entry();
  const auto fault_with = [&](size_t offset, const std::string& field) {
    const auto decoded =
        decode_entry(resealed(stored_form(entry).replace(offset, field.size(), field)), entry.key.digest);
    return decoded ? "" : decoded.error();
  };
  const size_t count_at = 48 + entry.key.sdk_version.size() + 8;
  EXPECT_EQ(fault_with(4, little_endian(1, 4)), "");
  EXPECT_EQ(fault_with(4, little_endian(2, 4)), "its format is unknown");
  EXPECT_EQ(fault_with(8, "other"), "it belongs to another key");
  EXPECT_EQ(fault_with(40, little_endian(2, 4)), "its format is unknown");
  EXPECT_EQ(fault_with(44, little_endian(-1, 4)), "its format is unknown");
  EXPECT_EQ(fault_with(count_at, little_endian(-1, 4)), "its parts do not add up to its size");
  EXPECT_EQ(fault_with(count_at, little_endian(1, 4)), "its parts do not add up to its size");
  EXPECT_EQ(fault_with(count_at + 4, little_endian(-1)), "its parts do not add up to its size");
}

using Golden = CacheFixture;

TEST_F(Golden, DirectoryOfFormat1Opens) {
  fs::copy(kGoldenDirectory, config.directory, fs::copy_options::recursive);
  const auto cache = open();
  const Entry entry = golden_entry();

  const std::optional<Outcome> found = cache->lookup(entry.key);
  ASSERT_TRUE(found) << log();
  EXPECT_EQ(found->parts, entry.parts);
  EXPECT_EQ(found->compute_time, 7s);

  Fingerprint now = golden_fingerprint();
  now.sdk = "another";
  EXPECT_EQ(cache->explain_miss("acme", "kws", now).text(), "the SDK changed");
  EXPECT_EQ(cache->purge({.sdk_version = "3.1.3"}).entries, 1);
}

TEST_F(Golden, EntriesAreStillWrittenInFormat1) {
  const Entry entry = golden_entry();
  EXPECT_EQ(stored_form(entry), read_file(fs::path(kGoldenDirectory) / "entries" / entry.key.digest.hex()));
}

TEST(RedisUrls, AreReadAsPeopleWriteThem) {
  const std::vector<std::array<std::string, 3>> urls = {
      {"redis://cache", "redis://cache:6379/0", ""},
      {"redis://cache:7000/\r\n", "redis://cache:7000/0", ""},
      {"redis://[::1]:7000/3", "redis://[::1]:7000/3", ""},
      {"rediss://:secret@cache", "rediss://:***@cache:6379/0", "secret"},
      {"redis://[::1]", "redis://[::1]:6379/0", ""},
      {"redis://[fe80::1%eth0]", "redis://[fe80::1%eth0]:6379/0", ""},
      {"redis://10.0.0.1.example:7000", "redis://10.0.0.1.example:7000/0", ""},
      {"redis://:secret@cache", "redis://:***@cache:6379/0", "secret"},
      {"redis://secret@cache", "redis://:***@cache:6379/0", "secret"},
      {"redis://ci:a%40b%zz%@cache/1", "redis://ci:***@cache:6379/1", "a@b%zz%"},
      {"redis://ci:a@b/c:d?@cache", "redis://ci:***@cache:6379/0", "a@b/c:d?"},
      {"unix:///run/redis@main.sock?db=2", "unix:///run/redis@main.sock?db=2", ""},
      {"unix:///my disk/é#1%.sock", "unix:///my disk/é#1%.sock?db=0", ""},
      {"redis://:pä ss[#]@my_cache", "redis://:***@my_cache:6379/0", "pä ss[#]"},
      {"unix://:secret@/run/redis.sock", "unix://:***@/run/redis.sock?db=0", "secret"},
  };
  for (const auto& [url, redacted, password] : urls) {
    EXPECT_EQ(redact_redis_url(url), redacted);
    EXPECT_EQ(parse_redis_url(url).value_or(RedisAddress()).password, password) << url;
  }
}

TEST(RedisUrls, AreRefusedWithTheCauseAndWithoutThePassword) {
  const std::vector<std::array<std::string, 2>> urls = {
      {":secret@cache", "starts with neither"},
      {"redis://:secret@", "names no host"},
      {"redis://ci:secret", "port"},
      {"redis://cache:65536", "port"},
      {"redis://cache/-1", "database"},
      {"redis://[::1", "malformed host"},
      {"redis://cache?password=secret", "no options"},
      {"unix://redis.sock", "absolute path"},
      {"unix:///redis.sock?password=secret", "other than db"},
      {"unix:///" + std::string(200, 'a'), "too long"},
  };
  for (const auto& [url, cause] : urls) {
    const auto cache = Cache::open({.redis = {.url = url}});
    ASSERT_FALSE(cache) << url;
    EXPECT_TRUE(cache.error().message.contains(cause)) << cache.error().message;
    EXPECT_FALSE((cache.error().message + redact_redis_url(url)).contains("secret")) << url;
  }
}

}  // namespace
}  // namespace neutrond::cache

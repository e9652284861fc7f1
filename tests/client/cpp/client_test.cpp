#include "client/cpp/client.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "common/base/quantities.h"
#include "common/base/text.h"
#include "common/host/address.h"

// What neutronc cannot show of the library. tests/e2e has the rest.
namespace neutrond {
namespace {

using namespace std::chrono_literals;

TEST(Client, AStopEndsItsRetries) {
  const std::string nothing_listens = fmt::format("unix:{}no-daemon-{}", testing::TempDir(), getpid());
  const auto daemon = client::Client::create({.server = nothing_listens, .first_contact = 1h}).value();
  std::stop_source stop;
  int retries = 0;
  const auto progress = [&](const v1::Progress& now) {
    EXPECT_EQ(now.stage(), "retry");
    if (++retries == 2) stop.request_stop();
  };
  EXPECT_EQ(daemon.compile({}, {}, {progress, stop.get_token()}).error().kind,
            client::Failure::Kind::cancelled);
  EXPECT_EQ(retries, 2);
}

TEST(Address, KnowsWhatOnlyThisMachineReaches) {
  for (const char* text : {"unix:/a", "unix:///a", "localhost:1", "127.8.9.1:65535", "[::1]:1"}) {
    EXPECT_TRUE(Address::parse(text).value().is_local()) << text;
  }
  for (const char* text :
       {"0.0.0.0:1", "[::]:1", "128.0.0.1:1", "127.0.0.1.example:1", "localhost.example:1"}) {
    EXPECT_FALSE(Address::parse(text).value().is_local()) << text;
  }
  for (const char* text : {"", "unix:", "host", ":1", "host:0", "host:65536", "::1:1", "http://host:1"}) {
    EXPECT_FALSE(Address::parse(text)) << text;
  }
  for (const char* text : {"0.0.0.0:1", "[::]:1", "LOCALHOST:1", "[0::1]:1", "[::ffff:127.0.0.2]:1"}) {
    EXPECT_TRUE(Address::parse(text).value().leads_here()) << text;
  }
  EXPECT_TRUE(Address::parse("unix:" + std::string(107, 'a')));
  EXPECT_FALSE(Address::parse("unix:" + std::string(108, 'a')));
}

TEST(Quantities, AreReadAsPeopleWriteThem) {
  EXPECT_EQ(parse_size("1.5 KiB"), 1536);
  EXPECT_EQ(parse_size("2mb"), 2'000'000);
  EXPECT_EQ(parse_size("2M"), 2 << 20);
  EXPECT_EQ(parse_duration("0.25"), 250ms);
  EXPECT_EQ(parse_duration("10 min"), 600'000ms);
  for (const char* text : {"", "-1", "1,5", "1e3", "inf", "nan", "1 parsec", "99999999999999999999"}) {
    EXPECT_FALSE(parse_size(text)) << text;
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

TEST(Text, KeepsCharactersWholeAndHarmless) {
  EXPECT_EQ(utf8_prefix("añb", 2), "a");
  EXPECT_EQ(valid_utf8("é\xC0\x80\xED\xA0\x80\xE2\x82"), "é\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(terminal_line("é\x1b\n\xC2\x9B\xFF"), R"(é\x1b\x0a\u009b\xff)");
}

}  // namespace
}  // namespace neutrond

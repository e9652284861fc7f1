#include "server/cache/redis/purge_log.h"

#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <charconv>
#include <sstream>

#include "server/cache/random_token.h"

namespace neutrond::cache {
namespace {

constexpr size_t kMostPurges = 512;

std::string head_for(std::string_view lines) {
  return fmt::format("neutrond-purges 1 {}\n", sha256(lines).hex());
}

std::optional<Selection> parse_selection(std::string_view word) {
  const size_t slash = word.find('/');
  if (slash == std::string_view::npos) return std::nullopt;
  const std::string_view key = word.substr(0, slash);
  const auto version = boost::urls::make_pct_string_view(word.substr(slash + 1));
  Selection selection{.key = Digest::from_hex(key)};
  if ((!selection.key && key != "*") || !version) return std::nullopt;
  if (word.substr(slash) != "/*") selection.sdk_version = version->decode();
  return selection;
}

}  // namespace

std::string new_purge_id(const PurgeLog& log) {
  int64_t latest = 0;
  if (!log.empty()) {
    const std::string& id = log.rbegin()->first;
    std::from_chars(id.data(), id.data() + std::min<size_t>(id.size(), 15), latest);
  }
  const int64_t now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  return fmt::format("{:015}-{}", std::max(now, latest + 1), random_token());
}

PurgeLog merged(PurgeLog log, const PurgeLog& other) {
  log.insert(other.begin(), other.end());
  if (log.size() <= kMostPurges) return log;
  log.erase(log.begin(), std::prev(log.end(), kMostPurges));
  log.begin()->second = {Selection{}};
  return log;
}

std::string purge_log_text(const PurgeLog& log) {
  std::string lines;
  for (const auto& [id, selections] : log) {
    lines += id;
    for (const auto& [key, version] : selections) {
      lines += fmt::format(" {}/{}", key ? key->hex() : "*",
                           version ? boost::urls::encode(*version, boost::urls::unreserved_chars) : "*");
    }
    lines += '\n';
  }
  return head_for(lines) + lines;
}

std::optional<PurgeLog> parse_purge_log(std::string_view text) {
  const std::string_view body = text.substr(std::min(text.size(), kPurgeLogHeadBytes));
  if (!text.starts_with(head_for(body))) return std::nullopt;
  PurgeLog log;
  std::istringstream lines{std::string(body)};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string word;
    words >> word;
    for (auto& selections = log[word]; words >> word;) {
      const auto selection = parse_selection(word);
      if (!selection) return std::nullopt;
      selections.push_back(*selection);
    }
  }
  return log;
}

}  // namespace neutrond::cache

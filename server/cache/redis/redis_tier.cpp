#include "server/cache/redis/redis_tier.h"

#include "server/cache/redis/names.h"

namespace neutrond::cache {

RedisTier::RedisTier(RedisClient& client, std::string_view kind, const RedisConfig& config,
                     Counters& counters)
    : client_(client),
      prefix_(redis_prefix(kind)),
      expiry_(config.expiry),
      max_entry_bytes_(config.max_entry_bytes),
      counters_(counters) {}

std::optional<RedisTier::Loaded> RedisTier::load(const Digest& key) {
  const std::string name = name_of(key);
  const auto reply = client_.run({"GETEX", name, "EX", std::to_string(expiry_.count())});
  if (!reply || !reply->text) return std::nullopt;

  auto entry = decode_entry(*reply->text, key);
  if (!entry) {
    std::ignore = client_.run({"UNLINK", name});
    counters_.record(Event::Kind::damaged, Tier::redis, fmt::format("dropped {}: {}", name, entry.error()));
    return std::nullopt;
  }
  return Loaded{*std::move(entry), EncodedEntry(*reply->text)};
}

void RedisTier::store(const Digest& key, const EncodedEntry& entry) {
  if (entry.size() > max_entry_bytes_) return;
  RedisCommands commands;
  commands.add_set(name_of(key), entry.pieces(), expiry_);
  if (client_.run_all(commands)) counters_.record(Event::Kind::write, Tier::redis);
}

void RedisTier::purge(Purge& purge) {
  const RedisResult<> purged =
      purge.selection.key ? purge_among({*purge.selection.key}, purge) : purge_all_selected(purge);
  if (!purged) purge.failures.push_back("cannot purge Redis: " + purged.error());
}

void RedisTier::describe(TierStatistics& statistics) const {
  statistics.enabled = true;
  statistics.healthy = client_.is_up();
}

RedisResult<> RedisTier::purge_all_selected(Purge& purge) {
  std::string cursor = "0";
  do {
    ASSIGN_OR_RETURN(const RedisReply page,
                     client_.run({"SCAN", cursor, "MATCH", prefix_ + "*", "COUNT", "500"}));
    if (page.items.size() != 2 || !page.items[0].text)
      return std::unexpected("its answer to SCAN is malformed");
    cursor = page.items[0].text->view();

    std::vector<Digest> keys;
    for (const RedisReply& name : page.items[1].items) {
      if (!name.text || !name.text->view().starts_with(prefix_)) continue;
      if (const auto key = Digest::from_hex(name.text->view().substr(prefix_.size()))) keys.push_back(*key);
    }
    RETURN_IF_ERROR(purge_among(std::move(keys), purge));
  } while (cursor != "0");
  return {};
}

RedisResult<> RedisTier::purge_among(std::vector<Digest> keys, Purge& purge) {
  if (purge.selection.sdk_version) {
    ASSIGN_OR_RETURN(keys, select_by_head(keys, purge));
  }
  RedisCommands removals;
  for (const Digest& key : keys) removals.add({"UNLINK", name_of(key)});
  ASSIGN_OR_RETURN(const auto replies, client_.run_all(removals));
  for (size_t i = 0; i < keys.size(); ++i) {
    if (replies[i].number > 0) purge.removed.insert(keys[i]);
  }
  return {};
}

RedisResult<std::vector<Digest>> RedisTier::select_by_head(const std::vector<Digest>& keys,
                                                           const Purge& purge) {
  RedisCommands reads;
  for (const Digest& key : keys)
    reads.add({"GETRANGE", name_of(key), "0", std::to_string(kEntryHeadBytes - 1)});
  ASSIGN_OR_RETURN(const auto heads, client_.run_all(reads));
  std::vector<Digest> selected;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (purge.selects_head(heads[i].text.value_or(Bytes()).view())) selected.push_back(keys[i]);
  }
  return selected;
}

}  // namespace neutrond::cache

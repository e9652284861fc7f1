#include "server/cache/redis/redis_tier.h"

namespace neutrond::cache {
namespace {

std::optional<Digest> key_in(std::string_view name) {
  return Digest::from_hex(name.substr(name.rfind(':') + 1));
}

}  // namespace

RedisTier::RedisTier(RedisClient& client, std::string_view kind, const RedisConfig& config,
                     Counters& counters)
    : client_(client),
      layout_(config.signing_keys),
      prefix_(layout_.name_of(kind) + ':'),
      plain_prefix_(RedisLayout().name_of(kind) + ':'),
      expiry_(config.expiry),
      max_entry_bytes_(config.max_entry_bytes),
      counters_(counters) {}

std::optional<RedisTier::Loaded> RedisTier::load(const Digest& key) {
  const std::string name = name_of(key);
  const auto reply = read(name);
  if (!reply || !reply->text) return std::nullopt;

  const std::optional<Bytes> stored = layout_.unseal(name, *reply->text);
  auto entry =
      stored ? decode_entry(*stored, key)
             : std::unexpected("its signature is wrong, so it was changed or its writer has another key");
  if (!entry) {
    std::ignore = client_.attempt({"UNLINK", name});
    counters_.record(Event::Kind::damaged, Tier::redis, fmt::format("dropped {}: {}", name, entry.error()));
    return std::nullopt;
  }
  return Loaded{*std::move(entry), EncodedEntry(*stored)};
}

void RedisTier::store(const Digest& key, const EncodedEntry& entry) {
  if (entry.size() <= max_entry_bytes_ && client_.takes_writes()) std::ignore = write(key, entry);
}

void RedisTier::purge(Purge& purge) {
  RedisResult<> purged = purge_under(prefix_, purge);
  // Or signing them later would bring the purged ones back.
  if (purged && layout_.is_signed()) purged = purge_under(plain_prefix_, purge);
  if (!purged) purge.failures.push_back("cannot purge Redis: " + purged.error());
}

RedisResult<uint64_t> RedisTier::sign_plain_entries() {
  std::set<Digest> copied;
  RETURN_IF_ERROR(client_.scan(plain_prefix_, [&](const std::vector<std::string>& names) -> RedisResult<> {
    for (const std::string& name : names) {
      ASSIGN_OR_RETURN(const RedisReply reply, client_.run({"GET", name}));
      const std::optional<Digest> key = key_in(name);
      if (!key || !reply.text || !decode_entry(*reply.text, *key)) continue;
      ASSIGN_OR_RETURN(const RedisReply newer, client_.run({"GETRANGE", name_of(*key), "0", "0"}));
      if (newer.text.value_or(Bytes()).empty()) RETURN_IF_ERROR(write(*key, EncodedEntry(*reply.text)));
      copied.insert(*key);
    }
    return {};
  }));
  return copied.size();
}

void RedisTier::describe(TierStatistics& statistics) const {
  statistics.enabled = true;
  statistics.fault = client_.fault();
  statistics.healthy = statistics.fault.empty();
}

RedisResult<RedisReply> RedisTier::read(const std::string& name) {
  // GETEX counts as a write.
  if (client_.takes_writes()) {
    if (auto reply = client_.attempt({"GETEX", name, "EX", std::to_string(expiry_.count())})) return reply;
  }
  return client_.run({"GET", name});
}

RedisResult<> RedisTier::write(const Digest& key, const EncodedEntry& entry) {
  const std::string name = name_of(key);
  RedisCommands commands;
  commands.add_set(name, layout_.seal(name, entry.pieces()), expiry_);
  RETURN_IF_ERROR(client_.run_all(commands));
  counters_.record(Event::Kind::write, Tier::redis);
  return {};
}

RedisResult<> RedisTier::purge_under(const std::string& prefix, Purge& purge) {
  if (purge.selection.key) return purge_among({prefix + purge.selection.key->hex()}, purge);
  return client_.scan(prefix,
                      [&](const std::vector<std::string>& names) { return purge_among(names, purge); });
}

RedisResult<> RedisTier::purge_among(std::vector<std::string> names, Purge& purge) {
  std::erase_if(names, [](const std::string& name) { return !key_in(name); });
  if (purge.selection.sdk_version) {
    ASSIGN_OR_RETURN(names, select_by_head(names, purge));
  }
  RedisCommands removals;
  for (const std::string& name : names) removals.add({"UNLINK", name});
  ASSIGN_OR_RETURN(const auto replies, client_.run_all(removals));
  for (size_t i = 0; i < names.size(); ++i) {
    if (replies[i].number > 0) purge.removed.insert(*key_in(names[i]));
  }
  return {};
}

RedisResult<std::vector<std::string>> RedisTier::select_by_head(const std::vector<std::string>& names,
                                                                const Purge& purge) {
  RedisCommands reads;
  for (const std::string& name : names)
    reads.add({"GETRANGE", name, "0", std::to_string(kEntryHeadBytes - 1)});
  ASSIGN_OR_RETURN(const auto heads, client_.run_all(reads));
  std::vector<std::string> selected;
  for (size_t i = 0; i < names.size(); ++i) {
    if (purge.selects_head(heads[i].text.value_or(Bytes()).view())) selected.push_back(names[i]);
  }
  return selected;
}

}  // namespace neutrond::cache

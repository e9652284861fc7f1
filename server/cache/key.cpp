#include "server/cache/key.h"

#include "server/cache/little_endian.h"

namespace neutrond::cache {
namespace {

/// Changing how fields are framed orphans every stored entry, and needs a new number here.
constexpr int kKeyFormat = 1;

}  // namespace

std::string_view name_of(Level level) { return level == Level::request ? "request" : "partition"; }

KeyBuilder::KeyBuilder(Level level, std::string_view tenant) : level_(level), account_(tenant) {
  number("key format", kKeyFormat).text("level", name_of(level)).text("tenant", tenant);
}

KeyBuilder& KeyBuilder::text(std::string_view tag, std::string_view value) { return field('t', tag, value); }

KeyBuilder& KeyBuilder::bytes(std::string_view tag, std::span<const uint8_t> value) {
  return field('b', tag, {reinterpret_cast<const char*>(value.data()), value.size()});
}

KeyBuilder& KeyBuilder::digest(std::string_view tag, const Digest& value) {
  return field('d', tag, value.raw());
}

KeyBuilder& KeyBuilder::number(std::string_view tag, int64_t value) {
  return field('n', tag, little_endian(value));
}

KeyBuilder& KeyBuilder::flag(std::string_view tag, bool value) { return field('f', tag, value ? "1" : "0"); }

KeyBuilder& KeyBuilder::sdk_version(std::string_view version) {
  sdk_version_ = version;
  return field('s', "sdk version", version);
}

KeyBuilder& KeyBuilder::account(std::string_view account) {
  account_ = account;
  return *this;
}

Key KeyBuilder::build() const { return {level_, hash_.digest(), sdk_version_, account_}; }

KeyBuilder& KeyBuilder::field(char type, std::string_view tag, std::string_view value) {
  hash_.update(std::string_view(&type, 1));
  hash_.update(little_endian(tag.size())).update(tag);
  hash_.update(little_endian(value.size())).update(value);
  return *this;
}

}  // namespace neutrond::cache

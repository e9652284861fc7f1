#include "server/daemon/toml_files.h"

#include <algorithm>
#include <filesystem>

#include "common/host/files.h"
#include "common/host/toml.h"
#include "server/daemon/settings.h"

namespace neutrond::startup {
namespace {

constexpr int64_t kFormatVersion = 1;
constexpr int64_t kMaxFileBytes = 4 << 20;
constexpr size_t kShortestSecret = 16;

/// toml11 counts lines from the file's start, so this is for errors, and not for each of many tokens.
std::string place_of(const std::string& path, const Toml& node) {
  return fmt::format("{}:{}", path, node.location().line());
}

/// Without its `format`.
Result<Toml> read_versioned(const std::string& path) {
  ASSIGN_OR_RETURN(const Bytes text, read_file(path, kMaxFileBytes));
  if (text.view().starts_with("\xFF\xFE") || text.view().starts_with("\xFE\xFF")) {
    return fail(ErrorCode::invalid_option, "{} is saved as UTF-16; save it as UTF-8", path);
  }
  auto table = parse_toml(text.view());
  if (!table) {
    const auto& [line, advice] = table.error();
    return fail(ErrorCode::invalid_option, "{}:{}: this is not valid TOML; {}", path, line, advice);
  }
  const Toml* version = find_key(*table, "format");
  if (version == nullptr || !version->is_integer())
    return fail(ErrorCode::invalid_option, "{} must begin with `format = {}`, without quotes", path,
                kFormatVersion);
  if (version->as_integer() != kFormatVersion) {
    return fail(ErrorCode::invalid_option, "{} has format {}, and this neutrond reads format {}", path,
                version->as_integer(), kFormatVersion);
  }
  table->as_table().erase("format");
  return *std::move(table);
}

std::optional<std::string> scalar_text(const Toml& node) {
  if (node.is_integer()) return std::to_string(node.as_integer());
  if (node.is_floating()) return fmt::format("{:f}", node.as_floating());
  if (node.is_boolean()) return node.as_boolean() ? "true" : "false";
  return text_of(&node);
}

Result<SettingValue> value_in(const Toml& node, const Setting& setting, const std::string& path) {
  SettingValue given{fmt::format("{}: {}", place_of(path, node), setting.name)};
  const bool is_list = node.is_array() && setting.form == Setting::Form::programs;
  for (const Toml& item : is_list ? std::span(node.as_array()) : std::span(&node, 1)) {
    auto text = scalar_text(item);
    if (!text)
      return fail(ErrorCode::invalid_option, "{} takes one text, number or truth value", given.origin);
    const bool names_file = (setting.form == Setting::Form::path && !text->empty()) ||
                            (setting.form == Setting::Form::programs && text->contains('/'));
    if (names_file) *text = std::filesystem::path(path).parent_path() / expand_home(*text);
    given.values.push_back(*text);
  }
  return given;
}

Result<Digest> token_digest(const Toml& token) {
  const auto secret = text_of(find_key(token, "secret"));
  const auto digest = text_of(find_key(token, "sha256"));
  if (secret.has_value() == digest.has_value())
    return fail(ErrorCode::invalid_option, "a token needs either `secret` or `sha256`, in quotes");
  if (digest) {
    if (const auto parsed = Digest::from_hex(*digest)) return *parsed;
    return fail(ErrorCode::invalid_option, "`sha256` must be 64 hexadecimal digits");
  }
  if (secret->size() < kShortestSecret ||
      !std::ranges::all_of(*secret, [](char c) { return c > ' ' && c <= '~'; })) {
    return fail(ErrorCode::invalid_option,
                "a secret needs at least {} ASCII characters and no spaces; `openssl rand -hex 32` makes one",
                kShortestSecret);
  }
  return sha256(*secret);
}

Result<> add_token(const Toml& token, Access& access) {
  for (const auto& [key, value] : token.as_table()) {
    if (key != "tenant" && key != "secret" && key != "sha256" && key != "admin")
      return fail(ErrorCode::invalid_option, "a token has only `tenant`, `secret`, `sha256` and `admin`");
  }
  const std::string tenant = text_of(find_key(token, "tenant")).value_or("");
  if (tenant.empty()) return fail(ErrorCode::invalid_option, "a token needs a `tenant`, in quotes");
  const Toml* admin = find_key(token, "admin");
  if (admin != nullptr && !admin->is_boolean())
    return fail(ErrorCode::invalid_option, "`admin` is true or false, without quotes");
  ASSIGN_OR_RETURN(const Digest digest, token_digest(token));
  if (access.tokens.emplace(digest, Caller{tenant, admin != nullptr && admin->as_boolean()}).second)
    return {};
  return fail(ErrorCode::invalid_option, "an earlier token has the same secret");
}

}  // namespace

Result<SettingValues> read_configuration(const std::string& path) {
  ASSIGN_OR_RETURN(const Toml table, read_versioned(path));
  SettingValues settings;
  for (const auto& [key, node] : table.as_table()) {
    const auto setting = std::ranges::find(settings_table(), key, &Setting::name);
    if (setting == settings_table().end()) {
      return fail(ErrorCode::invalid_option,
                  "{}: there is no setting '{}'; keys are the flags of `neutrond --help`, such as cache-dir",
                  place_of(path, node), key);
    }
    ASSIGN_OR_RETURN(settings[key], value_in(node, *setting, path));
  }
  return settings;
}

Result<Access> read_tokens(const std::string& path) {
  ASSIGN_OR_RETURN(const Toml table, read_versioned(path));
  const Toml* tokens = find_key(table, "token");
  if (tokens == nullptr || table.size() != 1 || !tokens->is_array() || tokens->as_array().empty() ||
      !std::ranges::all_of(tokens->as_array(), &Toml::is_table)) {
    return fail(ErrorCode::invalid_option,
                "{} must hold `format` and one or more [[token]] tables, and no more", path);
  }
  Access access;
  for (const Toml& token : tokens->as_array()) {
    if (const auto added = add_token(token, access); !added)
      return fail(ErrorCode::invalid_option, "{}: {}", place_of(path, token), added.error().message);
  }
  return access;
}

}  // namespace neutrond::startup

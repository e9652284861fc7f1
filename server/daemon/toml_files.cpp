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

std::string place_of(const std::string& path, const toml::node& node) {
  return fmt::format("{}:{}", path, node.source().begin.line);
}

/// Without its `format`.
Result<toml::table> read_versioned(const std::string& path) {
  ASSIGN_OR_RETURN(const Bytes text, read_file(path, kMaxFileBytes));
  if (text.view().starts_with("\xFF\xFE") || text.view().starts_with("\xFE\xFF")) {
    return fail(ErrorCode::invalid_option, "{} is saved as UTF-16; save it as UTF-8", path);
  }
  auto parsed = parse_toml(text.view());
  if (!parsed) {
    const TomlMistake& mistake = parsed.error();
    return fail(ErrorCode::invalid_option, "{}:{}:{}: this is not valid TOML; {}", path,
                mistake.position.line, mistake.position.column,
                mistake.quotes_text ? "write each key once, and put text in quotes, as in key = \"text\""
                                    : mistake.description);
  }
  toml::table table = std::move(*parsed);
  const auto version = table["format"].value_exact<int64_t>();
  if (!version)
    return fail(ErrorCode::invalid_option, "{} must begin with `format = {}`, without quotes", path,
                kFormatVersion);
  if (*version != kFormatVersion) {
    return fail(ErrorCode::invalid_option, "{} has format {}, and this neutrond reads format {}", path,
                *version, kFormatVersion);
  }
  table.erase("format");
  return table;
}

std::optional<std::string> scalar_text(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{:f}", number->get());
  if (const auto* toggle = node.as_boolean()) return toggle->get() ? "true" : "false";
  return std::nullopt;
}

Result<Given> given_by(const toml::node& node, const Setting& setting, const std::string& path) {
  Given given{fmt::format("{}: {}", place_of(path, node), setting.name)};
  std::vector<const toml::node*> items;
  if (node.is_array() && setting.form == Setting::Form::programs) {
    for (const toml::node& item : *node.as_array()) items.push_back(&item);
  } else {
    items.push_back(&node);
  }
  for (const toml::node* item : items) {
    auto text = scalar_text(*item);
    if (!text)
      return fail(ErrorCode::invalid_option, "{} takes one text, number or truth value", given.origin);
    const bool names_file = (setting.form == Setting::Form::path && !text->empty()) ||
                            (setting.form == Setting::Form::programs && text->contains('/'));
    if (names_file) *text = std::filesystem::path(path).parent_path() / expand_home(*text);
    given.values.push_back(*text);
  }
  return given;
}

Result<cache::Digest> token_digest(const toml::table& token, const std::string& place) {
  const auto secret = token["secret"].value_exact<std::string>();
  const auto digest = token["sha256"].value_exact<std::string>();
  if (secret.has_value() == digest.has_value()) {
    return fail(ErrorCode::invalid_option, "{}: a token needs either `secret` or `sha256`, in quotes", place);
  }
  if (digest) {
    if (const auto parsed = cache::Digest::from_hex(*digest)) return *parsed;
    return fail(ErrorCode::invalid_option, "{}: `sha256` must be 64 hexadecimal digits", place);
  }
  if (secret->size() < kShortestSecret ||
      !std::ranges::all_of(*secret, [](char c) { return c > ' ' && c <= '~'; })) {
    return fail(
        ErrorCode::invalid_option,
        "{}: a secret needs at least {} ASCII characters and no spaces; `openssl rand -hex 32` makes one",
        place, kShortestSecret);
  }
  return cache::sha256(*secret);
}

Result<rpc::Caller> token_owner(const toml::table& token, const std::string& place) {
  for (const auto& [key, value] : token) {
    if (key != "tenant" && key != "secret" && key != "sha256" && key != "admin") {
      return fail(ErrorCode::invalid_option, "{}: a token has only `tenant`, `secret`, `sha256` and `admin`",
                  place);
    }
  }
  const std::string tenant = token["tenant"].value_exact<std::string>().value_or("");
  if (tenant.empty())
    return fail(ErrorCode::invalid_option, "{}: a token needs a `tenant`, in quotes", place);
  if (token.contains("admin") && !token["admin"].is_boolean()) {
    return fail(ErrorCode::invalid_option, "{}: `admin` is true or false, without quotes", place);
  }
  return rpc::Caller{tenant, token["admin"].value_or(false)};
}

}  // namespace

Result<GivenSettings> read_configuration(const std::string& path) {
  ASSIGN_OR_RETURN(const toml::table table, read_versioned(path));
  GivenSettings settings;
  for (const auto& [key, node] : table) {
    const auto setting = std::ranges::find(settings_table(), key.str(), &Setting::name);
    if (setting == settings_table().end()) {
      return fail(ErrorCode::invalid_option,
                  "{}: there is no setting '{}'; keys are the flags of `neutrond --help`, such as cache-dir",
                  place_of(path, node), key.str());
    }
    ASSIGN_OR_RETURN(settings[std::string(key.str())], given_by(node, *setting, path));
  }
  return settings;
}

Result<rpc::Access> read_tokens(const std::string& path) {
  ASSIGN_OR_RETURN(const toml::table table, read_versioned(path));
  const toml::array* tokens = table["token"].as_array();
  if (tokens == nullptr || !tokens->is_array_of_tables() || table.size() != 1) {
    return fail(ErrorCode::invalid_option,
                "{} must hold `format` and one or more [[token]] tables, and no more", path);
  }
  rpc::Access access;
  for (const toml::node& token : *tokens) {
    const std::string place = place_of(path, token);
    ASSIGN_OR_RETURN(rpc::Caller owner, token_owner(*token.as_table(), place));
    ASSIGN_OR_RETURN(const cache::Digest digest, token_digest(*token.as_table(), place));
    if (!access.tokens.emplace(digest, std::move(owner)).second) {
      return fail(ErrorCode::invalid_option, "{}: an earlier token has the same secret", place);
    }
  }
  return access;
}

}  // namespace neutrond::startup

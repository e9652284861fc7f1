#include <fmt/format.h>
#include <utf8.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <toml/get.hpp>

#include "client/board/board.h"
#include "common/base/quantities.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/host/toml.h"
#include "shipped_profiles.h"

namespace neutrond::board {
namespace {

constexpr int64_t kProfileFormat = 1;
constexpr size_t kMaxProfileBytes = 32 << 10;
constexpr std::array<std::string_view, 11> kProfileKeys{
    "format",          "name",          "sdk",
    "executorch",      "program_bytes", "method_pool_bytes",
    "temp_pool_bytes", "kernels",       "weight_streaming",
    "input_bytes",     "output_bytes"};

/// Windows PowerShell writes UTF-16. Throws utf8::exception.
std::string as_utf8(std::string_view text) {
  const bool little_endian = text.starts_with("\xFF\xFE");
  if (!little_endian && !text.starts_with("\xFE\xFF")) return std::string(text);
  std::u16string units;
  for (size_t at = 0; at + 1 < text.size(); at += 2) {
    const uint8_t high = text[at + little_endian];
    const uint8_t low = text[at + !little_endian];
    units += static_cast<char16_t>(high << 8 | low);
  }
  return utf8::utf16to8(units);
}

class ProfileReader {
 public:
  ProfileReader(const Toml& table, std::string_view file_name) : table_(table), file_name_(file_name) {}

  Result<Profile> read() const {
    RETURN_IF_ERROR(check_keys());
    Profile profile;
    ASSIGN_OR_RETURN(profile.name,
                     value_or("name", std::filesystem::path(file_name_).stem().string(), "text in quotes"));
    ASSIGN_OR_RETURN(profile.sdk, version("sdk", "3.2.0"));
    ASSIGN_OR_RETURN(profile.executorch, version("executorch", "1.4.1"));
    ASSIGN_OR_RETURN(profile.program_bytes, size("program_bytes"));
    ASSIGN_OR_RETURN(profile.method_pool_bytes, size("method_pool_bytes"));
    ASSIGN_OR_RETURN(profile.temp_pool_bytes, size("temp_pool_bytes"));
    ASSIGN_OR_RETURN(profile.weight_streaming, value_or("weight_streaming", false, "true or false"));
    if (find_key(table_, "input_bytes") != nullptr) {
      ASSIGN_OR_RETURN(profile.input_bytes, size("input_bytes"));
    }
    if (find_key(table_, "output_bytes") != nullptr) {
      ASSIGN_OR_RETURN(profile.output_bytes, size("output_bytes"));
    }
    if (const Toml* listed = find_key(table_, "kernels")) {
      ASSIGN_OR_RETURN(profile.kernels, kernels(*listed));
    }
    return profile;
  }

 private:
  std::unexpected<Error> wrong(const Toml& node, std::string_view key, std::string_view wanted) const {
    return fail(ErrorCode::invalid_option, "{}:{}: {} must be {}", file_name_, node.location().line(), key,
                wanted);
  }

  Result<const Toml*> required(const std::string& key, std::string_view example) const {
    if (const Toml* node = find_key(table_, key)) return node;
    return fail(ErrorCode::invalid_option, "{}: the board profile needs a line such as {} = \"{}\"",
                file_name_, key, example);
  }

  /// A misspelt key would otherwise turn its check off.
  Result<> check_keys() const {
    ASSIGN_OR_RETURN(const int64_t format, value_or("format", kProfileFormat, "a whole number"));
    if (format != kProfileFormat) {
      return fail(ErrorCode::invalid_option,
                  "{}: the board profile has format {}, and this neutronc reads format {}", file_name_,
                  format, kProfileFormat);
    }
    for (const auto& [key, node] : table_.as_table()) {
      if (std::ranges::find(kProfileKeys, key) == kProfileKeys.end()) {
        return fail(ErrorCode::invalid_option, "{}:{}: unknown key '{}'; a board profile has {}", file_name_,
                    node.location().line(), terminal_line(key), fmt::join(kProfileKeys, ", "));
      }
    }
    return {};
  }

  template <typename T>
  Result<T> value_or(const std::string& key, T absent, std::string_view wanted) const {
    const Toml* node = find_key(table_, key);
    if (node == nullptr) return absent;
    if (node->type() == Toml(absent).type()) return toml::get<T>(*node);
    return wrong(*node, key, wanted);
  }

  Result<std::string> version(const std::string& key, std::string_view example) const {
    ASSIGN_OR_RETURN(const Toml* node, required(key, example));
    std::string text(trimmed_text(text_of(node).value_or("")));
    if (text.starts_with('v')) text.erase(0, 1);
    const std::optional<Version> parsed = Version::parse(text);
    const auto in_version = [](uint8_t c) {
      return std::isalnum(c) != 0 || c == '.' || c == '+' || c == '-';
    };
    if (parsed && text.starts_with(parsed->text()) && std::ranges::all_of(text, in_version)) return text;
    return wrong(*node, key, fmt::format("a version with three numbers, in quotes, such as \"{}\"", example));
  }

  Result<int64_t> size(const std::string& key) const {
    ASSIGN_OR_RETURN(const Toml* node, required(key, "512 KiB"));
    if (node->is_integer() && node->as_integer() >= 0) return node->as_integer();
    if (const auto bytes = parse_size(text_of(node).value_or(""))) return *bytes;
    return wrong(*node, key, "a number of bytes, or a size in quotes such as \"512 KiB\"");
  }

  Result<std::vector<std::string>> kernels(const Toml& listed) const {
    constexpr std::string_view kWanted = R"(a list of names such as ["aten::add.out", "aten::mul.out"])";
    if (!listed.is_array()) return wrong(listed, "kernels", kWanted);
    std::vector<std::string> names;
    for (const Toml& item : listed.as_array()) {
      const std::string name(trimmed_text(text_of(&item).value_or("")));
      if (name.empty() || name.find_first_of(", ") != std::string::npos)
        return wrong(item, "kernels", kWanted);
      // ExecuTorch's own kernel lists leave out this namespace.
      names.push_back(name.contains("::") ? name : "aten::" + name);
    }
    return names;
  }

  const Toml& table_;
  std::string_view file_name_;
};

}  // namespace

Result<Profile> parse_profile(std::string_view text, std::string_view file_name) try {
  if (text.size() > kMaxProfileBytes) {
    return fail(ErrorCode::invalid_option,
                "{}: a board profile is a TOML file of at most {}, and this has {}", file_name,
                size_text(kMaxProfileBytes), size_text(std::ssize(text)));
  }
  const auto table = parse_toml(as_utf8(text));
  if (!table) {
    return fail(ErrorCode::invalid_option, "{}:{}: the board profile is not valid TOML; {}", file_name,
                table.error().line, table.error().advice);
  }
  return ProfileReader(*table, file_name).read();
} catch (const utf8::exception&) {
  return fail(ErrorCode::invalid_option, "{}: the board profile is not valid UTF-16", file_name);
}

Result<Profile> model_runner_profile() { return parse_profile(kModelRunnerProfile, kModelRunner); }

}  // namespace neutrond::board

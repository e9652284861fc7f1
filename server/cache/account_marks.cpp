#include "server/cache/account_marks.h"

#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

namespace neutrond::cache {

AccountMarks::AccountMarks(Directory& directory, std::string_view tier_folder)
    : disk_(directory.disk()), folder_(directory.path_of(fmt::format("accounts/{}", tier_folder))) {}

AccountMarks::Accounts AccountMarks::read() {
  Accounts accounts;
  for (const FileInfo& file : disk_.list(folder_).value_or(std::vector<FileInfo>())) {
    const size_t dot = file.name.find('.');
    if (dot == std::string::npos) continue;
    const auto key = Digest::from_hex(std::string_view(file.name).substr(0, dot));
    const auto account = boost::urls::make_pct_string_view(std::string_view(file.name).substr(dot + 1));
    if (!key || !account) continue;
    if (!accounts.emplace(*key, account->decode()).second) remove(*key, account->decode());
  }
  return accounts;
}

void AccountMarks::add(const Digest& key, const std::string& account) {
  if (account.empty()) return;
  const std::string path = path_of(key, account);
  if (is_missing(disk_.create(path, {})) && disk_.make_directory(folder_))
    std::ignore = disk_.create(path, {});
}

void AccountMarks::remove(const Digest& key, const std::string& account) {
  if (!account.empty()) std::ignore = disk_.remove(path_of(key, account));
}

std::string AccountMarks::path_of(const Digest& key, const std::string& account) const {
  return fmt::format("{}/{}.{}", folder_, key.hex(),
                     boost::urls::encode(account, boost::urls::unreserved_chars));
}

}  // namespace neutrond::cache

#include "server/cache/labels.h"

#include <algorithm>

namespace neutrond::cache {
namespace {

/// One part for each Change, in its order. A later release may add parts, but not move these.
Parts record_of(const Fingerprint& fingerprint) {
  Parts parts;
  for (const Digest& digest :
       {fingerprint.program.weights, fingerprint.program.graph, sha256(fingerprint.options),
        sha256(fingerprint.sdk), sha256(fingerprint.compiler)}) {
    parts.emplace_back(std::string(digest.raw()));
  }
  return parts;
}

}  // namespace

MissExplanation compare_and_remember(Tiers& labels, std::string_view tenant, std::string_view label,
                                     const Fingerprint& now) {
  if (label.empty()) return {};
  const Entry record{.key = KeyBuilder(Level::request, tenant).text("label", label).build(),
                     .parts = record_of(now)};
  const std::optional<Entry> last = labels.find_latest(record.key);
  labels.store(record);
  if (!last) return {};

  MissExplanation explanation{.seen_before = true};
  for (size_t i = 0; i < std::min(record.parts.size(), last->parts.size()); ++i) {
    if (record.parts[i] != last->parts[i]) explanation.changes.push_back(static_cast<Change>(i));
  }
  return explanation;
}

std::string_view name_of(Change change) {
  switch (change) {
    case Change::weights: return "weights";
    case Change::graph: return "graph";
    case Change::options: return "options";
    case Change::sdk: return "sdk";
    case Change::compiler: return "compiler";
  }
  return {};
}

std::string MissExplanation::text() const {
  if (!seen_before) return {};
  if (changes.empty()) return "the last result was evicted or purged, or only names changed";
  std::string clause;
  for (size_t i = 0; i < changes.size(); ++i) {
    if (i > 0) clause += i + 1 == changes.size() ? " and " : ", ";
    clause += fmt::format("the {}", changes[i] == Change::sdk ? "SDK" : name_of(changes[i]));
  }
  return clause + " changed";
}

}  // namespace neutrond::cache

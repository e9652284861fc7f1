#include <algorithm>

#include "client/board/board.h"
#include "common/formats/payload/payload.h"
#include "compiler/payload/compose.h"
#include "server/cache/checksum.h"
#include "server/cache/entry.h"
#include "tests/fuzz/targets.h"

namespace neutrond::fuzz {
namespace {

void expect_safe_for_a_terminal(std::string_view text) {
  const auto is_control = [](uint8_t c) { return (c < ' ' && c != '\n') || c == 0x7F; };
  expect(std::ranges::none_of(text, is_control), "text for a terminal holds no control characters");
}

void explain(const inspect::Inspection& file, const board::Profile& profile) {
  const board::Verdict verdict = board::check(profile, file);
  expect_safe_for_a_terminal(inspect::to_text(file) + board::to_text(profile, verdict));
  board::to_json(profile, verdict, file);
}

/// The input is what the converter was given and then what it made, or one model that stands for both.
void judge(const Bytes& input) {
  const size_t second = input.view().find("TFL3", 8);
  const size_t split = second == std::string_view::npos ? 0 : second - 4;
  const Bytes converted = input.slice(split, input.size() - split);
  const auto verdict = judge_conversion(split > 0 ? input.slice(0, split) : input, converted);
  const auto* taken = verdict ? std::get_if<Accepted>(&*verdict) : nullptr;
  if (taken == nullptr) return;
  const PartitionReport partition{.inputs = std::vector<Port>(taken->input_ports.size()),
                                  .outputs = std::vector<Port>(taken->output_ports.size())};
  if (const Result<Bytes> payload = neutron_payload(partition, *taken)) {
    must(read_payload(*payload), "a payload reads back");
  }
}

}  // namespace

void inspect_file(const Bytes& file) {
  const board::Profile profile{.name = "board",
                               .sdk = "3.2.0",
                               .executorch = "1.4.1",
                               .program_bytes = 4096,
                               .method_pool_bytes = 4096,
                               .temp_pool_bytes = 4096,
                               .kernels = {{"aten::add.out"}}};
  if (const Result<inspect::Inspection> found = inspect::inspect(file); accepted(found))
    explain(*found, profile);
}

void run_tflite(const Bytes& input) {
  if (const Result<LiteRtFile> model = read_litert_file(input); accepted(model)) {
    accepted(read_neutron_graphs(*model));
  }
  judge(input);
  inspect_file(input);
}

void run_payload(const Bytes& input) {
  accepted(read_payload(input));
  inspect_file(input);
}

void run_cache_entry(const Bytes& input) {
  const std::optional<cache::Key> key = cache::peek_key(input.view().substr(0, cache::kEntryHeadBytes));
  const Digest digest = key ? key->digest : Digest();

  // No fuzzer guesses a checksum, so the input gets the right one.
  std::string body(input.view().substr(0, input.size() - std::min(input.size(), cache::kChecksumSize)));
  const Bytes stored(body + cache::checksum(Bytes(body)));
  expect(input == stored || !cache::decode_entry(input, digest), "a wrong checksum is noticed");
  const auto entry = cache::decode_entry(stored, digest);
  if (!entry) return;

  std::string encoded;
  const cache::EncodedEntry pieces(*entry);
  for (const Bytes& piece : pieces.pieces()) encoded += piece.view();
  const auto again = cache::decode_entry(Bytes(std::move(encoded)), digest);
  expect(again && again->parts == entry->parts && again->compute_time == entry->compute_time,
         "an entry round-trips");
}

void run_board_profile(const Bytes& input) {
  const Result<board::Profile> profile = board::parse_profile(input.view(), "board.toml");
  if (!accepted(profile)) return;
  accepted(board::toolchain_for(*profile, ""));
  explain({.file_bytes = 100, .methods = {{.arena_bytes = 100}}, .cpu_operators = {"aten::add.out"}},
          *profile);
}

}  // namespace neutrond::fuzz

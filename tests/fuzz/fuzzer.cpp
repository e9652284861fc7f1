// The libFuzzer program: fuzzer --target=NAME [libFuzzer's flags and folders]

#include <algorithm>
#include <span>

#include "compiler/graph/text/verifier.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

using namespace neutrond;

const fuzz::Target* target = nullptr;

Bytes copy_of(const uint8_t* data, size_t size) { return Bytes(std::vector<uint8_t>(data, data + size)); }

std::optional<Bytes> with_another_graph(const Bytes& input, uint32_t seed) {
  Result<Program> program = target->format->read(input);
  if (!program) return std::nullopt;
  fuzz::mutate(*program, seed);
  if (!verify(*program)) return std::nullopt;
  const Result<Bytes> output = target->format->write(*program);
  return output ? std::optional(*output) : std::nullopt;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  // libFuzzer ignores flags that start with two dashes.
  constexpr std::string_view kFlag = "--target=";
  for (const std::string_view word : std::span(*argv, *argc)) {
    if (word.starts_with(kFlag)) target = fuzz::find_target(word.substr(kFlag.size()));
  }
  if (target != nullptr) return 0;
  std::fputs("fuzzer: pass --target=NAME, with one of:", stderr);
  for (const fuzz::Target& known : fuzz::kTargets) std::fputs(fmt::format(" {}", known.name).c_str(), stderr);
  std::fputs("\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target->run(copy_of(data, size));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  if (target->format != nullptr && seed % 2 == 0) {
    const std::optional<Bytes> changed = with_another_graph(copy_of(data, size), seed);
    if (changed && changed->size() <= max_size) return std::ranges::copy(changed->span(), data).out - data;
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

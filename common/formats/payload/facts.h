#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace neutrond {

/// The backend ids of a .pte's delegates. A board knows only the first.
inline constexpr std::string_view kNeutronBackend = "NeutronBackend";
inline constexpr std::string_view kReferenceBackend = "NeutronReferenceBackend";

/// The chip that a request or a board profile means if it names none.
inline constexpr std::string_view kDefaultChip = "imxrt700";

/// What NXP's converter says about one NeutronGraph. Every figure is reported by the SDK.
struct ConverterFacts {
  std::string converter_version;  // "3.2.1+0X0bcd547b"; empty if the converter did not say.
  std::string converter_build;    // "0X0bcd547b". Microcode from before SDK 3.0 names only this.
  int payload_version = 0;
  int64_t microcode_bytes = 0;
  int64_t weight_bytes = 0;
  int64_t kernel_bytes = 0;
  // The runtime takes these four from its temp pool during a call.
  int64_t scratch_bytes = 0;
  int64_t profile_bytes = 0;
  int64_t debug_bytes = 0;
  int64_t streaming_bytes = 0;  // The SRAM into which weights are streamed.
};

}  // namespace neutrond

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "client/board/board.h"
#include "common/base/text.h"
#include "common/formats/pte/cpu_kernels.h"

namespace neutrond::board {
namespace {

// The first ExecuTorch releases whose Neutron runtime reads each thing.
constexpr Version kFirstRuntime{1, 0, 0};
constexpr Version kReadsPayloadVersion1{1, 1, 0};
constexpr Version kReadsStreamingSizes{1, 2, 0};

/// "3.2.1+0X0bcd547b" as "3.2.1" and "0x0bcd547b". Either may be empty.
struct SdkName {
  std::string release;
  std::string build;

  static SdkName of(std::string_view version) {
    std::string text(version);
    std::ranges::transform(text, text.begin(), [](uint8_t c) { return std::tolower(c); });
    const size_t plus = text.find('+');
    return {text.substr(0, plus), plus == std::string::npos ? "" : text.substr(plus + 1)};
  }

  bool contradicts(const SdkName& other) const {
    const auto differ = [](const std::string& a, const std::string& b) {
      return !a.empty() && !b.empty() && a != b;
    };
    return differ(release, other.release) || differ(build, other.build);
  }
};

bool has_spec(const inspect::Partition& partition, std::string_view key) {
  return std::ranges::any_of(partition.compile_specs,
                             [&](const auto& spec) { return spec.first == key && spec.second == "True"; });
}

bool has_channels_last_argument(const inspect::Partition& partition) {
  const auto is_reordered = [](const inspect::Operand& operand) {
    return !std::ranges::is_sorted(operand.tensor.dim_order);
  };
  return std::ranges::any_of(partition.inputs, is_reordered) ||
         std::ranges::any_of(partition.outputs, is_reordered);
}

/// A damaged file's sizes would overflow an integer.
double bytes_of(const std::vector<inspect::Tensor>& tensors) {
  double sum = 0;
  for (const inspect::Tensor& tensor : tensors) {
    auto bytes = static_cast<double>(tensor.element_bytes);
    for (const int64_t size : tensor.shape) bytes *= static_cast<double>(size);
    sum += bytes;
  }
  return sum;
}

class BoardCheck {
 public:
  BoardCheck(const Profile& profile, std::string_view compiled_with)
      : profile_(profile), compiled_with_(compiled_with), runtime_(Version::parse(profile.executorch)) {}

  Verdict run(const inspect::Inspection& file) && {
    if (!file.target.empty() && file.target != kDefaultChip) {
      refuse("the model was converted for {}, not for {}", file.target, kDefaultChip);
    }
    for (size_t i = 0; i < file.partitions.size(); ++i) check_partition(i, file.partitions[i]);
    if (file.file_bytes > profile_.program_bytes) {
      refuse(
          "the file has {} bytes, and the firmware has room for {}. Shrink the model, or raise program_bytes "
          "with "
          "the firmware's section",
          file.file_bytes, profile_.program_bytes);
    }
    if (file.kind == inspect::FileKind::program) {
      check_methods(file.methods);
      check_kernels(file.cpu_operators);
    } else {
      doubt("the method pool, the CPU kernels and the buffers for transposes: only a whole .pte tells them");
    }
    return std::move(verdict_);
  }

 private:
  template <typename... Args>
  void refuse(fmt::format_string<Args...> text, Args&&... args) {
    add(verdict_.mismatches, fmt::format(text, std::forward<Args>(args)...));
  }

  template <typename... Args>
  void doubt(fmt::format_string<Args...> text, Args&&... args) {
    add(verdict_.unchecked, fmt::format(text, std::forward<Args>(args)...));
  }

  /// What holds for every partition is said once.
  void add(std::vector<std::string>& findings, std::string finding) {
    if (said_.insert(finding).second) findings.push_back(std::move(finding));
  }

  void check_partition(size_t index, const inspect::Partition& partition) {
    if (partition.backend == kReferenceBackend) {
      refuse(
          "it comes from the reference toolchain, which makes no microcode. Compile it with --toolchain "
          "neutron@{}",
          SdkName::of(profile_.sdk).release);
    } else if (!partition.facts) {
      doubt("whether the firmware has the backend {}", partition.backend);
    } else {
      check_sdk(*partition.facts);
      check_runtime(partition);
      if (partition.temp_pool_bytes() > profile_.temp_pool_bytes) {
        refuse(
            "partition {} needs {} bytes of the temp pool, which has {}. The runtime would overrun it "
            "unnoticed; "
            "enlarge the pool, or shrink the model's largest tensors",
            index, partition.temp_pool_bytes(), profile_.temp_pool_bytes);
      }
    }
  }

  void check_sdk(const ConverterFacts& facts) {
    if (first_build_.empty()) first_build_ = facts.converter_build;
    if (facts.converter_build != first_build_) {
      refuse(
          "it has microcode of the SDK builds {} and {}, and a firmware has one driver. Compile the model "
          "from before it was delegated",
          first_build_, facts.converter_build);
    }
    const SdkName firmware = SdkName::of(profile_.sdk);
    // The installed SDK knows its release better than undocumented words of the microcode do.
    SdkName converter = SdkName::of(compiled_with_.empty() ? facts.converter_version : compiled_with_);
    if (converter.build.empty()) converter.build = SdkName::of("+" + facts.converter_build).build;
    // SDK 3 writes only payload version 1, and names its release in the microcode.
    const bool is_older = converter.release.empty() && facts.payload_version == 0 &&
                          Version::parse(firmware.release) >= Version{3, 0, 0};
    if (firmware.contradicts(converter) || is_older) {
      refuse(
          "the microcode comes from SDK {} (build {}), and the firmware has {}. It may load and give wrong "
          "answers; "
          "compile with the firmware's SDK",
          converter.release.empty() ? "of an unnamed release" : converter.release, converter.build,
          profile_.sdk);
    } else if (converter.release.empty() && firmware.build.empty()) {
      doubt("the SDK: the microcode names only its build, {}. Give the profile's sdk with its build",
            converter.build);
    }
  }

  void check_runtime(const inspect::Partition& partition) {
    const auto needs = [&](bool used, std::string_view feature, Version first) {
      if (!used || !runtime_ || *runtime_ >= first) return;
      refuse("{} needs ExecuTorch {} or later, and the firmware has {}", feature, first.text(),
             profile_.executorch);
    };
    const bool streams =
        partition.facts->streaming_bytes > 0 || has_spec(partition, "fetch_constants_to_sram");
    needs(true, "a Neutron payload", kFirstRuntime);
    needs(partition.facts->payload_version == 1, "payload version 1", kReadsPayloadVersion1);
    // The runtime of 1.0 transposes a flagged argument whatever its dim order.
    needs(has_channels_last_argument(partition), "a channels-last delegate argument", kReadsPayloadVersion1);
    needs(streams, "weight streaming", kReadsStreamingSizes);
    needs(partition.facts->profile_bytes > 0, "profiling", kFirstProfilingExecuTorch);
    if (const auto sdk = Version::parse(profile_.sdk);
        partition.facts->profile_bytes > 0 && sdk && *sdk < kFirstProfilingSdk) {
      refuse("profiling needs SDK {} or later, and the firmware has {}", kFirstProfilingSdk.text(),
             profile_.sdk);
    }
    if (streams && !profile_.weight_streaming) {
      refuse(
          "it streams its weights, and the firmware cannot. Compile without --fetch-constants-to-sram, or "
          "build "
          "the firmware with EXTERNAL_MEM");
    }
  }

  void check_methods(const std::vector<inspect::Method>& methods) {
    int64_t together = 0;
    for (const inspect::Method& method : methods) {
      check_buffer(method, "inputs", bytes_of(method.inputs), profile_.input_bytes);
      check_buffer(method, "outputs", bytes_of(method.outputs), profile_.output_bytes);
      if (method.kernel_temp_pool_bytes > profile_.temp_pool_bytes) {
        refuse(
            "a CPU kernel of the method {} needs {} bytes of the temp pool, which has {}. Enlarge the pool",
            method.name, method.kernel_temp_pool_bytes, profile_.temp_pool_bytes);
      }
      if (method.arena_bytes > profile_.method_pool_bytes) {
        refuse(
            "the method {} needs {} bytes of the method pool, which has {}. Enlarge the pool, or try "
            "--int8-inputs",
            method.name, method.arena_bytes, profile_.method_pool_bytes);
      } else {
        together += method.arena_bytes;
      }
    }
    if (together > profile_.method_pool_bytes) {
      doubt("which methods are loaded at once: together they need {} bytes of the method pool", together);
    }
  }

  void check_buffer(const inspect::Method& method, std::string_view side, double bytes,
                    std::optional<int64_t> room) {
    if (!room || bytes <= static_cast<double>(*room)) return;
    refuse(
        "the {0} of the method {1} have {2:.0f} bytes, and the firmware's buffer for them has {3}. Enlarge "
        "it, or try --int8-{0}",
        side, method.name, bytes, *room);
  }

  bool has_kernel(const std::string& kernel) const {
    if (is_in_executorchs_core(kernel)) return true;
    if (profile_.kernels) return std::ranges::find(*profile_.kernels, kernel) != profile_.kernels->end();
    if (!runtime_ || !is_executorchs_kernel(kernel)) return true;
    const std::optional<Version> first = first_executorch_with(kernel);
    return first && *first <= *runtime_;
  }

  void check_kernels(std::vector<std::string> missing) {
    std::erase_if(missing, [&](const std::string& kernel) { return has_kernel(kernel); });
    if (missing.empty()) return;
    refuse(
        "the program would not load, because the firmware lacks the CPU kernels {}. Add them to its build, "
        "and to the profile's `kernels`",
        fmt::join(missing, ", "));
  }

  const Profile& profile_;
  std::string compiled_with_;
  std::optional<Version> runtime_;  // Unset if any release will do.
  std::string first_build_;
  std::set<std::string> said_;
  Verdict verdict_;
};

}  // namespace

Result<std::string> toolchain_for(const Profile& profile, std::string_view requested) {
  constexpr std::string_view kPrefix = "neutron@";
  // An SDK's distribution need not name its build, so check() compares that with the microcode's.
  const SdkName firmware = SdkName::of(profile.sdk);
  std::string toolchain = std::string(kPrefix) + firmware.release;
  if (requested.empty() || requested == "neutron" || toolchain.starts_with(std::string(requested) + ".")) {
    return toolchain;
  }
  if (requested.starts_with(toolchain) &&
      !firmware.contradicts(SdkName::of(requested.substr(kPrefix.size())))) {
    return std::string(requested);
  }
  return fail(ErrorCode::invalid_option, "the board {} needs the toolchain {}, not {}",
              terminal_line(profile.name), toolchain, terminal_line(requested));
}

Verdict check(const Profile& profile, const inspect::Inspection& file, std::string_view compiled_with) {
  return BoardCheck(profile, compiled_with).run(file);
}

std::string to_text(const Profile& profile, const Verdict& verdict) {
  std::string text =
      fmt::format("{} the board {}\n", verdict.fits() ? "Fits" : "Does not fit", terminal_line(profile.name));
  for (const std::string& mismatch : verdict.mismatches)
    text += fmt::format("  mismatch: {}\n", terminal_line(mismatch));
  for (const std::string& doubt : verdict.unchecked)
    text += fmt::format("  not checked: {}\n", terminal_line(doubt));
  return text;
}

std::string to_json(const Profile& profile, const Verdict& verdict, const inspect::Inspection& file) {
  return inspect::to_json(file, inspect::BoardFit{profile.name, verdict.mismatches, verdict.unchecked});
}

}  // namespace neutrond::board

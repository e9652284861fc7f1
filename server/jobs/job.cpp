#include "server/jobs/job.h"

#include <algorithm>

#include "common/base/quantities.h"
#include "common/formats/pte/cpu_kernels.h"
#include "server/report/gates.h"

namespace neutrond::jobs {
namespace {

constexpr size_t kMaxLabelBytes = 256;

/// Ignoring a newer client's setting would give it a result that it did not ask for.
Result<> check_understood(const v1::Job& job) {
  const auto has_unknown_fields = [](const auto& message) {
    return !message.GetReflection()->GetUnknownFields(message).empty();
  };
  if (has_unknown_fields(job) || has_unknown_fields(job.input()) || has_unknown_fields(job.options()) ||
      !v1::InputFormat_IsValid(job.input().format()) ||
      !v1::LayoutConversion_IsValid(job.options().layout_conversion()) ||
      !std::ranges::all_of(job.artifacts(), v1::ArtifactKind_IsValid)) {
    return fail(
        ErrorCode::invalid_option,
        "the request has a setting that this daemon does not know; upgrade the daemon, or leave it out");
  }
  return {};
}

Result<> check_size(uint64_t size, int64_t limit) {
  if (size <= static_cast<uint64_t>(limit)) return {};
  return std::unexpected(
      Error{.code = ErrorCode::limit_exceeded,
            .message =
                fmt::format("the model has {} bytes, and this daemon takes at most {} ({}); its --max-upload "
                            "sets the limit",
                            size, limit, size_text(limit)),
            .seen = std::to_string(size),
            .limit = std::to_string(limit)});
}

/// One spelling for options that mean the same.
v1::Options normalized(v1::Options options) {
  for (auto* names : {options.mutable_excluded_operators(), options.mutable_excluded_nodes(),
                      options.mutable_extra_kernels()}) {
    std::sort(names->begin(), names->end());
    names->erase(std::unique(names->begin(), names->end()), names->end());
  }
  if (options.target().empty()) options.set_target(Options{}.target);
  if (options.layout_conversion() == v1::LAYOUT_CONVERSION_NPU) options.clear_layout_conversion();
  return options;
}

Result<Options> compiler_options(const v1::Options& given) {
  const auto sdk = Version::parse(given.rules());
  if (!sdk && !given.rules().empty()) {
    return fail(ErrorCode::invalid_option, "the rules '{}' name no SDK release; write one such as {}",
                given.rules(), kNewestSdk.text());
  }
  const auto executorch = Version::parse(given.executorch());
  if (!executorch && !given.executorch().empty()) {
    return fail(ErrorCode::invalid_option, "'{}' names no ExecuTorch release; write one such as {}",
                given.executorch(), newest_executorch().text());
  }
  const bool on_cpu = given.layout_conversion() == v1::LAYOUT_CONVERSION_CPU;
  return Options{
      .target = given.target(),
      .sdk = sdk,
      .executorch = executorch,
      .extra_kernels = {given.extra_kernels().begin(), given.extra_kernels().end()},
      .keep_cpu_calls = given.keep_cpu_calls(),
      .excluded_operators = {given.excluded_operators().begin(), given.excluded_operators().end()},
      .excluded_nodes = {given.excluded_nodes().begin(), given.excluded_nodes().end()},
      .rewrites = !given.no_rewrites(),
      .int8_inputs = given.int8_inputs(),
      .int8_outputs = given.int8_outputs(),
      .channels_last_inputs = given.channels_last_inputs(),
      .channels_last_outputs = given.channels_last_outputs(),
      .layout_conversion = on_cpu ? LayoutConversion::cpu : LayoutConversion::npu,
      .converter = {.fetch_constants_to_sram = given.fetch_constants_to_sram(),
                    .dump_kernel_selection_code = given.dump_kernel_selection_code(),
                    .use_profiling = given.use_profiling()},
  };
}

/// An SDK brings its own rules, which would silently replace those that the caller named.
Result<> check_rules_agree(const Options& options, const ToolchainInfo& toolchain) {
  if (!options.sdk || !toolchain.sdk) return {};
  ASSIGN_OR_RETURN(const Target named, find_target(options.target, options.sdk));
  ASSIGN_OR_RETURN(const Target own, find_target(options.target, toolchain.sdk));
  if (named.rules == own.rules) return {};
  return fail(ErrorCode::invalid_option,
              "the rules of SDK {} are not those of the toolchain {}; name only one of the two, or the "
              "toolchain reference",
              options.sdk->text(), toolchain.name);
}

/// Serializing the whole message means that no new option can be forgotten here.
std::string canonical_form(v1::Options options) {
  options.clear_toolchain();  // Its identity is in the key.
  options.clear_diagnose();
  return options.SerializeAsString();
}

cache::Key request_key(const JobSpec& spec, std::string_view build_id) {
  cache::KeyBuilder key(cache::Level::request, spec.tenant);
  key.text("build", build_id)
      .flag("edge_graph", spec.edge_graph)
      .digest("input", spec.input_digest)
      .text("options", spec.canonical_options)
      .text("rules", spec.options.sdk ? spec.options.sdk->text() : "");
  if (spec.is_analysis()) return key.build();

  // These change only failures, but a call that wants them must not share a run that leaves them out.
  key.flag("diagnose", spec.policy.diagnose).flag("bundle", spec.policy.bundle);
  const ToolchainInfo& toolchain = spec.toolchain->info();
  return key.text("toolchain", toolchain.identity).sdk_version(toolchain.version).build();
}

}  // namespace

Result<JobSpec> check_job(const v1::Job& job, const Caller& caller, const Environment& environment) {
  RETURN_IF_ERROR(check_understood(job));
  RETURN_IF_ERROR(report::validate(job.gates()));
  RETURN_IF_ERROR(check_size(job.input().size(), environment.max_upload_bytes));
  const auto digest = Digest::from_raw(job.input().sha256());
  if (!digest) {
    return fail(ErrorCode::invalid_option, "input.sha256 has {} bytes; it must be the digest's 32 raw bytes",
                job.input().sha256().size());
  }
  if (job.label().size() > kMaxLabelBytes) {
    return fail(ErrorCode::invalid_option, "the label has {} bytes, and may have {}", job.label().size(),
                kMaxLabelBytes);
  }

  JobSpec spec{.tenant = caller.tenant,
               .account = caller.account,
               .label = job.label(),
               .edge_graph = job.input().format() == v1::INPUT_FORMAT_EDGE_GRAPH,
               .input_digest = *digest,
               .input_size = static_cast<int64_t>(job.input().size()),
               .gates = job.gates(),
               .bypass_cache = job.no_cache()};
  for (const int kind : job.artifacts()) spec.wanted.set(kind);
  if (job.artifacts().empty()) {
    spec.wanted.set(v1::ARTIFACT_KIND_PROGRAM).set(v1::ARTIFACT_KIND_REPORT).set(v1::ARTIFACT_KIND_PAYLOAD);
  }

  if (job.options().keep_cpu_calls() && !job.analyze_only()) {
    return fail(ErrorCode::invalid_option,
                "keep_cpu_calls is only for an analysis: the program could be wrong");
  }
  const v1::Options given = normalized(job.options());
  ASSIGN_OR_RETURN(spec.options, compiler_options(given));
  // An analysis that names only rules suits any daemon, whatever SDKs it has.
  if (!job.analyze_only() || !spec.options.sdk || !given.toolchain().empty()) {
    ASSIGN_OR_RETURN(const Toolchain* toolchain, environment.toolchains.select(given.toolchain()));
    RETURN_IF_ERROR(check_rules_agree(spec.options, toolchain->info()));
    ASSIGN_OR_RETURN(spec.options, options_for(toolchain->info(), std::move(spec.options)));
    if (!job.analyze_only()) spec.toolchain = toolchain;
  }
  RETURN_IF_ERROR(find_target(spec.options.target, spec.options.sdk));

  spec.policy = {.strict = given.strict(),
                 .diagnose = given.diagnose(),
                 .bundle = spec.wanted[v1::ARTIFACT_KIND_REPRODUCTION]};
  spec.canonical_options = canonical_form(given);
  spec.key = request_key(spec, environment.build_id);
  return spec;
}

// A caller that writes the program itself would not get the fitted partitions.
bool may_be_fitted(const JobSpec& spec) {
  return (spec.gates.has_max_ram() || spec.gates.has_max_temp_pool()) && !spec.options.ram.is_set() &&
         !spec.options.keep_cpu_calls;
}

JobSpec with_ram_budget(JobSpec spec) {
  const v1::Gates& gates = spec.gates;
  const auto budget = [](bool is_set, int64_t bytes) {
    return is_set ? std::max<int64_t>(bytes, 0) : RamBudget::kNone;
  };
  const RamBudget& ram = spec.options.ram = {budget(gates.has_max_ram(), gates.max_ram()),
                                             budget(gates.has_max_method_pool(), gates.max_method_pool()),
                                             budget(gates.has_max_temp_pool(), gates.max_temp_pool())};
  spec.key = cache::KeyBuilder(cache::Level::request, spec.tenant)
                 .digest("unfitted", spec.key.digest)
                 .number("max_ram", ram.total)
                 .number("max_method_pool", ram.method_pool)
                 .number("max_temp_pool", ram.temp_pool)
                 .sdk_version(spec.key.sdk_version)
                 .build();
  return spec;
}

}  // namespace neutrond::jobs

#include "server/jobs/compile/converter.h"

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "common/base/text.h"
#include "common/formats/payload/payload.h"
#include "compiler/payload/compose.h"
#include "compiler/payload/conversion.h"

namespace neutrond::jobs {
namespace {

/// Raise it when the parts of an entry change, or the settings in worker.py do.
constexpr int kPartitionEntryFormat = 1;
/// Of an entry, and of a failure's evidence.
enum EntryPart : size_t { kModelPart, kKernelSelectionPart, kLogPart, kPartCount };
constexpr size_t kMaxFailureLogBytes = 1 << 20;

/// All that decides the converter's output. The cache's work owns a copy.
struct ConverterInput {
  const Toolchain* toolchain;
  Bytes model;
  std::string target;
  ConverterOptions options;
  std::string account;  // It decides only whose turn the run takes.

  cache::Key key(std::string_view tenant) const {
    return cache::KeyBuilder(cache::Level::partition, tenant)
        .number("format", kPartitionEntryFormat)
        .text("toolchain", toolchain->info().identity)
        .sdk_version(toolchain->info().version)
        .text("target", target)
        .flag("fetch_constants_to_sram", options.fetch_constants_to_sram)
        .flag("dump_kernel_selection_code", options.dump_kernel_selection_code)
        .flag("use_profiling", options.use_profiling)
        .bytes("litert", model.span())
        .account(account)
        .build();
  }
};

/// What is wrong with the converter's output, as a predicate.
std::optional<std::string> find_flaw(const ConverterInput& input, const cache::Parts& output) {
  if (output.size() != kPartCount) return "wrote an unusable entry";
  if (!input.toolchain->info().for_board()) return std::nullopt;
  const auto judgement = judge_conversion(input.model, output[kModelPart]);
  if (!judgement) return "wrote an unusable model: " + terminal_line(judgement.error().message);
  if (std::holds_alternative<Refused>(*judgement)) return "left operators unconverted";
  if (input.options.dump_kernel_selection_code && output[kKernelSelectionPart].empty())
    return "wrote no kernel selection file";
  return std::nullopt;
}

std::vector<int> refused_operators(const ConverterInput& input, const cache::Parts& evidence) {
  if (evidence.empty()) return {};
  const auto judgement = judge_conversion(input.model, evidence[kModelPart]);
  const auto* refusal = judgement ? std::get_if<Refused>(&*judgement) : nullptr;
  return refusal != nullptr ? refusal->operators : std::vector<int>();
}

cache::OrFailure<cache::Parts> run_toolchain(const ConverterInput& input, std::stop_token stop) {
  ASSIGN_OR_RETURN(Conversion conversion, input.toolchain->convert(input.model, input.target, input.options,
                                                                   input.account, std::move(stop)));
  cache::Parts parts(kPartCount);
  // The reference toolchain returns its input, which whoever asks for the entry has.
  if (input.toolchain->info().for_board()) parts[kModelPart] = conversion.model;
  if (input.options.dump_kernel_selection_code)
    parts[kKernelSelectionPart] = Bytes(std::move(conversion.kernel_selection));
  const std::string& log = conversion.log;
  if (const auto flaw = conversion.fault ? conversion.fault : find_flaw(input, parts)) {
    parts[kLogPart] = Bytes(log.substr(log.size() - std::min(log.size(), kMaxFailureLogBytes)));
    return std::unexpected(cache::Failure({ErrorCode::toolchain_failed, *flaw}, std::move(parts)));
  }
  if (input.options.use_profiling) parts[kLogPart] = Bytes(valid_utf8(log));
  return parts;
}

std::string_view outcome_of(const ConverterInput& input, const cache::OrFailure<cache::Parts>& run) {
  if (run) return "ok";
  if (run.error().code == ErrorCode::cancelled) return "cancelled";
  return refused_operators(input, run.error().evidence).empty() ? "failed" : "refused";
}

Result<CompiledPartition> compose(const ConverterInput& input, const Plan& plan, size_t partition,
                                  const cache::Outcome& entry) {
  const auto bad_entry = [] { return fail(ErrorCode::internal, "the cache holds an unusable conversion"); };
  if (entry.parts.size() != kPartCount) return bad_entry();
  CompiledPartition compiled{.litert_model = input.model,
                             .profiling_log = std::string(entry.parts[kLogPart].view()),
                             .kernel_selection = std::string(entry.parts[kKernelSelectionPart].view()),
                             .reused = entry.reused()};
  if (input.toolchain->info().for_board()) {
    const auto judgement = judge_conversion(input.model, entry.parts[kModelPart]);
    const Accepted* taken = judgement ? std::get_if<Accepted>(&*judgement) : nullptr;
    if (taken == nullptr) return bad_entry();
    ASSIGN_OR_RETURN(compiled.payload, neutron_payload(plan.report.partitions[partition], *taken));
    compiled.facts = taken->graph.facts;
  } else {
    compiled.payload = plan.reference_payloads[partition];
  }
  return compiled;
}

}  // namespace

Result<std::expected<CompiledPartition, ConverterFailure>> convert_partition(const Plan& plan,
                                                                             size_t partition,
                                                                             const Options& options,
                                                                             const JobContext& context) {
  const ConverterInput input{context.toolchain, plan.litert_models[partition], options.target,
                             options.converter, context.account};
  const cache::Compute work = [input, observer = context.observer](std::stop_token abandoned) {
    const auto start = std::chrono::steady_clock::now();
    auto run = run_toolchain(input, std::move(abandoned));
    const auto took = std::chrono::steady_clock::now() - start;
    observer.toolchain_ran(input.toolchain->info().name, outcome_of(input, run), took);
    return run;
  };
  cache::Call call{.key = input.key(context.tenant), .stop = context.stop, .bypass = context.bypass_cache};
  auto entry = context.cache.get_or_compute(call, work);
  // Another release may have stored what this one's checks refuse.
  if (entry && entry->reused() && find_flaw(input, entry->parts)) {
    // A tier that cannot be purged would give the same entry again.
    call.bypass = !context.cache.discard(call.key);
    entry = context.cache.get_or_compute(call, work);
  }
  if (entry) {
    ASSIGN_OR_RETURN(CompiledPartition compiled, compose(input, plan, partition, *entry));
    compiled.cache_key = call.key.digest;
    return compiled;
  }
  const cache::Failure& failure = entry.error();
  if (failure.evidence.empty()) return std::unexpected(failure);
  return std::expected<CompiledPartition, ConverterFailure>(
      std::unexpect, ConverterFailure{partition, input.model, failure.message,
                                      std::string(failure.evidence[kLogPart].view()),
                                      refused_operators(input, failure.evidence)});
}

Result<ConvertedPlan> convert_plan(const Plan& plan, const Options& options, JobContext context) {
  const int total = static_cast<int>(plan.litert_models.size());
  std::stop_source give_up;
  const std::stop_callback on_cancel(std::exchange(context.stop, give_up.get_token()),
                                     [&] { give_up.request_stop(); });
  std::vector<Result<std::expected<CompiledPartition, ConverterFailure>>> results(
      total, fail(ErrorCode::cancelled, "the compile was cancelled"));
  const auto is_fatal = [](const auto& result) {
    return result && !*result && !result->error().is_refusal();
  };
  // Bands that are alike must get the very same payload, which a program stores once.
  std::vector<int> first_alike(total);
  std::map<std::string_view, int> seen;
  for (int i = 0; i < total; ++i) {
    first_alike[i] =
        options.ram.separate_calls ? seen.try_emplace(plan.reference_payloads[i].view(), i).first->second : i;
  }
  std::atomic<int> next = 0;
  std::mutex counting;
  int done = 0;
  const auto work = [&] {
    for (int i = next++; i < total && !give_up.stop_requested(); i = next++) {
      if (first_alike[i] == i) {
        results[i] = convert_partition(plan, i, options, context);
        if (!results[i] || is_fatal(results[i])) give_up.request_stop();
      }
      const std::lock_guard lock(counting);
      context.progress({"convert", ++done, total});
    }
  };
  {
    std::vector<std::jthread> others;
    for (int i = 1; i < std::min(total, context.toolchain->parallelism()); ++i) others.emplace_back(work);
    work();
  }

  for (int i = 0; i < total; ++i) {
    if (first_alike[i] != i) results[i] = results[first_alike[i]];
  }

  // Report the cause, and not the cancellations that it brought about.
  for (const auto& result : results) {
    if (is_fatal(result)) return ConvertedPlan{.failures = {result->error()}};
    if (!result && result.error().code != ErrorCode::cancelled) return std::unexpected(result.error());
  }
  ConvertedPlan converted;
  for (auto& result : results) {
    ASSIGN_OR_RETURN(auto partition, std::move(result));
    partition ? converted.partitions.push_back(*std::move(partition))
              : converted.failures.push_back(std::move(partition).error());
  }
  return converted;
}

std::vector<const NodeReport*> nodes_in(const Report& report, size_t partition) {
  std::vector<const NodeReport*> nodes;
  for (const NodeReport& node : report.nodes) {
    if (node.partition == static_cast<int>(partition)) nodes.push_back(&node);
  }
  return nodes;
}

}  // namespace neutrond::jobs

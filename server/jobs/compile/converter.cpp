#include "server/jobs/compile/converter.h"

#include <fmt/format.h>

#include <atomic>
#include <sstream>
#include <thread>

#include "common/base/text.h"
#include "common/formats/payload/payload.h"
#include "compiler/payload/compose.h"
#include "server/cache/checksum.h"

namespace neutrond::jobs {
namespace {

/// Raise it when the parts of an entry change, or the settings in worker.py do.
constexpr int kPartitionEntryFormat = 1;
enum EntryPart : size_t { kModelPart, kKernelSelectionPart, kLogPart, kPartCount };

/// All that decides the converter's output. The cache's work owns a copy.
struct ConversionOrder {
  const Toolchain* toolchain;
  Bytes model;
  std::string target;
  ConverterOptions options;

  cache::Key key(std::string_view tenant) const {
    cache::KeyBuilder key(cache::Level::partition, tenant);
    key.number("format", kPartitionEntryFormat)
        .text("toolchain", toolchain->info().identity)
        .sdk_version(toolchain->info().version)
        .text("target", target)
        .flag("fetch_constants_to_sram", options.fetch_constants_to_sram)
        .flag("dump_kernel_selection_code", options.dump_kernel_selection_code)
        .flag("use_profiling", options.use_profiling);
    if (toolchain->info().for_board()) return key.bytes("litert", model.span()).build();
    // A reference entry holds no bytes, so even a forged collision could not change a program.
    return key.text("litert checksum", cache::checksum(model)).build();
  }
};

// The cache hands a failed work's Error, and nothing else, to all who shared the run. So a setback
// crosses it in an Error's spare fields, and never leaves this file in that form.
std::unexpected<Error> pack(Setback setback) {
  constexpr size_t kMaxLogBytes = 1 << 20;
  const size_t cut = setback.log.size() - std::min(setback.log.size(), kMaxLogBytes);
  return std::unexpected(Error{.code = ErrorCode::toolchain_failed,
                               .message = std::move(setback.what),
                               .seen = setback.log.substr(cut),
                               .limit = fmt::format("{}", fmt::join(setback.refused, " "))});
}

Setback unpack(Error error) {
  Setback setback{.what = std::move(error.message), .log = std::move(error.seen)};
  std::istringstream indices(error.limit);
  for (int index = 0; indices >> index;) setback.refused.push_back(index);
  return setback;
}

std::optional<Setback> find_setback(const ConversionOrder& order, const Conversion& conversion) {
  if (conversion.fault) return Setback{.what = *conversion.fault};
  if (!order.toolchain->info().for_board()) return std::nullopt;
  const auto judgement = judge_conversion(order.model, conversion.model);
  if (!judgement)
    return Setback{.what = "wrote an unusable model: " + terminal_line(judgement.error().message)};
  if (const auto* refusal = std::get_if<Refused>(&*judgement)) {
    return Setback{.what = "left operators unconverted", .refused = refusal->operators};
  }
  if (order.options.dump_kernel_selection_code && conversion.kernel_selection.empty()) {
    return Setback{.what = "wrote no kernel selection file"};
  }
  return std::nullopt;
}

Result<cache::Parts> run_toolchain(const ConversionOrder& order, std::stop_token stop) {
  ASSIGN_OR_RETURN(Conversion conversion,
                   order.toolchain->convert(order.model, order.target, order.options, std::move(stop)));
  if (std::optional<Setback> setback = find_setback(order, conversion)) {
    setback->log = std::move(conversion.log);
    return pack(*std::move(setback));
  }
  cache::Parts parts(kPartCount);
  // The reference toolchain returns its input, which whoever asks for the entry has.
  if (order.toolchain->info().for_board()) parts[kModelPart] = conversion.model;
  if (order.options.dump_kernel_selection_code) {
    parts[kKernelSelectionPart] = Bytes(std::move(conversion.kernel_selection));
  }
  if (order.options.use_profiling) parts[kLogPart] = Bytes(valid_utf8(conversion.log));
  return parts;
}

struct RunRecord {
  std::string_view outcome;  // Empty unless this call's work ran.
  std::chrono::nanoseconds took{};
};

std::string_view outcome_of(const Result<cache::Parts>& result) {
  if (result) return "ok";
  if (result.error().code == ErrorCode::cancelled) return "cancelled";
  return result.error().limit.empty() ? "failed" : "refused";
}

/// Another release may have stored what this one's checks refuse.
bool is_usable(const ConversionOrder& order, const cache::Parts& parts) {
  if (parts.size() != kPartCount) return false;
  return !find_setback(order, {parts[kModelPart], std::string(parts[kKernelSelectionPart].view())});
}

Result<ConvertedPartition> compose(const ConversionOrder& order, const Plan& plan, size_t partition,
                                   const cache::Outcome& entry) {
  const auto bad_entry = [] { return fail(ErrorCode::internal, "the cache holds an unusable conversion"); };
  if (entry.parts.size() != kPartCount) return bad_entry();
  CompiledPartition compiled{.litert_model = order.model,
                             .profiling_log = std::string(entry.parts[kLogPart].view()),
                             .source = entry.source,
                             .convert_time = entry.compute_time};
  if (order.toolchain->info().for_board()) {
    const auto judgement = judge_conversion(order.model, entry.parts[kModelPart]);
    const Accepted* taken = judgement ? std::get_if<Accepted>(&*judgement) : nullptr;
    if (taken == nullptr) return bad_entry();
    ASSIGN_OR_RETURN(compiled.payload, neutron_payload(plan.report.partitions[partition], *taken));
    compiled.facts = taken->graph.facts;
  } else {
    compiled.payload = plan.reference_payloads[partition];
  }
  return ConvertedPartition{std::move(compiled), std::string(entry.parts[kKernelSelectionPart].view())};
}

bool is_fault(const Attempt& attempt) {
  const auto* setback = std::get_if<Setback>(&attempt);
  return setback != nullptr && setback->refused.empty();
}

}  // namespace

Result<Attempt> Converter::convert(const Plan& plan, size_t partition, const std::stop_token& stop) {
  const ConversionOrder order{&context_.toolchain, plan.litert_models[partition], options_.target,
                              options_.converter};
  const auto record = std::make_shared<RunRecord>();
  const cache::Work work = [order, record](std::stop_token abandoned) {
    const auto start = std::chrono::steady_clock::now();
    Result<cache::Parts> parts = run_toolchain(order, std::move(abandoned));
    *record = {outcome_of(parts), std::chrono::steady_clock::now() - start};
    return parts;
  };
  cache::Call call{.key = order.key(context_.tenant), .stop = stop, .bypass = context_.bypass_cache};
  Result<cache::Outcome> entry = context_.cache.get_or_compute(call, work);
  if (entry && entry->reused() && !is_usable(order, entry->parts)) {
    // A tier that cannot be purged would give the same entry again.
    call.bypass = !context_.cache.purge({.key = call.key.digest}).failures.empty();
    entry = context_.cache.get_or_compute(call, work);
  }
  if (!record->outcome.empty() && context_.observer.toolchain_ran) {
    const std::lock_guard lock(observer_mutex_);
    context_.observer.toolchain_ran(record->outcome, record->took);
  }
  if (entry) return compose(order, plan, partition, *entry);
  if (entry.error().code == ErrorCode::toolchain_failed) return unpack(std::move(entry).error());
  return std::unexpected(std::move(entry).error());
}

Result<Round> Converter::convert_all(const Plan& plan) {
  const int total = static_cast<int>(plan.litert_models.size());
  std::stop_source give_up;
  const std::stop_callback on_cancel(context_.stop, [&] { give_up.request_stop(); });
  std::vector<Result<Attempt>> results(total, fail(ErrorCode::cancelled, "the compile was cancelled"));
  std::atomic<int> next = 0;
  int done = 0;
  const auto work = [&] {
    for (int i = next++; i < total && !give_up.stop_requested(); i = next++) {
      results[i] = convert(plan, i, give_up.get_token());
      if (!results[i] || is_fault(*results[i])) give_up.request_stop();
      const std::lock_guard lock(observer_mutex_);
      if (context_.observer.progress) context_.observer.progress("convert", ++done, total);
    }
  };
  {
    std::vector<std::jthread> others;
    for (int i = 1; i < std::min(total, context_.toolchain.parallelism()); ++i) others.emplace_back(work);
    work();
  }

  // Report the cause, and not the cancellations that it brought about.
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i] && is_fault(*results[i])) return Round{.fault = Fault{i, std::get<Setback>(*results[i])}};
    if (!results[i] && results[i].error().code != ErrorCode::cancelled)
      return std::unexpected(results[i].error());
  }
  Round round;
  for (Result<Attempt>& result : results) {
    ASSIGN_OR_RETURN(round.attempts.emplace_back(), std::move(result));
  }
  return round;
}

std::vector<const NodeReport*> nodes_in(const Report& report, size_t partition) {
  std::vector<const NodeReport*> nodes;
  for (const NodeReport& node : report.nodes) {
    if (node.partition == static_cast<int>(partition)) nodes.push_back(&node);
  }
  return nodes;
}

}  // namespace neutrond::jobs

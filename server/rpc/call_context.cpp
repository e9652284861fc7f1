#include "server/rpc/call_context.h"

#include <array>
#include <random>

#include "common/base/text.h"
#include "server/telemetry/log.h"

namespace neutrond::rpc {
namespace {

/// Clients refuse more than 8 KiB of metadata, and percent-encoding can triple a message.
constexpr size_t kMaxStatusBytes = 2000;
constexpr size_t kMaxLoggedLabelBytes = 256;

std::pair<grpc::StatusCode, v1::FailureCode> codes_of(ErrorCode code) {
  using enum ErrorCode;
  switch (code) {
    case invalid_model: return {grpc::INVALID_ARGUMENT, v1::FAILURE_CODE_INVALID_MODEL};
    case unsupported_model: return {grpc::INVALID_ARGUMENT, v1::FAILURE_CODE_UNSUPPORTED_MODEL};
    case invalid_option: return {grpc::INVALID_ARGUMENT, v1::FAILURE_CODE_INVALID_OPTION};
    case limit_exceeded: return {grpc::OUT_OF_RANGE, v1::FAILURE_CODE_LIMIT_EXCEEDED};
    case toolchain_unavailable: return {grpc::FAILED_PRECONDITION, v1::FAILURE_CODE_TOOLCHAIN_UNAVAILABLE};
    case toolchain_failed: return {grpc::ABORTED, v1::FAILURE_CODE_TOOLCHAIN_FAILED};
    case busy: return {grpc::RESOURCE_EXHAUSTED, v1::FAILURE_CODE_BUSY};
    case cancelled: return {grpc::UNAVAILABLE, v1::FAILURE_CODE_CANCELLED};
    case deadline_exceeded: return {grpc::DEADLINE_EXCEEDED, v1::FAILURE_CODE_DEADLINE_EXCEEDED};
    case internal: return {grpc::INTERNAL, v1::FAILURE_CODE_INTERNAL};
  }
  std::unreachable();
}

std::string_view code_name(grpc::StatusCode code) {
  static constexpr std::array<std::string_view, 17> kNames{
      "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
      "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
      "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
      "DATA_LOSS", "UNAUTHENTICATED"};
  return kNames.at(code);
}

std::string_view outcome_name(v1::CacheOutcome outcome) {
  switch (outcome) {
    case v1::CACHE_OUTCOME_MISS: return "miss";
    case v1::CACHE_OUTCOME_HIT: return "hit";
    case v1::CACHE_OUTCOME_SHARED: return "shared";
    case v1::CACHE_OUTCOME_BYPASSED: return "bypassed";
    default: return "";
  }
}

/// Random, so that ids differ between replicas and tell no tenant how busy the others are.
std::string new_request_id() {
  thread_local std::mt19937_64 generator = [] {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  return fmt::format("{:016x}", generator());
}

}  // namespace

CallContext::CallContext(Daemon& daemon, grpc::CallbackServerContext& context, std::string_view rpc)
    : daemon_(daemon), context_(context), rpc_(rpc), id_(new_request_id()) {
  context.AddTrailingMetadata("x-request-id", id_);
}

grpc::Status CallContext::authenticate() {
  const auto& metadata = context_.client_metadata();
  const auto found = metadata.find("authorization");
  const bool given = found != metadata.end();
  auto caller =
      daemon_.access.identify(given ? std::string_view(found->second.data(), found->second.size()) : "");
  if (!caller) {
    return {grpc::UNAUTHENTICATED, given ? "the daemon does not know this token"
                                         : "the daemon wants a bearer token; set NEUTROND_TOKEN"};
  }
  caller_ = *std::move(caller);
  return grpc::Status::OK;
}

grpc::Status CallContext::authenticate_admin() {
  if (auto status = authenticate(); !status.ok() || caller_.admin) return status;
  return {grpc::PERMISSION_DENIED,
          "this needs a token that has `admin = true` in the daemon's --tokens file"};
}

void CallContext::note(const v1::Job& job) {
  label_ = utf8_prefix(job.label(), kMaxLoggedLabelBytes);
  kind_ = job.analyze_only() ? "analyze" : "compile";
}

grpc::Status CallContext::note(const jobs::Reply& reply) {
  run_ = reply.report.run();
  if (!reply.error) return grpc::Status::OK;
  if (reply.error->code == ErrorCode::busy) {
    context_.AddTrailingMetadata("grpc-retry-pushback-ms", std::to_string(reply.retry_after.count()));
  }
  return status_of(*reply.error);
}

grpc::Status CallContext::departure() const {
  // A client's own timer fires a little before ours, which started when the call arrived.
  constexpr std::chrono::milliseconds kTransit{100};
  if (context_.deadline() <= std::chrono::system_clock::now() + kTransit) {
    return {grpc::DEADLINE_EXCEEDED, "the client's deadline passed"};
  }
  return {grpc::CANCELLED, "the client cancelled, vanished or stopped reading"};
}

grpc::Status CallContext::close(grpc::Status status) const {
  using telemetry::Severity;
  const auto took = SteadyClock::now() - began_;
  const std::string_view code = code_name(status.error_code());
  daemon_.metrics.request_ended(rpc_, code, took);
  const Severity severity = status.ok()                             ? Severity::info
                            : status.error_code() == grpc::INTERNAL ? Severity::error
                                                                    : Severity::warning;
  telemetry::log(severity, "request",
                 {{"request_id", id_},
                  {"rpc", rpc_},
                  {"job", kind_},
                  {"tenant", caller_.tenant},
                  {"peer", context_.peer()},
                  {"label", label_},
                  {"code", code},
                  {"cache", outcome_name(run_.cache())},
                  {"cache_key", run_.cache_key()},
                  {"miss_explanation", run_.miss_explanation()},
                  {"seconds", std::chrono::duration<double>(took).count()},
                  {"message", status.error_message()}});
  return status;
}

grpc::Status status_of(const Error& error) {
  return {codes_of(error.code).first, valid_utf8(utf8_prefix(error.message, kMaxStatusBytes))};
}

v1::Result result_of(const jobs::Reply& reply) {
  v1::Result result;
  *result.mutable_report() = reply.report;
  for (const jobs::Artifact& artifact : reply.artifacts) {
    v1::Artifact& listed = *result.add_artifacts();
    listed.set_kind(artifact.kind);
    if (artifact.partition) listed.set_partition(*artifact.partition);
    listed.set_size(artifact.bytes.size());
  }
  if (reply.error) {
    v1::Failure& failure = *result.mutable_failure();
    failure.set_code(codes_of(reply.error->code).second);
    failure.set_message(valid_utf8(reply.error->message));
    failure.set_node(valid_utf8(reply.error->node));
    failure.set_seen(valid_utf8(reply.error->seen));
    failure.set_limit(valid_utf8(reply.error->limit));
  }
  return result;
}

}  // namespace neutrond::rpc

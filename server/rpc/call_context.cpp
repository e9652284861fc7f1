#include "server/rpc/call_context.h"

#include <unistd.h>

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
  if (const auto tls = daemon_.tls ? daemon_.tls->get() : nullptr; tls && !tls->authorities.text.empty()) {
    // A client that has renewed its certificate shows that on its next connection.
    if (const auto valid = daemon_.client_certificates.check(*context_.auth_context(), tls); !valid)
      return status_of(
          {ErrorCode::cancelled, "the daemon no longer accepts the client: " + valid.error().message});
  }
  const auto& metadata = context_.client_metadata();
  const auto found = metadata.find("authorization");
  const bool given = found != metadata.end();
  const auto access = daemon_.access.get();
  auto caller = access->identify(given ? std::string_view(found->second.data(), found->second.size()) : "");
  if (!caller) {
    return {grpc::UNAUTHENTICATED, given ? "the daemon does not know this token"
                                         : "the daemon wants a bearer token; set NEUTROND_TOKEN"};
  }
  caller_ = *std::move(caller);
  is_operator_ = caller_.admin;
  if (access->tokens.empty()) find_account();
  return grpc::Status::OK;
}

void CallContext::find_account() {
  const std::string name = daemon_.tls ? client_name(*context_.auth_context()) : "";
  const auto user = name.empty() ? daemon_.local_users.find(context_.peer(), daemon_.address) : std::nullopt;
  if (!name.empty()) caller_.account = "cert:" + valid_utf8(name);
  if (user) caller_.account = fmt::format("uid:{}", *user);
  is_operator_ &= user == uid_t{0} || user == geteuid();
}

grpc::Status CallContext::authenticate_admin() {
  if (auto status = authenticate(); !status.ok() || caller_.admin) return status;
  return {grpc::PERMISSION_DENIED,
          "this needs a token that has `admin = true` in the daemon's --tokens file"};
}

grpc::Status CallContext::authenticate_for_purge() {
  if (auto status = authenticate_admin(); !status.ok() || is_operator_) return status;
  return {grpc::PERMISSION_DENIED,
          "without tokens, only the daemon's own user and root may purge; use sudo, or give the daemon a "
          "--tokens file with `admin = true`"};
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
  if (reply.error->code == ErrorCode::cancelled && daemon_.dispatcher.draining())
    context_.AddTrailingMetadata("x-draining", "1");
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
                  {"account", caller_.account == caller_.tenant ? "" : caller_.account},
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

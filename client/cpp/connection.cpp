#include "client/cpp/connection.h"

#include <grpcpp/create_channel.h>
#include <strings.h>

#include <algorithm>

#include "client/cpp/advice.h"
#include "client/cpp/backoff.h"
#include "client/cpp/user_daemon.h"
#include "common/base/quantities.h"
#include "common/base/text.h"
#include "common/host/process.h"
#include "common/host/tuning.h"

namespace neutrond::client {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using Kind = Failure::Kind;

Result<std::string> read_if_named(const std::string& path) {
  if (path.empty()) return "";
  ASSIGN_OR_RETURN(const Bytes contents, read_file(expand_home(path), 4 << 20));
  if (contents.empty()) return fail(ErrorCode::invalid_option, "{} is empty", path);
  return std::string(trimmed_text(contents.view()));
}

Result<TlsFiles> read_tls_files(const Settings& settings) {
  if (settings.client_certificate_file.empty() != settings.client_key_file.empty()) {
    return fail(ErrorCode::invalid_option, "a client certificate and its key must be given together");
  }
  ASSIGN_OR_RETURN(TlsFiles files, TlsFiles::read(settings.client_certificate_file, settings.client_key_file,
                                                  settings.server_ca_file));
  if (!settings.client_key_file.empty()) RETURN_IF_ERROR(check_identity(files));
  if (!settings.server_ca_file.empty()) RETURN_IF_ERROR(check_authorities(files.authorities));
  return files;
}

/// Without a scheme, gRPC would take a host called "dns" or "unix" for one.
std::string channel_target(const Address& address) {
  return (address.is_socket() ? "" : "dns:///") + address.target();
}

grpc::ChannelArguments channel_arguments(const Address& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(64 << 20);
  arguments.SetInt(GRPC_ARG_TCP_MIN_READ_CHUNK_SIZE, kSocketReadBytes);
  // gRPC's own retries would keep a copy of the upload, and could not start a per-user daemon.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, !address.leads_here());
  // Despite its name, this is the time limit for connecting.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 8'000);
  // A stream is silent while the converter runs, so only pings tell a slow daemon from a dead one.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (!address.leads_here()) arguments.SetLoadBalancingPolicyName("round_robin");
  return arguments;
}

void add_token(grpc::ClientContext& context, const std::string& token) {
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
}

std::string trailer(const grpc::ClientContext& context, const char* name) {
  const auto found = context.GetServerTrailingMetadata().find(name);
  if (found == context.GetServerTrailingMetadata().end()) return "";
  return {found->second.data(), found->second.size()};
}

Kind kind_of(grpc::StatusCode code, bool from_daemon, bool has_retry_hint) {
  switch (code) {
    case grpc::DEADLINE_EXCEEDED: return Kind::timeout;
    case grpc::UNAUTHENTICATED:
    case grpc::PERMISSION_DENIED: return Kind::denied;
    case grpc::UNAVAILABLE: return Kind::unreachable;
    case grpc::RESOURCE_EXHAUSTED: return has_retry_hint || !from_daemon ? Kind::busy : Kind::job;
    case grpc::INVALID_ARGUMENT:
    case grpc::UNIMPLEMENTED: return Kind::request;
    // A proxy whose backend dies resets the stream with one of these.
    case grpc::CANCELLED:
    case grpc::INTERNAL:
    case grpc::UNKNOWN: return from_daemon ? Kind::job : Kind::unreachable;
    default: return Kind::job;
  }
}

/// Returns the address, and whether its scheme asks for TLS.
Result<std::pair<Address, bool>> parse_server(std::string_view server) {
  const bool tls = server.starts_with("grpcs://");
  const bool has_scheme = tls || server.starts_with("grpc://");
  const auto address = Address::parse(has_scheme ? server.substr(server.find("//") + 2) : server);
  if (address && !(has_scheme && address->is_socket())) return std::pair{*address, tls};
  if (server.starts_with("unix:")) return std::unexpected(address.error());
  return fail(ErrorCode::invalid_option,
              "'{}' is not an address; write unix:PATH, HOST:PORT or grpcs://HOST:PORT", server);
}

bool names(std::string_view server, const Address& address) {
  const auto named = parse_server(trimmed_text(server));
  if (!named || named->first.port != address.port) return false;
  return address.is_socket() ? named->first.socket_path == address.socket_path
                             : strcasecmp(named->first.host.c_str(), address.host.c_str()) == 0;
}

}  // namespace

Result<std::shared_ptr<Connection>> Connection::open(Settings settings) {
  auto connection = std::make_shared<Connection>();
  if (settings.server.empty()) {
    // Credentials in the environment are meant for some other server.
    settings.token.clear();
  } else {
    ASSIGN_OR_RETURN(const auto server, parse_server(trimmed_text(settings.server)));
    const auto& [address, has_tls_scheme] = server;
    connection->address_ = address;
    if (has_tls_scheme || !settings.server_ca_file.empty() || !settings.client_certificate_file.empty() ||
        !settings.client_key_file.empty()) {
      ASSIGN_OR_RETURN(connection->tls_files_, read_tls_files(settings));
      const auto& [chain, key, authorities] = connection->tls_files_;
      connection->tls_ = grpc::SslCredentials({authorities.text, key.text, chain.text});
    }
    connection->token_withheld_ = !settings.token_server.empty() && !names(settings.token_server, address);
    if (connection->token_withheld_) {
      settings.token.clear();
    } else if (settings.token.empty()) {
      ASSIGN_OR_RETURN(settings.token, read_if_named(settings.token_file));
    }
    settings.token = std::string(trimmed_text(settings.token));
    if (!std::ranges::all_of(settings.token, [](char c) { return c > ' ' && c <= '~'; })) {
      return fail(ErrorCode::invalid_option, "the token must be one word of ASCII characters");
    }
    if (!settings.token.empty() && !connection->tls_ && !address.leads_here() && !settings.insecure_token) {
      return fail(ErrorCode::invalid_option,
                  "the token would travel to {0} in the clear; write grpcs://{0}, or accept that with "
                  "--insecure-token or NEUTROND_INSECURE_TOKEN=1",
                  address.text());
    }
  }
  connection->settings_ = std::move(settings);
  return connection;
}

Result<std::shared_ptr<Connection::Channel>> Connection::channel() {
  const std::lock_guard lock(mutex_);
  // Only a new channel looks a name up again, and so finds the replicas that were added.
  if (channel_ && std::chrono::steady_clock::now() - channel_->opened > 5min) channel_.reset();
  if (channel_) return channel_;
  ASSIGN_OR_RETURN(const Address address, address_ ? *address_ : start_user_daemon());
  channel_ = std::make_shared<Channel>();
  channel_->address = address;
  channel_->stub = v1::CompilerService::NewStub(grpc::CreateCustomChannel(
      channel_target(address), tls_ ? tls_ : grpc::InsecureChannelCredentials(), channel_arguments(address)));
  return channel_;
}

void Connection::forget(const std::shared_ptr<Channel>& channel) {
  const std::lock_guard lock(mutex_);
  if (channel_ == channel) channel_.reset();
}

/// A daemon refuses a stranger's stream while it is still open, and a proxy may drop such an answer. A unary
/// call is refused in a way that arrives.
grpc::Status Connection::probe(Stub& stub) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + 1s);
  add_token(context, settings_.token);
  v1::GetStatusResponse ignored;
  grpc::Status status = stub.GetStatus(&context, {}, &ignored);
  if (status.ok()) has_answered_ = true;
  return status;
}

std::string Connection::explain(const grpc::Status& status, const Failure& failure, const Channel& channel,
                                bool heard) const {
  const std::string server = channel.address.text();
  if (status.error_code() == grpc::UNIMPLEMENTED)
    return fmt::format("the server at {} is not neutrond, or is too old for this", server);
  if (status.error_code() == grpc::UNAUTHENTICATED && token_withheld_) {
    return fmt::format(
        "{} wants a token, and yours is only for {} (NEUTROND_SERVER); set that variable to this "
        "server, or pass --token-file",
        server, settings_.token_server);
  }
  if (!failure.request_id.empty()) return status.error_message();
  if (failure.kind == Kind::timeout && settings_.timeout)
    return fmt::format("{} gave no result within {}", server, duration_text(*settings_.timeout));
  if (failure.kind != Kind::unreachable) return status.error_message();
  return fmt::format(
      "{} {}: {}", has_answered_ ? "lost the connection to" : "cannot reach", server,
      heard ? status.error_message()
            : connection_advice(status.error_message(), tls_ ? &tls_files_ : nullptr,
                                channel_target(channel.address), channel_arguments(channel.address)));
}

Outcome<void> Connection::call(const Invoke& invoke, const CallOptions& options) {
  using Time = std::chrono::system_clock::time_point;  // The clock of gRPC's deadlines.
  const Time deadline = settings_.timeout ? Time::clock::now() + *settings_.timeout : Time::max();
  Backoff backoff;
  for (bool is_first = true;; is_first = false) {
    const auto current = channel();
    if (!current) return std::unexpected(Failure{Kind::unreachable, current.error().message});
    Channel& used = **current;
    const bool may_be_stale = is_first && used.has_served;

    grpc::ClientContext context;
    context.set_deadline(deadline);
    add_token(context, settings_.token);
    const std::stop_callback cancel(options.stop, [&] { context.TryCancel(); });
    const auto began = std::chrono::steady_clock::now();
    Rpc rpc{*used.stub, context};
    const grpc::Status status = invoke(rpc);

    Failure failure;
    // A proxy's reset may follow the daemon's trailers, and replace their status.
    if (status.error_code() != grpc::CANCELLED) failure.request_id = trailer(context, "x-request-id");
    const bool from_daemon = !failure.request_id.empty();
    const bool heard = rpc.heard || from_daemon || status.ok();
    if (heard) has_answered_ = used.has_served = true;
    if (status.ok()) return {};
    if (options.stop.stop_requested())
      return std::unexpected(Failure{Kind::cancelled, "the call was cancelled"});

    const auto hint = parse_count(trailer(context, "grpc-retry-pushback-ms"), 0, 3'600'000);
    failure.kind = kind_of(status.error_code(), from_daemon, hint.has_value());
    const auto give_up = [&](const grpc::Status& last) {
      failure.message = explain(last, failure, used, heard);
      return std::unexpected(failure);
    };
    if (failure.kind != Kind::unreachable && failure.kind != Kind::busy) return give_up(status);

    forget(*current);
    if (!heard) {
      if (may_be_stale) continue;  // The daemon may have restarted since the last call.
      if (const grpc::Status probed = probe(*used.stub); probed.error_code() == grpc::UNAUTHENTICATED) {
        failure.kind = Kind::denied;
        return give_up(probed);
      }
      backoff.waited_in_vain(std::chrono::steady_clock::now() - began);
    } else if (!from_daemon && failure.kind == Kind::unreachable) {
      backoff.lost_connection();
    } else if (!trailer(context, "x-draining").empty()) {
      backoff.met_draining_daemon();
    }
    const auto pause = backoff.next_pause(has_answered_ ? settings_.retry : settings_.first_contact,
                                          milliseconds(hint.value_or(0)));
    if (!pause || *pause >= deadline - Time::clock::now()) return give_up(status);
    if (options.progress) {
      v1::Progress waiting;
      waiting.set_stage("retry");
      options.progress(waiting);
    }
    sleep_unless_stopped(*pause, options.stop);
  }
}

}  // namespace neutrond::client

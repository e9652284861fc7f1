#include "client/cpp/connection.h"

#include <grpcpp/create_channel.h>

#include <algorithm>
#include <condition_variable>
#include <random>

#include "client/cpp/user_daemon.h"
#include "common/quantities.h"
#include "common/text.h"
#include "common/tuning.h"

namespace neutrond::client {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using Kind = Failure::Kind;

/// A model that kills daemons must not be offered to the whole fleet.
constexpr int kMaxLostConnections = 8;

Result<std::string> read_if_named(const std::string& path) {
  if (path.empty()) return "";
  ASSIGN_OR_RETURN(const Bytes contents, read_file(path, 4 << 20));
  if (contents.empty()) return fail(ErrorCode::invalid_option, "{} is empty", path);
  return std::string(trimmed_text(contents.view()));
}

Result<std::shared_ptr<grpc::ChannelCredentials>> tls_credentials(const Settings& settings) {
  if (settings.client_certificate_file.empty() != settings.client_key_file.empty()) {
    return fail(ErrorCode::invalid_option, "a client certificate and its key must be given together");
  }
  grpc::SslCredentialsOptions pem;
  for (const auto& [path, contents] : {std::pair{&settings.server_ca_file, &pem.pem_root_certs},
                                       {&settings.client_certificate_file, &pem.pem_cert_chain},
                                       {&settings.client_key_file, &pem.pem_private_key}}) {
    ASSIGN_OR_RETURN(*contents, read_if_named(*path));
    if (!path->empty() && !contents->contains("-----BEGIN ")) {
      return fail(ErrorCode::invalid_option, "{} is not a PEM file: it has no -----BEGIN line", *path);
    }
  }
  return grpc::SslCredentials(pem);
}

grpc::ChannelArguments channel_arguments(const Address& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(64 << 20);
  arguments.SetInt(GRPC_ARG_TCP_MIN_READ_CHUNK_SIZE, kSocketReadBytes);
  // gRPC's own retries would keep a copy of the upload, and could not start a per-user daemon.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, !address.is_local());
  // A stream is silent while the converter runs, so only pings tell a slow daemon from a dead one.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (!address.is_local()) arguments.SetLoadBalancingPolicyName("round_robin");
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

std::string connection_advice(std::string_view cause, bool tls) {
  constexpr std::string_view kPreamble = "last error: UNKNOWN: ";
  if (const size_t at = cause.find(kPreamble); at != std::string_view::npos)
    cause.remove_prefix(at + kPreamble.size());
  if (cause.contains("refused") || cause.contains("No such file")) {
    return fmt::format("{}. Start neutrond there, or name no server to use the per-user daemon", cause);
  }
  if (cause.contains("DNS")) return std::string(cause);
  return fmt::format("{}. {}", cause,
                     tls ? "Check that the daemon has TLS, --server-ca, and --client-cert if it wants one"
                         : "If the daemon has TLS, write grpcs://HOST:PORT");
}

/// A daemon refuses a stranger's stream while it is still open, and a proxy may drop such an answer.
/// A unary call is refused in a way that arrives.
std::optional<Failure> hidden_refusal(Connection::Stub& stub, const std::string& token) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + 1s);
  add_token(context, token);
  v1::GetStatusResponse ignored;
  const grpc::Status status = stub.GetStatus(&context, {}, &ignored);
  if (status.error_code() != grpc::UNAUTHENTICATED) return std::nullopt;
  return Failure{Kind::denied, status.error_message()};
}

class Backoff {
 public:
  /// With jitter, so that clients that were refused together do not return together.
  milliseconds next(milliseconds at_least) {
    const milliseconds wait = at_least + milliseconds(std::random_device()() % step_.count()) + step_ / 4;
    step_ = std::min(step_ * 2, 4000ms);
    return wait;
  }

 private:
  milliseconds step_ = 40ms;
};

void sleep_unless_stopped(std::chrono::nanoseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

}  // namespace

Result<std::shared_ptr<Connection>> Connection::open(Settings settings) {
  auto connection = std::make_shared<Connection>();
  if (settings.server.empty()) {
    // Credentials in the environment are meant for some other server.
    settings.token.clear();
  } else {
    constexpr std::string_view kTlsScheme = "grpcs://";
    const bool has_scheme = settings.server.starts_with(kTlsScheme);
    ASSIGN_OR_RETURN(connection->address_,
                     Address::parse(settings.server.substr(has_scheme ? kTlsScheme.size() : 0)));
    if (has_scheme || !settings.server_ca_file.empty() || !settings.client_certificate_file.empty() ||
        !settings.client_key_file.empty()) {
      ASSIGN_OR_RETURN(connection->tls_, tls_credentials(settings));
    }
    if (settings.token.empty()) {
      ASSIGN_OR_RETURN(settings.token, read_if_named(settings.token_file));
    }
    settings.token = std::string(trimmed_text(settings.token));
    if (!std::ranges::all_of(settings.token, [](char c) { return c > ' ' && c <= '~'; })) {
      return fail(ErrorCode::invalid_option, "the token must be one word of ASCII characters");
    }
  }
  connection->settings_ = std::move(settings);
  return connection;
}

Result<std::shared_ptr<Connection::Link>> Connection::link() {
  const std::lock_guard lock(mutex_);
  if (link_ && !(link_->direct && link_->direct->is_closed())) return link_;
  ASSIGN_OR_RETURN(const Address address, address_ ? *address_ : start_user_daemon());
  const grpc::ChannelArguments arguments = channel_arguments(address);
  auto direct =
      address.is_socket() && !tls_ ? DirectChannel::open(address.socket_path, arguments) : std::nullopt;
  // Without a scheme, gRPC would take a host called "dns" or "unix" for one.
  const std::string target = address.is_socket() ? address.text() : "dns:///" + address.text();
  const auto channel =
      direct ? direct->channel()
             : grpc::CreateCustomChannel(target, tls_ ? tls_ : grpc::InsecureChannelCredentials(), arguments);
  link_ = std::make_shared<Link>(
      Link{address.text(), std::move(direct), channel, v1::CompilerService::NewStub(channel)});
  return link_;
}

void Connection::forget(const std::shared_ptr<Link>& link) {
  const std::lock_guard lock(mutex_);
  if (link_ == link) link_.reset();
}

Outcome<void> Connection::call(const Attempt& attempt, const CallOptions& options) {
  using Time = std::chrono::system_clock::time_point;  // The clock of gRPC's deadlines.
  const Time deadline = settings_.timeout ? Time::clock::now() + *settings_.timeout : Time::max();
  std::optional<Time> first_failure;
  int lost_connections = 0;
  Backoff backoff;
  while (true) {
    const auto current = link();
    if (!current) return std::unexpected(Failure{Kind::unreachable, current.error().message});
    const Link& used = **current;

    grpc::ClientContext context;
    context.set_deadline(deadline);
    add_token(context, settings_.token);
    const std::stop_callback cancel(options.stop, [&] { context.TryCancel(); });
    const Time began = Time::clock::now();
    const grpc::Status status = attempt(*used.stub, context);

    Failure failure{.message = status.error_message(), .request_id = trailer(context, "x-request-id")};
    const bool from_daemon = !failure.request_id.empty();
    const bool connected = from_daemon || used.has_connected();
    if (connected) ever_connected_ = true;
    if (status.ok()) return {};
    if (options.stop.stop_requested())
      return std::unexpected(Failure{Kind::cancelled, "the call was cancelled"});

    const auto hint = parse_count(trailer(context, "grpc-retry-pushback-ms"), 0, 3'600'000);
    failure.kind = kind_of(status.error_code(), from_daemon, hint.has_value());
    if (failure.kind == Kind::timeout && !from_daemon && settings_.timeout) {
      failure.message =
          fmt::format("{} gave no result within {}", used.server, duration_text(*settings_.timeout));
    } else if (status.error_code() == grpc::UNIMPLEMENTED) {
      failure.message = fmt::format("the server at {} is not neutrond, or is too old for this", used.server);
    } else if (failure.kind == Kind::unreachable && !connected) {
      failure.message = fmt::format("cannot reach {}: {}", used.server,
                                    connection_advice(failure.message, tls_ != nullptr));
    } else if (failure.kind == Kind::unreachable && !from_daemon) {
      if (auto refusal = hidden_refusal(*used.stub, settings_.token)) return std::unexpected(*refusal);
      failure.message = fmt::format("lost the connection to {}: {}", used.server, failure.message);
      ++lost_connections;
    }
    if (failure.kind != Kind::unreachable && failure.kind != Kind::busy) return std::unexpected(failure);

    forget(*current);
    const Time now = Time::clock::now();
    // A daemon's work is no part of the time to retry, or one early refusal would leave a long conversion
    // with no second chance.
    if (first_failure && connected) *first_failure += now - began;
    first_failure = first_failure.value_or(now);
    const Time give_up = *first_failure + (ever_connected_ ? settings_.retry : settings_.first_contact);
    const Time again = std::min(now + backoff.next(milliseconds(hint.value_or(0))), give_up);
    if (now >= give_up || again >= deadline || lost_connections >= kMaxLostConnections) {
      return std::unexpected(failure);
    }
    if (options.progress) {
      v1::Progress waiting;
      waiting.set_stage("retry");
      options.progress(waiting);
    }
    sleep_unless_stopped(again - now, options.stop);
  }
}

}  // namespace neutrond::client

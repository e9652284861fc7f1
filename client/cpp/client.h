#pragma once

#include <chrono>
#include <expected>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "neutrond/v1/service.pb.h"

// The C++ client of neutrond. docs/grpc.md has an example.
namespace neutrond::client {

class Connection;

struct Settings {
  /// "unix:PATH", "HOST:PORT", or "grpcs://HOST:PORT" for TLS. Empty for the per-user daemon.
  std::string server;
  std::string token;
  std::string token_file;  // Read if `token` is empty.
  /// PEM files. Any of them turns TLS on. Without the first, the system's authorities are trusted.
  std::string server_ca_file;
  std::string client_certificate_file;
  std::string client_key_file;

  /// For a whole call, with its retries.
  std::optional<std::chrono::milliseconds> timeout;
  /// How long to go on trying after a daemon turned out to be busy, or went away.
  std::chrono::milliseconds retry = std::chrono::seconds(60);
  /// The same for a server that has never answered, which is more often a mistake.
  std::chrono::milliseconds first_contact = std::chrono::seconds(4);
  /// Lets the token go to another machine without TLS, where anyone on the way can read it.
  bool insecure_token = false;
  /// If set, the token goes to this server and to no other.
  std::string token_server;

  /// From NEUTROND_SERVER, NEUTROND_TOKEN, NEUTROND_TOKEN_FILE, NEUTROND_SERVER_CA, NEUTROND_CLIENT_CERT,
  /// NEUTROND_CLIENT_KEY and NEUTROND_INSECURE_TOKEN. A token from there has NEUTROND_SERVER as its
  /// `token_server`.
  static Settings from_environment();
};

struct Artifact {
  v1::ArtifactKind kind = v1::ARTIFACT_KIND_UNSPECIFIED;
  std::optional<int> partition;
  Bytes bytes;  // Aligned to 16 bytes.
};

struct Failure {
  enum class Kind {
    job,      // The model or the toolchain failed.
    request,  // The settings or the options are at fault.
    denied,   // The daemon refuses the caller.
    unreachable,
    busy,
    timeout,
    cancelled,
  };

  Kind kind = Kind::job;
  std::string message;
  std::string request_id;  // Finds the call in the daemon's log. Empty if no daemon answered.
  v1::Failure details;     // As the daemon gave them, if it did.
  Bytes reproduction;      // If the job asked for ARTIFACT_KIND_REPRODUCTION and the converter failed.
};

template <typename T>
using Outcome = std::expected<T, Failure>;

struct Product {
  /// It has its methods, nodes, partitions and layers only if the job asked for
  /// ARTIFACT_KIND_REPORT, as it does by default.
  v1::Report report;
  std::vector<Artifact> artifacts;

  /// The first artifact of that kind, or no bytes.
  Bytes bytes_of(v1::ArtifactKind kind) const;
};

/// Takes the program as it arrives, on the calling thread. Its bytes count only if the call succeeds.
class ProgramSink {
 public:
  virtual ~ProgramSink() = default;
  /// A call that is repeated begins again, and what came before is void.
  virtual void begin(uint64_t size) = 0;
  virtual void append(std::string_view bytes) = 0;
};

struct CallOptions {
  /// Called on the calling thread. The client adds the stages "upload" and "retry" to the daemon's.
  std::function<void(const v1::Progress&)> progress;
  std::stop_token stop;
  /// If set, the Product's program has no bytes.
  ProgramSink* program_sink = nullptr;
};

/// Calls block, and are repeated with backoff while the daemon is busy or gone. Thread-safe.
class Client {
 public:
  /// Checks the settings. The first call connects.
  static Outcome<Client> create(Settings settings);

  /// Compiles or analyzes `input`, which is uploaded only if the daemon has no result for it.
  /// Fills in the job's digest and size, and sends the proof.
  Outcome<Product> compile(v1::Job job, const Bytes& input, const CallOptions& options = {}) const;

  Outcome<v1::GetStatusResponse> status() const;
  Outcome<v1::GetCacheStatisticsResponse> cache_statistics() const;
  Outcome<v1::PurgeCacheResponse> purge_cache(const v1::PurgeCacheRequest& request) const;

 private:
  explicit Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

/// Keeps gRPC's and protobuf's own logs, which repeat what a Failure says, off the process's standard
/// error, unless GRPC_VERBOSITY is set.
void silence_library_logs();

}  // namespace neutrond::client

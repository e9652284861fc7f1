#include "client/cpp/client.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>

#include <algorithm>
#include <cstdlib>

#include "client/cpp/connection.h"
#include "common/host/process.h"
#include "common/host/sha256.h"

namespace neutrond::client {
namespace {

constexpr uint64_t kMaxResultBytes = uint64_t{8} << 30;

/// Deals the chunks that follow a result into its artifacts.
class Download {
 public:
  explicit Download(ProgramSink* program_sink) : sink_(program_sink) {}

  bool begin(v1::Result result) {
    if (result_) return false;
    uint64_t room = kMaxResultBytes;
    for (const v1::Artifact& listed : result.artifacts()) {
      if (listed.size() > room) return false;
      room -= listed.size();
      Artifact& artifact = artifacts_.emplace_back(
          Artifact{listed.kind(), listed.has_partition() ? std::optional(listed.partition()) : std::nullopt});
      Gap gap{.size = listed.size()};
      if (sink_ != nullptr && listed.kind() == v1::ARTIFACT_KIND_PROGRAM) {
        sink_->begin(gap.size);
      } else {
        const auto buffer = std::make_shared_for_overwrite<uint8_t[]>(gap.size);
        artifact.bytes = Bytes(buffer, {buffer.get(), gap.size});
        gap.start = buffer.get();
      }
      if (gap.size > 0) gaps_.push_back(gap);
    }
    std::ranges::reverse(gaps_);
    result_ = std::move(result);
    return true;
  }

  bool take(std::string_view chunk) {
    while (!chunk.empty() && !gaps_.empty()) {
      Gap& gap = gaps_.back();
      const std::string_view piece = chunk.substr(0, gap.size);
      if (gap.start == nullptr) {
        sink_->append(piece);
      } else {
        gap.start += piece.copy(reinterpret_cast<char*>(gap.start), piece.size());
      }
      chunk.remove_prefix(piece.size());
      gap.size -= piece.size();
      if (gap.size == 0) gaps_.pop_back();
    }
    return chunk.empty();
  }

  bool complete() const { return result_ && gaps_.empty(); }
  const v1::Result& result() const { return *result_; }
  Product product() const { return {result_->report(), artifacts_}; }

 private:
  struct Gap {
    uint8_t* start = nullptr;  // Null for the sink's.
    size_t size = 0;
  };

  ProgramSink* sink_;
  std::optional<v1::Result> result_;
  std::vector<Artifact> artifacts_;
  std::vector<Gap> gaps_;  // Still to be filled, the next one last.
};

using Stream = grpc::ClientReaderWriter<v1::CompileRequest, v1::CompileResponse>;

void upload(Stream& stream, std::string_view input, size_t chunk_bytes, const CallOptions& options) {
  chunk_bytes = std::clamp<size_t>(chunk_bytes, 16 << 10, 4 << 20);
  v1::CompileRequest request;
  v1::Progress progress;
  progress.set_stage("upload");
  progress.set_total(static_cast<int>((input.size() + chunk_bytes - 1) / chunk_bytes));
  for (size_t at = 0; at < input.size(); at += chunk_bytes) {
    if (options.progress) options.progress(progress);
    request.mutable_chunk()->assign(input.substr(at, chunk_bytes));
    if (!stream.Write(request)) return;  // The reads that follow tell why.
    progress.set_done(progress.done() + 1);
  }
}

grpc::Status converse(Connection::Rpc& rpc, const v1::CompileRequest& first, const Bytes& input,
                      const CallOptions& options, Download& download) {
  grpc::ClientContext& context = rpc.context;
  const auto stream = rpc.stub.Compile(&context);
  stream->Write(first);
  bool orderly = true;
  for (v1::CompileResponse response; orderly && stream->Read(&response);) {
    rpc.heard = true;
    if (response.has_upload()) upload(*stream, input.view(), response.upload().chunk_bytes(), options);
    if (response.has_progress() && options.progress) options.progress(response.progress());
    if (response.has_result()) {
      orderly = download.begin(std::move(*response.mutable_result()));
      if (orderly) stream->WritesDone();
    }
    if (response.has_chunk()) orderly = download.take(response.chunk());
  }
  if (!orderly) context.TryCancel();
  grpc::Status status = stream->Finish();
  if (orderly && (!status.ok() || download.complete())) return status;
  // A proxy whose replica dies may end the stream with no status, which gRPC takes for OK.
  if (orderly) return {grpc::UNAVAILABLE, "the answer was cut short"};
  return {grpc::DATA_LOSS, "the daemon's answer does not have the size that it announced"};
}

template <typename Request, typename Response>
Outcome<Response> call_unary(Connection& connection,
                             grpc::Status (Connection::Stub::*method)(grpc::ClientContext*, const Request&,
                                                                      Response*),
                             const Request& request) {
  Response response;
  RETURN_IF_ERROR(connection.call(
      [&](Connection::Rpc& rpc) { return (rpc.stub.*method)(&rpc.context, request, &response); }));
  return response;
}

}  // namespace

Settings Settings::from_environment() {
  const std::string insecure = environment_value("NEUTROND_INSECURE_TOKEN");
  Settings settings{.server = environment_value("NEUTROND_SERVER"),
                    .token = environment_value("NEUTROND_TOKEN"),
                    .token_file = environment_value("NEUTROND_TOKEN_FILE"),
                    .server_ca_file = environment_value("NEUTROND_SERVER_CA"),
                    .client_certificate_file = environment_value("NEUTROND_CLIENT_CERT"),
                    .client_key_file = environment_value("NEUTROND_CLIENT_KEY"),
                    .insecure_token = insecure == "1" || insecure == "true" || insecure == "yes"};
  if (!settings.token.empty() || !settings.token_file.empty()) settings.token_server = settings.server;
  return settings;
}

Bytes Product::bytes_of(v1::ArtifactKind kind) const {
  const auto found = std::ranges::find(artifacts, kind, &Artifact::kind);
  return found == artifacts.end() ? Bytes() : found->bytes;
}

Outcome<Client> Client::create(Settings settings) {
  auto connection = Connection::open(std::move(settings));
  if (!connection) return std::unexpected(Failure{Failure::Kind::request, connection.error().message});
  return Client(*std::move(connection));
}

Outcome<Product> Client::compile(v1::Job job, const Bytes& input, const CallOptions& options) const {
  const InputDigests digests = InputDigests::of(input.view());
  job.mutable_input()->set_sha256(std::string(digests.sha256.raw()));
  job.mutable_input()->set_size(input.size());
  job.set_closes_on_result(true);
  v1::CompileRequest first;
  *first.mutable_job() = std::move(job);
  first.set_input_proof(std::string(digests.proof.raw()));

  Download download(options.program_sink);
  auto called = connection_->call(
      [&](Connection::Rpc& rpc) {
        return converse(rpc, first, input, options, download = Download(options.program_sink));
      },
      options);
  if (!called) {
    Failure& failure = called.error();
    if (download.complete() && download.result().has_failure() && !failure.request_id.empty()) {
      failure.details = download.result().failure();
      failure.message = failure.details.message();
      failure.reproduction = download.product().bytes_of(v1::ARTIFACT_KIND_REPRODUCTION);
      // A bad model and a bad option share a status.
      if (failure.kind == Failure::Kind::request &&
          failure.details.code() != v1::FAILURE_CODE_INVALID_OPTION) {
        failure.kind = Failure::Kind::job;
      }
    }
    return std::unexpected(std::move(failure));
  }

  Product product = download.product();
  const Bytes report = product.bytes_of(v1::ARTIFACT_KIND_REPORT);
  if (!report.empty() && !product.report.ParseFromArray(report.data(), static_cast<int>(report.size()))) {
    return std::unexpected(Failure{Failure::Kind::job, "the daemon sent a report that cannot be read"});
  }
  return product;
}

Outcome<v1::GetStatusResponse> Client::status() const {
  return call_unary(*connection_, &Connection::Stub::GetStatus, {});
}

Outcome<v1::GetCacheStatisticsResponse> Client::cache_statistics() const {
  return call_unary(*connection_, &Connection::Stub::GetCacheStatistics, {});
}

Outcome<v1::PurgeCacheResponse> Client::purge_cache(const v1::PurgeCacheRequest& request) const {
  return call_unary(*connection_, &Connection::Stub::PurgeCache, request);
}

void silence_library_logs() {
  if (std::getenv("GRPC_VERBOSITY") != nullptr) return;
  gpr_set_log_function([](gpr_log_func_args* /*entry*/) {});
  google::protobuf::SetLogHandler(nullptr);
}

}  // namespace neutrond::client

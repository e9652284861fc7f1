#include <fmt/core.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>

#include "client/cpp/client.h"
#include "neutrond/v1/service.grpc.pb.h"

namespace neutrond {
namespace {

/// Answers every job with the program "0123456789" and the payload "abc", but breaks off its first answer.
class FlakyDaemon final : public v1::CompilerService::Service {
 public:
  explicit FlakyDaemon(const std::string& address)
      : server_(grpc::ServerBuilder()
                    .AddListeningPort(address, grpc::InsecureServerCredentials())
                    .RegisterService(this)
                    .BuildAndStart()) {}

  grpc::Status GetStatus(grpc::ServerContext* /*context*/, const v1::GetStatusRequest* /*request*/,
                         v1::GetStatusResponse* /*response*/) override {
    return grpc::Status::OK;
  }

  grpc::Status Compile(grpc::ServerContext* context,
                       grpc::ServerReaderWriter<v1::CompileResponse, v1::CompileRequest>* stream) override {
    context->AddTrailingMetadata("x-request-id", "id");
    v1::CompileResponse response;
    for (const auto& [kind, size] :
         {std::pair{v1::ARTIFACT_KIND_PROGRAM, 10}, {v1::ARTIFACT_KIND_PAYLOAD, 3}}) {
      v1::Artifact& artifact = *response.mutable_result()->add_artifacts();
      artifact.set_kind(kind);
      artifact.set_size(size);
    }
    stream->Write(response);
    response.set_chunk("0123");
    stream->Write(response);
    if (calls_++ == 0) return {grpc::UNAVAILABLE, "shutting down"};
    response.set_chunk("456789abc");
    stream->Write(response);
    return grpc::Status::OK;
  }

 private:
  std::atomic<int> calls_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

struct Transcript final : client::ProgramSink {
  void begin(uint64_t size) override { text += fmt::format("<{}>", size); }
  void append(std::string_view bytes) override { text += bytes; }

  std::string text;
};

std::string private_socket() { return fmt::format("unix:{}flaky-{}", testing::TempDir(), getpid()); }

TEST(Client, ASinkTakesOnlyTheProgramAndBeginsAgainAfterABreak) {
  const FlakyDaemon daemon(private_socket());
  Transcript sink;
  const auto product =
      client::Client::create({.server = private_socket()})->compile({}, {}, {.program_sink = &sink}).value();
  EXPECT_EQ(sink.text, "<10>0123<10>0123456789");
  EXPECT_TRUE(product.bytes_of(v1::ARTIFACT_KIND_PROGRAM).empty());
  EXPECT_EQ(product.bytes_of(v1::ARTIFACT_KIND_PAYLOAD).view(), "abc");
}

TEST(Client, ReachesARestartedDaemonWithoutARetry) {
  const auto client = client::Client::create({.server = private_socket(), .retry = {}}).value();
  for (int life = 0; life < 3; ++life) {
    const FlakyDaemon daemon(private_socket());
    const auto status = client.status();
    EXPECT_TRUE(status) << status.error().message;
  }
}

}  // namespace
}  // namespace neutrond

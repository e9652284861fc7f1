// The floor of a cache hit: hash the input, then make one call, and then write the bytes that come back.
//
//   bare_grpc serve ADDRESS REPLY                  answers every call with the file's bytes
//   bare_grpc call ADDRESS MODEL OUTPUT COUNT      asks by digest COUNT times, and writes the last reply
//
// The call is a valid Compile request, so the same client can measure the daemon's rate of hits.

#include <fcntl.h>
#include <fmt/core.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <cstdlib>
#include <limits>
#include <string>
#include <vector>

#include "common/host/files.h"
#include "common/host/sha256.h"
#include "common/host/tuning.h"
#include "neutrond/v1/service.pb.h"

namespace neutrond {
namespace {

constexpr int kAnySize = std::numeric_limits<int>::max();

class Answer final : public grpc::ServerGenericBidiReactor {
 public:
  explicit Answer(const grpc::Slice& reply) : reply_(&reply, 1) { StartRead(&request_); }

  void OnReadDone(bool /*ok*/) override { StartWriteAndFinish(&reply_, {}, grpc::Status::OK); }
  void OnDone() override { delete this; }

 private:
  grpc::ByteBuffer request_;
  grpc::ByteBuffer reply_;
};

class AnswerAll final : public grpc::CallbackGenericService {
 public:
  explicit AnswerAll(const Bytes& reply) : reply_(reply.data(), reply.size()) {}

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* /*context*/) override {
    return new Answer(reply_);
  }

 private:
  grpc::Slice reply_;
};

Result<> serve(const std::string& address, const std::string& path) {
  ASSIGN_OR_RETURN(const Bytes reply, read_file(path, kAnySize));
  AnswerAll service(reply);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials())
      .RegisterCallbackGenericService(&service);
  const auto server = builder.BuildAndStart();
  if (!server) return fail(ErrorCode::internal, "cannot listen on {}", address);
  server->Wait();
  return {};
}

grpc::ByteBuffer request_for(const Bytes& model) {
  v1::CompileRequest request;
  v1::Input& input = *request.mutable_job()->mutable_input();
  input.set_format(v1::INPUT_FORMAT_PTE);
  const InputDigests digests = InputDigests::of(model.view());
  input.set_sha256(std::string(digests.sha256.raw()));
  request.set_input_proof(std::string(digests.proof.raw()));
  input.set_size(model.size());
  request.mutable_job()->add_artifacts(v1::ARTIFACT_KIND_PROGRAM);
  const grpc::Slice slice(request.SerializeAsString());
  return {&slice, 1};
}

using Reply = std::vector<grpc::Slice>;

Result<Reply> ask(grpc::GenericStub& stub, grpc::CompletionQueue& queue, const Bytes& model) {
  const auto succeeds = [&] {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };
  grpc::ClientContext context;
  // The headers then travel with the request, as they do in a unary call, and StartCall has no event.
  context.set_initial_metadata_corked(true);
  const auto call = stub.PrepareCall(&context, "/neutrond.v1.CompilerService/Compile", &queue);
  call->StartCall(&context);
  call->WriteLast(request_for(model), {}, &context);
  Reply reply;
  for (bool is_open = succeeds(); is_open;) {
    grpc::ByteBuffer message;
    Reply slices;
    call->Read(&message, &context);
    is_open = succeeds() && message.Dump(&slices).ok();
    reply.insert(reply.end(), slices.begin(), slices.end());
  }
  grpc::Status status;
  call->Finish(&status, &context);
  if (succeeds() && status.ok()) return reply;
  return fail(ErrorCode::internal, "the call failed: {}", status.error_message());
}

Result<> write_reply(const Reply& reply, const std::string& path) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  bool written = static_cast<bool>(file);
  for (const grpc::Slice& slice : reply) {
    written = written && write_all(file.get(), {reinterpret_cast<const char*>(slice.begin()), slice.size()});
  }
  if (!written) return fail(ErrorCode::internal, "cannot write {}: {}", path, system_error_text());
  return {};
}

/// Exits when it has succeeded: gRPC's shutdown is no part of a floor.
Result<> call(const std::string& address, const std::string& path, const std::string& output, int count) {
  ASSIGN_OR_RETURN(const Bytes model, read_file(path, kAnySize));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kAnySize);
  arguments.SetInt(GRPC_ARG_TCP_MIN_READ_CHUNK_SIZE, kSocketReadBytes);
  grpc::GenericStub stub(grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  grpc::CompletionQueue queue;
  Reply reply;
  for (int i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(reply, ask(stub, queue, model));
  }
  RETURN_IF_ERROR(write_reply(reply, output));
  std::_Exit(0);
}

Result<> run(const std::vector<std::string>& words) {
  if (words.size() == 3 && words[0] == "serve") return serve(words[1], words[2]);
  if (words.size() == 5 && words[0] == "call") return call(words[1], words[2], words[3], std::stoi(words[4]));
  return fail(ErrorCode::invalid_option,
              "usage: bare_grpc serve ADDRESS REPLY | call ADDRESS MODEL OUTPUT COUNT");
}

}  // namespace
}  // namespace neutrond

int main(int argc, char** argv) {
  neutrond::skip_deadlock_detection();
  const auto done = neutrond::run({argv + 1, argv + argc});
  if (!done) fmt::print(stderr, "{}\n", done.error().message);
  return done ? 0 : 1;
}

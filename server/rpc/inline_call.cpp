#include <atomic>

#include "common/base/quantities.h"
#include "server/rpc/calls.h"

namespace neutrond::rpc {
namespace {

/// One CompileInline call.
class InlineCall final : public grpc::ServerUnaryReactor,
                         public OpenCall,
                         public jobs::Listener,
                         public std::enable_shared_from_this<InlineCall> {
 public:
  InlineCall(Daemon& daemon, grpc::CallbackServerContext& context, v1::CompileInlineResponse& response)
      : daemon_(daemon), context_(context), call_(daemon, context, "CompileInline"), response_(response) {}

  void begin(const v1::CompileInlineRequest& message) {
    const grpc::Status identified = call_.authenticate();
    if (identified.ok()) {
      call_.note(message.job());
      request_ =
          std::make_shared<jobs::Request>(daemon_.dispatcher, call_.id(), call_.caller(), shared_from_this());
    }
    const auto admitted = daemon_.open_calls.add(shared_from_this(), call_.caller().account);
    if (!identified.ok()) return Finish(call_.close(identified));
    if (!admitted) return abort(admitted.error());

    const auto digests = InputDigests::of(message.input());
    const auto job = completed_job(message, digests.sha256);
    if (!job) return abort(job.error());
    input_ = message.input();  // A cancellation frees the message while the request may still want it.
    daemon_.metrics.received(input_.size());
    request_->start(*job, digests.proof.raw());
  }

  void abort(Error error) override {
    if (request_) request_->abort(std::move(error));
  }

  void expire_if_idle(SteadyClock::time_point now) override {
    const std::lock_guard lock(mutex_);
    if (writing_since_ && now - *writing_since_ > daemon_.stream_idle) context_.TryCancel();
  }

 private:
  static Result<v1::Job> completed_job(const v1::CompileInlineRequest& message, const Digest& digest) {
    if (message.input().size() > kMaxChunkBytes) {
      return fail(ErrorCode::limit_exceeded, "CompileInline takes at most {}; use Compile",
                  size_text(kMaxChunkBytes));
    }
    v1::Job job = message.job();
    if (!job.input().sha256().empty() && job.input().sha256() != digest.raw()) {
      return fail(ErrorCode::invalid_option, "the input's SHA-256 is {}, which is not the job's",
                  digest.hex());
    }
    job.mutable_input()->set_sha256(std::string(digest.raw()));
    job.mutable_input()->set_size(message.input().size());
    return job;
  }

  void OnCancel() override {
    cancelled_ = true;
    abort({ErrorCode::cancelled, "the client left"});
  }

  void OnDone() override {
    {
      const std::lock_guard lock(mutex_);
      writing_since_.reset();
      memory_.reset();
    }
    daemon_.open_calls.remove(this);
  }

  void input_wanted() override { request_->receive(std::exchange(input_, {})); }

  void progressed(const jobs::Progress& /*progress*/) override {}

  void finished(jobs::Reply reply) override {
    const grpc::Status status = cancelled_ ? call_.departure() : call_.note(reply);
    if (status.ok()) respond(reply);
    const std::lock_guard lock(mutex_);
    memory_ = std::move(reply.memory);
    writing_since_ = SteadyClock::now();
    Finish(call_.close(status));
  }

  void respond(const jobs::Reply& reply) {
    v1::Result& result = *response_.mutable_result() = result_of(reply);
    for (int i = 0; i < result.artifacts_size(); ++i) {
      result.mutable_artifacts(i)->set_data(std::string(reply.artifacts[i].bytes.view()));
      daemon_.metrics.sent(reply.artifacts[i].bytes.size());
    }
    v1::Report whole;
    whole.ParseFromArray(reply.stored_report.data(), static_cast<int>(reply.stored_report.size()));
    whole.set_label(reply.report.label());
    *whole.mutable_run() = reply.report.run();
    *result.mutable_report() = std::move(whole);
  }

  Daemon& daemon_;
  grpc::CallbackServerContext& context_;
  CallContext call_;
  v1::CompileInlineResponse& response_;
  std::shared_ptr<jobs::Request> request_;  // Null for a caller who was not let in.
  std::string input_;
  std::atomic<bool> cancelled_ = false;

  std::mutex mutex_;
  std::optional<SteadyClock::time_point> writing_since_;
  Reservation memory_;
};

}  // namespace

grpc::ServerUnaryReactor* serve_inline(Daemon& daemon, grpc::CallbackServerContext& context,
                                       const v1::CompileInlineRequest& request,
                                       v1::CompileInlineResponse& response) {
  const auto call = std::make_shared<InlineCall>(daemon, context, response);
  call->begin(request);
  return call.get();
}

}  // namespace neutrond::rpc

#include <deque>
#include <mutex>
#include <optional>

#include "common/base/quantities.h"
#include "server/rpc/calls.h"
#include "server/rpc/pace.h"

namespace neutrond::rpc {
namespace {

/// One Compile call. gRPC allows one read and one write at a time, so each event only changes the state
/// and calls write_next(). The request calls back into this class, so it is never called under `mutex_`.
class StreamCall final : public CompileReactor,
                         public OpenCall,
                         public jobs::Listener,
                         public std::enable_shared_from_this<StreamCall> {
 public:
  StreamCall(Daemon& daemon, grpc::CallbackServerContext& context)
      : daemon_(daemon), context_(context), call_(daemon, context, "Compile") {}

  void begin() {
    const grpc::Status identified = call_.authenticate();
    if (identified.ok()) {
      request_ =
          std::make_shared<jobs::Request>(daemon_.dispatcher, call_.id(), call_.caller(), shared_from_this());
    }
    const auto admitted = daemon_.open_calls.add(shared_from_this(), call_.caller().account);
    if (identified.ok() && !admitted) return abort(admitted.error());

    const std::lock_guard lock(mutex_);
    if (!identified.ok()) return end(identified);
    if (!status_) read_next();
  }

  void abort(Error error) override {
    if (request_) request_->abort(std::move(error));
  }

  void expire_if_idle(SteadyClock::time_point now) override {
    std::unique_lock lock(mutex_);
    if (done_) return;
    // A client that does not read cannot be told why.
    if (writing_.is_overdue(now, daemon_.stream_idle)) return context_.TryCancel();
    if (!reading_.is_overdue(now, daemon_.stream_idle)) return;
    if (status_) return context_.TryCancel();
    const size_t step = reading_.step_bytes();
    lock.unlock();
    abort({ErrorCode::deadline_exceeded,
           fmt::format("the client {} {}; the daemon's --stream-idle sets the limit",
                       step == 0 ? "left the stream idle for"
                                 : fmt::format("uploaded less than {} in", size_text(step)),
                       duration_text(daemon_.stream_idle))});
  }

 private:
  void OnReadDone(bool ok) override {
    const bool first = !std::exchange(has_job_, true);
    {
      const std::lock_guard lock(mutex_);
      read_pending_ = false;
      if (!ok) close_expected_ = false;
      if (status_ || ended_) return write_next();
      if (first && ok && incoming_.has_job()) {
        call_.note(incoming_.job());
        close_expected_ = incoming_.job().closes_on_result();
        reading_.expect(incoming_.job().input().size());
      } else {
        reading_.end_wait(incoming_.chunk().size());
      }
    }
    if (!ok && context_.IsCancelled()) return;  // OnCancel() follows.
    if (!ok)
      return refuse(first ? "the stream has no readable job" : "the stream ended before the input did");
    if (first != incoming_.has_job()) return refuse("a stream must have one job, as its first message");
    // Once started, the request may have the next message read over this one.
    if (first) {
      const v1::CompileRequest opening = incoming_;
      return request_->start(opening.job(), opening.input_proof());
    }

    daemon_.metrics.received(incoming_.chunk().size());
    if (!request_->receive(incoming_.chunk())) return incoming_.Clear();
    const std::lock_guard lock(mutex_);
    if (!status_) read_next();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    write_pending_ = false;
    writing_.end_wait(outgoing_.chunk().size());
    broken_ |= !ok;
    write_next();
  }

  void OnCancel() override {
    {
      const std::lock_guard lock(mutex_);
      broken_ = true;
    }
    abort({ErrorCode::cancelled, "the client left"});
  }

  void OnDone() override {
    {
      const std::lock_guard lock(mutex_);
      done_ = true;
      memory_.reset();
    }
    daemon_.open_calls.remove(this);
  }

  void input_wanted() override {
    const std::lock_guard lock(mutex_);
    if (status_) return;
    upload_wanted_ = true;
    read_next();
    write_next();
  }

  void progressed(const jobs::Progress& progress) override {
    const std::lock_guard lock(mutex_);
    if (status_) return;
    progress_ = progress;
    write_next();
  }

  void finished(jobs::Reply reply) override {
    const std::lock_guard lock(mutex_);
    status_ = call_.note(reply);
    result_ = result_of(reply);
    for (jobs::Artifact& artifact : reply.artifacts) {
      if (!artifact.bytes.empty()) unsent_.push_back(std::move(artifact.bytes));
    }
    memory_ = std::move(reply.memory);
    reading_ = Pace();
    write_next();
  }

  void refuse(std::string why) { abort({ErrorCode::invalid_option, std::move(why)}); }

  void read_next() {
    reading_.begin_wait();
    read_pending_ = true;
    StartRead(&incoming_);
  }

  /// Ending a stream that the client still holds open resets it, and a proxy may then drop the answer.
  void end_once_closed() {
    if (!close_expected_) return end(*status_);
    reading_.begin_wait();
    if (!std::exchange(read_pending_, true)) StartRead(&discarded_);
  }

  void write_next() {
    if (write_pending_ || ended_) return;
    if (broken_) {
      if (status_) end(call_.departure());
      return;
    }
    if (status_ && !result_ && unsent_.empty()) return end_once_closed();
    if (!compose()) return;
    write_pending_ = true;
    writing_.begin_wait();
    if (!status_ || !unsent_.empty() || close_expected_) return StartWrite(&outgoing_);
    ended_ = true;
    StartWriteAndFinish(&outgoing_, {}, call_.close(*status_));
  }

  /// Fills `outgoing_` with whatever is due, and returns whether anything is.
  bool compose() {
    if (result_) {
      size_t bytes = 0;
      for (const Bytes& artifact : unsent_) bytes += artifact.size();
      writing_.expect(bytes);
      *outgoing_.mutable_result() = *std::exchange(result_, std::nullopt);
    } else if (status_) {
      compose_chunk(*outgoing_.mutable_chunk());
    } else if (std::exchange(upload_wanted_, false)) {
      outgoing_.mutable_upload()->set_chunk_bytes(kChunkBytes);
    } else if (const auto progress = std::exchange(progress_, std::nullopt)) {
      outgoing_.mutable_progress()->set_stage(progress->stage);
      outgoing_.mutable_progress()->set_done(progress->done);
      outgoing_.mutable_progress()->set_total(progress->total);
    } else {
      return false;
    }
    return true;
  }

  void compose_chunk(std::string& chunk) {
    chunk.clear();
    while (!unsent_.empty() && chunk.size() < kChunkBytes) {
      Bytes& next = unsent_.front();
      const size_t count = std::min<size_t>(next.size(), kChunkBytes - chunk.size());
      chunk += next.view().substr(0, count);
      next = next.slice(count, next.size() - count);
      if (next.empty()) unsent_.pop_front();
    }
    daemon_.metrics.sent(chunk.size());
  }

  void end(const grpc::Status& status) {
    ended_ = true;
    Finish(call_.close(status));
  }

  Daemon& daemon_;
  grpc::CallbackServerContext& context_;    // Gone once `done_`.
  std::shared_ptr<jobs::Request> request_;  // Null for a caller who was not let in.
  v1::CompileRequest incoming_;
  bool has_job_ = false;

  std::mutex mutex_;
  CallContext call_;
  Pace reading_;
  bool read_pending_ = false;
  bool close_expected_ = false;
  v1::CompileRequest discarded_;  // The request may still be reading `incoming_`.
  Pace writing_;
  bool write_pending_ = false;

  v1::CompileResponse outgoing_;
  bool upload_wanted_ = false;
  std::optional<jobs::Progress> progress_;  // Only the latest, so that a slow reader costs nothing.
  std::optional<v1::Result> result_;
  std::deque<Bytes> unsent_;
  Reservation memory_;
  std::optional<grpc::Status> status_;  // Set once the request has finished.

  bool broken_ = false;  // Nothing more can be written.
  bool ended_ = false;   // gRPC has the status.
  bool done_ = false;
};

}  // namespace

CompileReactor* serve_stream(Daemon& daemon, grpc::CallbackServerContext& context) {
  const auto call = std::make_shared<StreamCall>(daemon, context);
  call->begin();
  return call.get();
}

}  // namespace neutrond::rpc

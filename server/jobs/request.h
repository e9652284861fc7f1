#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "server/jobs/dispatcher.h"
#include "server/jobs/job.h"
#include "server/jobs/output.h"
#include "server/jobs/upload.h"

namespace neutrond::jobs {

/// How a request ended.
struct Reply {
  std::optional<Error> error;
  /// Without its lists. After an error it holds only `run`.
  v1::Report report;
  /// The whole report, serialized, without its label and run.
  Bytes stored_report;
  /// Those that the job asked for. After an error there may be a reproduction.
  std::vector<Artifact> artifacts;
  std::chrono::milliseconds retry_after{1000};  // For `busy`.
  Reservation memory;                           // Covers the artifacts until they are sent.
};

/// The transport's side of a request. Calls come from any thread, perhaps from inside a call to the
/// request, and must not block.
class Listener {
 public:
  virtual ~Listener() = default;
  /// Pass the input to Request::receive().
  virtual void input_wanted() = 0;
  /// Must not call the request.
  virtual void progressed(const Progress& progress) = 0;
  /// Called exactly once.
  virtual void finished(Reply reply) = 0;
};

/// One job on its way: through the cache, then an identical job in flight, and only then an upload and a
/// pool. A job without a proof uploads first. It holds no thread while it waits. If the result needs too
/// much RAM, the job goes that way once more with its budget, so a budget that is met changes no key.
///
/// Until it is known to be a miss, it uses only the lookup pool's threads and memory, which no job holds.
class Request : public std::enable_shared_from_this<Request> {
 public:
  /// Keeps `listener` until it has finished.
  Request(Dispatcher& dispatcher, std::string id, Caller caller, std::shared_ptr<Listener> listener);

  /// `proof` is CompileRequest.input_proof, or empty.
  void start(const v1::Job& job, std::string_view proof);
  /// Takes the next bytes of the input, one call at a time, and returns whether more are needed.
  bool receive(std::string_view chunk);
  /// Finishes with `error` unless it has finished. Work that no other request waits for stops.
  /// Any thread may call this at any time.
  void abort(Error error);

 private:
  Result<> admit(const v1::Job& job, std::string_view proof);
  /// `input` is set for a job that uploaded first.
  Result<> find(std::optional<Bytes> input);
  void look_up(std::optional<Bytes> input);
  bool join_flight();
  Result<> miss(std::optional<Bytes> input);
  /// Charges the input to `budget` from now on, and to no other.
  Result<> hold_input(Budget& budget, int64_t bytes);
  void give_way();
  Result<> ask_for_input(Budget& budget);
  /// Returns whether more is needed.
  Result<bool> append(std::string_view chunk);
  Result<> take_input(Upload upload);
  void submit(Bytes input);
  WorkerPool& pool() const;
  cache::Call cache_call();
  /// Null once the request has finished.
  std::shared_ptr<Listener> listener() const;
  void tell(const Progress& progress) const;

  void conclude(cache::OrFailure<cache::Outcome> outcome, v1::Run run = {});
  /// Returns whether the job has started again.
  bool refit(const v1::Run& unfitted);
  Result<Reservation> hold_result(const cache::Outcome& outcome);
  void finish(Reply reply);
  Result<Reply> reply_from(const cache::Outcome& outcome, v1::Run run) const;
  v1::Run identified(v1::Run run) const;

  Dispatcher& dispatcher_;
  const std::string id_;
  const Caller caller_;
  const bool began_in_drain_ = dispatcher_.draining();
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  std::stop_source stop_;
  std::shared_ptr<const JobSpec> spec_;
  std::optional<Digest> proof_;  // As announced, or else from the upload.
  cache::Key key_;
  std::optional<Bytes> input_;  // Kept while the job may start again, since a client uploads only once.
  v1::Run unfitted_run_;

  mutable std::mutex mutex_;  // Finishing races with every other step, and empties these three.
  std::shared_ptr<Listener> listener_;
  std::optional<Upload> upload_;
  std::shared_ptr<Budget::Claim> input_memory_;
};

}  // namespace neutrond::jobs

#include "server/jobs/request.h"

#include "server/jobs/run.h"
#include "server/report/gates.h"

namespace neutrond::jobs {
namespace {

/// A compile holds the input, the LiteRT models, the payloads and the program at once.
int64_t memory_needed(const JobSpec& spec) {
  constexpr int64_t kOverhead = 256 << 10;
  return spec.input_size * (spec.is_analysis() ? 2 : 4) + kOverhead;
}

/// Entries and flights are found by this key, so none is reached without the input.
cache::Key proven_key(const JobSpec& spec, const Digest& proof) {
  return cache::KeyBuilder(cache::Level::request, spec.tenant)
      .digest("job", spec.key.digest)
      .digest("proof", proof)
      .sdk_version(spec.key.sdk_version)
      .build();
}

v1::CacheOutcome outcome_message(cache::Source source) {
  switch (source) {
    case cache::Source::memory:
    case cache::Source::disk:
    case cache::Source::redis: return v1::CACHE_OUTCOME_HIT;
    case cache::Source::shared: return v1::CACHE_OUTCOME_SHARED;
    case cache::Source::computed: return v1::CACHE_OUTCOME_MISS;
    case cache::Source::bypassed: return v1::CACHE_OUTCOME_BYPASSED;
  }
  std::unreachable();
}

}  // namespace

Request::Request(Dispatcher& dispatcher, std::string id, std::shared_ptr<Listener> listener)
    : dispatcher_(dispatcher), id_(std::move(id)), listener_(std::move(listener)) {}

void Request::start(const v1::Job& job, std::string_view proof, std::string tenant) {
  if (auto admitted = admit(job, proof, std::move(tenant)); !admitted)
    conclude(std::unexpected(admitted.error()));
}

Result<> Request::admit(const v1::Job& job, std::string_view proof, std::string tenant) {
  ASSIGN_OR_RETURN(JobSpec spec, check_job(job, std::move(tenant), dispatcher_.environment()));
  spec_ = std::make_shared<JobSpec>(std::move(spec));
  proof_ = Digest::from_raw(proof);
  if (proof_) return find(std::nullopt);
  if (!proof.empty()) {
    return fail(ErrorCode::invalid_option, "input_proof has {} bytes; it must be a digest's 32 raw bytes",
                proof.size());
  }
  RETURN_IF_ERROR(reserve_memory());
  ask_for_input();
  return {};
}

Result<> Request::find(std::optional<Bytes> input) {
  key_ = proven_key(*spec_, *proof_);
  if (!spec_->bypass_cache) {
    if (auto hit = dispatcher_.environment().cache.lookup_in_memory(key_)) {
      conclude(*std::move(hit));
      return {};
    }
  }
  if (!listener() || join_flight()) return {};

  RETURN_IF_ERROR(reserve_memory());
  return dispatcher_.lookup_pool().submit(
      [self = shared_from_this(), input = std::move(input)]() mutable { self->look_up(std::move(input)); });
}

void Request::look_up(std::optional<Bytes> input) {
  if (!listener() || join_flight()) return;
  if (!spec_->bypass_cache) {
    if (auto hit = dispatcher_.environment().cache.lookup(key_)) return conclude(*std::move(hit));
  }
  if (input) return submit(*std::move(input));
  // Refusing now spares the client an upload.
  if (auto room = pool().check_room(); !room) return conclude(std::unexpected(room.error()));
  ask_for_input();
}

bool Request::join_flight() {
  if (spec_->bypass_cache) return false;
  const auto done = [self = shared_from_this()](auto outcome) { self->conclude(std::move(outcome)); };
  if (!dispatcher_.environment().cache.join(cache_call(), done)) return false;
  tell({"shared"});
  const std::lock_guard lock(mutex_);
  memory_.reset();
  return true;
}

Result<> Request::reserve_memory() {
  if (const std::lock_guard lock(mutex_); memory_) return {};
  ASSIGN_OR_RETURN(Reservation memory, pool().reserve(memory_needed(*spec_)));
  if (const std::lock_guard lock(mutex_); listener_) memory_ = std::move(memory);
  return {};
}

void Request::ask_for_input() {
  try {
    upload_.emplace(spec_->input_size);
  } catch (const std::bad_alloc&) {
    return conclude(fail(ErrorCode::busy, "the daemon is busy: it has no memory for the upload"));
  }
  if (spec_->input_size == 0) {
    receive({});
  } else if (const auto client = listener()) {
    client->input_wanted();
  }
}

bool Request::receive(std::string_view chunk) {
  if (stop_.stop_requested()) return false;
  Result<> taken = upload_->append(chunk);
  if (taken && !upload_->is_complete()) return true;
  if (taken) taken = take_input();
  if (!taken) conclude(std::unexpected(taken.error()));
  return false;
}

Result<> Request::take_input() {
  const InputDigests actual = upload_->finish();
  Bytes input = std::exchange(upload_, std::nullopt)->bytes();
  if (actual.sha256 != spec_->input_digest) {
    return fail(ErrorCode::invalid_option, "the upload's SHA-256 is {}, but the job announced {}",
                actual.sha256.hex(), spec_->input_digest.hex());
  }
  if (may_be_fitted(*spec_)) input_ = input;
  if (!proof_) {
    proof_ = actual.proof;
    return find(std::move(input));
  }
  // This message goes to the log, where no proof belongs.
  if (actual.proof != *proof_) {
    return fail(ErrorCode::invalid_option, "input_proof is not the SHA-256 of the upload followed by \"{}\"",
                kInputProofSuffix);
  }
  submit(std::move(input));
  return {};
}

void Request::submit(Bytes input) {
  if (join_flight()) return;
  std::unique_lock lock(mutex_);
  if (!listener_) return;
  Reservation memory = memory_;
  lock.unlock();
  tell({"queued"});

  // The work may go on after this request has finished, when others wait for it.
  const auto run = std::make_shared<v1::Run>();
  auto work = [self = shared_from_this(), input = std::move(input), run,
               memory = std::move(memory)](const std::stop_token& stop) {
    const Environment& environment = self->dispatcher_.environment();
    const auto progress = [&](const Progress& now) {
      self->spec_->bypass_cache ? self->tell(now) : environment.cache.report_progress(self->key_, now);
    };
    return run_job(*self->spec_, input, environment, progress, *run, stop);
  };
  dispatcher_.environment().cache.get_or_compute(
      cache_call(), std::move(work),
      [&pool = pool()](auto task, auto abandoned) {
        return pool.submit(std::move(task), std::move(abandoned));
      },
      [self = shared_from_this(), run](cache::OrFailure<cache::Outcome> outcome) {
        const bool ran = outcome && !outcome->reused();
        self->conclude(std::move(outcome), ran ? *run : v1::Run());
      });
}

WorkerPool& Request::pool() const {
  return spec_->is_analysis() ? dispatcher_.analyze_pool() : dispatcher_.compile_pool();
}

cache::Call Request::cache_call() {
  return {key_, stop_.get_token(), spec_->bypass_cache, std::bind_front(&Request::tell, shared_from_this())};
}

std::shared_ptr<Listener> Request::listener() const {
  const std::lock_guard lock(mutex_);
  return listener_;
}

void Request::tell(const Progress& progress) const {
  if (const auto client = listener()) client->progressed(progress);
}

void Request::abort(Error error) {
  const auto self = shared_from_this();
  finish({.error = std::move(error)});
  stop_.request_stop();
}

void Request::conclude(cache::OrFailure<cache::Outcome> outcome, v1::Run run) {
  if (outcome) {
    auto reply = reply_from(*outcome, std::move(run));
    if (reply && refit(reply->report.run())) return;
    return finish(reply ? *std::move(reply) : Reply{.error = reply.error()});
  }
  Reply failure{.error = outcome.error()};
  if (failure.error->code == ErrorCode::busy && spec_) failure.retry_after = pool().retry_hint();
  for (const Bytes& bundle : outcome.error().evidence)
    failure.artifacts.push_back({v1::ARTIFACT_KIND_REPRODUCTION, {}, bundle});
  finish(std::move(failure));
}

bool Request::refit(const v1::Run& unfitted) {
  if (!may_be_fitted(*spec_) || !report::lacks_scratch(unfitted)) return false;
  unfitted_run_ = unfitted;
  spec_ = std::make_shared<JobSpec>(with_ram_budget(*spec_));
  if (auto found = find(std::exchange(input_, {})); !found) conclude(std::unexpected(found.error()));
  return true;
}

void Request::finish(Reply reply) {
  std::unique_lock lock(mutex_);
  const auto client = std::exchange(listener_, nullptr);
  reply.memory = std::exchange(memory_, nullptr);
  lock.unlock();
  if (!client) return;
  if (reply.error) *reply.report.mutable_run() = identified({});
  client->finished(std::move(reply));
}

Result<Reply> Request::reply_from(const cache::Outcome& outcome, v1::Run run) const {
  ASSIGN_OR_RETURN(JobOutput output, unpack(outcome.parts));
  if (!outcome.reused() && spec_->options.ram.is_set()) {
    const bool only_budget = unfitted_run_.cache() == v1::CACHE_OUTCOME_HIT;
    *run.mutable_changed() = unfitted_run_.changed();
    if (only_budget) run.add_changed("options");
    run.set_miss_explanation(only_budget ? "the budget for RAM changed" : unfitted_run_.miss_explanation());
  }
  run.set_cache(outcome_message(outcome.source));
  run.set_cache_key(key_.digest.hex());
  const auto stored = std::ranges::find(output.artifacts, v1::ARTIFACT_KIND_REPORT, &Artifact::kind);
  const Bytes whole = stored == output.artifacts.end() ? Bytes() : stored->bytes;
  report::check_gates(spec_->gates, output.brief, whole, run);
  v1::Report personal;
  personal.set_label(spec_->label);
  *personal.mutable_run() = identified(std::move(run));

  Reply reply{.report = std::move(output.brief), .stored_report = whole};
  reply.report.MergeFrom(personal);
  for (Artifact& artifact : output.artifacts) {
    if (!spec_->wanted[artifact.kind]) continue;
    if (artifact.kind == v1::ARTIFACT_KIND_REPORT) {
      // Two serialized messages, joined, parse as their merge.
      artifact.bytes = Bytes(std::string(artifact.bytes.view()) + personal.SerializeAsString());
    }
    reply.artifacts.push_back(std::move(artifact));
  }
  return reply;
}

v1::Run Request::identified(v1::Run run) const {
  run.set_request_id(id_);
  run.set_seconds(std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count());
  return run;
}

}  // namespace neutrond::jobs

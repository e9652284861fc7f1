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
      .account(spec.account)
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

int64_t size_of(const cache::Parts& parts) {
  int64_t bytes = 0;
  for (const Bytes& part : parts) bytes += static_cast<int64_t>(part.size());
  return bytes;
}

Usage usage_of(const Reply& reply) {
  if (reply.error) return {.refused = reply.error->code == ErrorCode::busy ? 1U : 0U};
  const v1::CacheOutcome outcome = reply.report.run().cache();
  return outcome == v1::CACHE_OUTCOME_HIT || outcome == v1::CACHE_OUTCOME_SHARED ? Usage{.hits = 1}
                                                                                 : Usage{.misses = 1};
}

}  // namespace

Request::Request(Dispatcher& dispatcher, std::string id, Caller caller, std::shared_ptr<Listener> listener)
    : dispatcher_(dispatcher),
      id_(std::move(id)),
      caller_(std::move(caller)),
      listener_(std::move(listener)) {}

void Request::start(const v1::Job& job, std::string_view proof) {
  if (auto admitted = admit(job, proof); !admitted) conclude(std::unexpected(admitted.error()));
}

Result<> Request::admit(const v1::Job& job, std::string_view proof) {
  ASSIGN_OR_RETURN(JobSpec spec, check_job(job, caller_, dispatcher_.environment()));
  spec_ = std::make_shared<JobSpec>(std::move(spec));
  proof_ = Digest::from_raw(proof);
  if (proof_) return find(std::nullopt);
  if (!proof.empty()) {
    return fail(ErrorCode::invalid_option, "input_proof has {} bytes; it must be a digest's 32 raw bytes",
                proof.size());
  }
  if (spec_->bypass_cache) return miss(std::nullopt);
  Budget& budget = dispatcher_.lookup_pool().transfers();
  RETURN_IF_ERROR(budget.check_room(caller_.account, spec_->input_size));
  return ask_for_input(budget);
}

Result<> Request::find(std::optional<Bytes> input) {
  key_ = proven_key(*spec_, *proof_);
  if (spec_->bypass_cache) return miss(std::move(input));
  if (auto hit = dispatcher_.environment().cache.lookup_in_memory(key_)) {
    conclude(*std::move(hit));
    return {};
  }
  return dispatcher_.lookup_pool().submit(
      [self = shared_from_this(), input = std::move(input)]() mutable { self->look_up(std::move(input)); },
      {.account = caller_.account, .displaced = std::bind_front(&Request::give_way, shared_from_this())});
}

void Request::look_up(std::optional<Bytes> input) {
  if (!listener()) return;
  cache::Cache& cache = dispatcher_.environment().cache;
  // Before the flights: one may wait in a queue for what another replica has stored meanwhile.
  if (auto hit = cache.lookup(key_)) return conclude(*std::move(hit));
  if (join_flight()) return;
  // The flight may have ended between the two.
  if (auto hit = cache.lookup_in_memory(key_)) return conclude(*std::move(hit));
  if (auto missed = miss(std::move(input)); !missed) conclude(std::unexpected(missed.error()));
}

bool Request::join_flight() {
  if (spec_->bypass_cache) return false;
  // Once it has joined, another thread may conclude the request, and start it again under another key.
  WorkerPool& flights_pool = pool();
  const std::string name(key_.digest.raw());
  const bool keeps_input = input_.has_value();
  std::unique_lock lock(mutex_);
  const auto memory = input_memory_;
  lock.unlock();

  const auto done = [self = shared_from_this()](auto outcome) { self->conclude(std::move(outcome)); };
  if (!dispatcher_.environment().cache.join(cache_call(), done)) return false;
  tell({"shared"});
  flights_pool.sponsor(name, caller_.account);
  lock.lock();
  if (!keeps_input && input_memory_ == memory) input_memory_.reset();
  return true;
}

Result<> Request::miss(std::optional<Bytes> input) {
  if (began_in_drain_) return fail(ErrorCode::cancelled, "the daemon is shutting down");
  if (!input) {
    // Refusing now spares the client an upload.
    RETURN_IF_ERROR(pool().check_room(caller_.account, spec_->input_size));
    return ask_for_input(pool().transfers());
  }
  RETURN_IF_ERROR(hold_input(pool().transfers(), spec_->input_size));
  submit(*std::move(input));
  return {};
}

Result<> Request::hold_input(Budget& budget, int64_t bytes) {
  const auto claim = budget.open(caller_.account, [request = weak_from_this()] {
    if (const auto alive = request.lock()) alive->give_way();
  });
  if (const std::lock_guard lock(mutex_); listener_) input_memory_ = claim;
  return claim->grow(bytes);
}

void Request::give_way() {
  abort(
      {ErrorCode::busy, "the daemon is busy: this request was beyond your share, and gave way to another's"});
}

Result<> Request::ask_for_input(Budget& budget) {
  RETURN_IF_ERROR(hold_input(budget, 0));
  if (const std::lock_guard lock(mutex_); listener_) upload_.emplace(spec_->input_size);
  if (spec_->input_size == 0) {
    receive({});
  } else if (const auto client = listener()) {
    client->input_wanted();
  }
  return {};
}

bool Request::receive(std::string_view chunk) {
  const Result<bool> wants_more = append(chunk);
  if (!wants_more) conclude(std::unexpected(wants_more.error()));
  return wants_more.value_or(false);
}

Result<bool> Request::append(std::string_view chunk) {
  std::unique_lock lock(mutex_);
  if (!upload_) return false;
  RETURN_IF_ERROR(upload_->append(chunk));
  std::optional<Upload> whole = upload_->is_complete() ? std::exchange(upload_, std::nullopt) : std::nullopt;
  auto memory = input_memory_;
  lock.unlock();

  RETURN_IF_ERROR(std::exchange(memory, nullptr)->grow(std::ssize(chunk)));
  if (!whole) return true;
  RETURN_IF_ERROR(take_input(*std::move(whole)));
  return false;
}

Result<> Request::take_input(Upload upload) {
  const InputDigests actual = upload.finish();
  Bytes input = upload.bytes();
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
  TaskTerms terms{.account = caller_.account,
                  .memory_bytes = memory_needed(*spec_),
                  .name = std::string(key_.digest.raw()),
                  .displaced = std::bind_front(&Request::give_way, shared_from_this())};
  {
    const std::lock_guard lock(mutex_);
    if (!listener_) return;
    terms.input = std::exchange(input_memory_, nullptr);
  }
  tell({"queued"});

  // The work may go on after this request has finished, when others wait for it.
  const auto run = std::make_shared<v1::Run>();
  // A sponsor's turn holds at the converters too.
  const auto spec = std::make_shared<JobSpec>(*spec_);
  terms.sponsored = [spec](const std::string& account) { spec->account = account; };
  auto work = [self = shared_from_this(), input = std::move(input), run, spec](const std::stop_token& stop) {
    const Environment& environment = self->dispatcher_.environment();
    const auto progress = [&](const Progress& now) {
      self->spec_->bypass_cache ? self->tell(now) : environment.cache.report_progress(self->key_, now);
    };
    return run_job(*spec, input, environment, progress, *run, stop);
  };
  dispatcher_.environment().cache.get_or_compute(
      cache_call(), std::move(work),
      [&pool = pool(), &terms](auto task, auto abandoned) {
        terms.abandoned = std::move(abandoned);
        return pool.submit(std::move(task), std::move(terms));
      },
      [self = shared_from_this(), run](cache::OrFailure<cache::Outcome> outcome) {
        const bool ran = outcome && !outcome->reused();
        self->conclude(std::move(outcome), ran ? *run : v1::Run());
      });
}

WorkerPool& Request::pool() const { return dispatcher_.pool_for(*spec_); }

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
    if (!reply) return finish({.error = reply.error()});
    if (refit(reply->report.run())) return;
    auto memory = hold_result(*outcome);
    if (!memory)
      return finish({.error = memory.error(), .retry_after = dispatcher_.lookup_pool().retry_hint()});
    reply->memory = *std::move(memory);
    return finish(*std::move(reply));
  }
  Reply failure{.error = outcome.error()};
  if (failure.error->code == ErrorCode::busy && spec_) failure.retry_after = pool().retry_hint();
  for (const Bytes& bundle : outcome.error().evidence)
    failure.artifacts.push_back({v1::ARTIFACT_KIND_REPRODUCTION, {}, bundle});
  if (!failure.artifacts.empty())
    failure.memory = pool().transfers().insist(caller_.account, size_of(outcome.error().evidence));
  finish(std::move(failure));
}

bool Request::refit(const v1::Run& unfitted) {
  if (!may_be_fitted(*spec_) || !report::lacks_scratch(unfitted)) return false;
  unfitted_run_ = unfitted;
  spec_ = std::make_shared<JobSpec>(with_ram_budget(*spec_));
  if (auto found = find(std::exchange(input_, {})); !found) conclude(std::unexpected(found.error()));
  return true;
}

/// A result from memory, or from another request's work, is the same bytes that others hold.
Result<Reservation> Request::hold_result(const cache::Outcome& outcome) {
  if (!outcome.reused()) return pool().transfers().insist(caller_.account, size_of(outcome.parts));
  if (outcome.source != cache::Source::disk && outcome.source != cache::Source::redis) return nullptr;
  if (const std::lock_guard lock(mutex_); input_memory_) input_memory_.reset();
  return dispatcher_.lookup_pool().transfers().seize(caller_.account, size_of(outcome.parts));
}

void Request::finish(Reply reply) {
  std::unique_lock lock(mutex_);
  const auto client = std::exchange(listener_, nullptr);
  upload_.reset();
  input_memory_.reset();
  lock.unlock();
  if (!client) return;
  dispatcher_.ledger().add(caller_.account, usage_of(reply));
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

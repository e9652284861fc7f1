#include "server/jobs/request.h"

#include <algorithm>

#include "server/jobs/work.h"

namespace neutrond::jobs {
namespace {

/// A smaller input is hashed sooner than a thread starts.
constexpr size_t kWorthCheckingAside = 256 << 10;

/// A compile holds the input, the LiteRT models, the payloads and the program at once.
int64_t memory_needed(const Order& order) {
  constexpr int64_t kOverhead = 256 << 10;
  return order.input_size * (order.is_analysis() ? 2 : 4) + kOverhead;
}

/// Entries, flights and bulletins are all found by this key, so none is reached without the input.
cache::Key proven_key(const Order& order, const cache::Digest& proof) {
  return cache::KeyBuilder(cache::Level::request, order.tenant)
      .digest("order", order.key.digest)
      .digest("proof", proof)
      .sdk_version(order.key.sdk_version)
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
    : dispatcher_(dispatcher), id_(std::move(id)), holdings_{.listener = std::move(listener)} {}

void Request::start(const v1::Job& job, std::string_view proof, std::string tenant) {
  if (auto admitted = admit(job, proof, std::move(tenant)); !admitted)
    conclude(std::unexpected(admitted.error()));
}

Result<> Request::admit(const v1::Job& job, std::string_view proof, std::string tenant) {
  ASSIGN_OR_RETURN(Order order, check_order(job, std::move(tenant), dispatcher_.environment()));
  order_ = std::make_shared<Order>(std::move(order));
  if (const auto digest = cache::Digest::from_raw(proof)) return find(*digest, std::nullopt);
  if (!proof.empty()) {
    return fail(ErrorCode::invalid_option, "input_proof has {} bytes; it must be a digest's 32 raw bytes",
                proof.size());
  }
  unproven_.emplace();
  RETURN_IF_ERROR(reserve_memory());
  ask_for_input();
  return {};
}

Result<> Request::find(const cache::Digest& proof, std::optional<Bytes> input) {
  announced_ = {order_->input_digest, proof};
  key_ = proven_key(*order_, proof);
  if (!order_->bypass_cache) {
    if (auto hit = dispatcher_.environment().cache.lookup_in_memory(key_)) {
      conclude(*std::move(hit));
      return {};
    }
  }

  const auto listener = holdings().listener;
  if (!listener) return {};
  bulletin_ =
      order_->bypass_cache ? std::make_shared<Bulletin>() : dispatcher_.bulletins().find_or_make(key_.digest);
  auto subscription = bulletin_->subscribe([listener](const Progress& now) { listener->progressed(now); });
  if (const std::lock_guard lock(mutex_); holdings_.listener)
    holdings_.subscription = std::move(subscription);
  if (join_flight()) return {};

  if (!input) RETURN_IF_ERROR(reserve_memory());
  return dispatcher_.lookup_lane().submit(
      [self = shared_from_this(), input = std::move(input)]() mutable { self->look_up(std::move(input)); });
}

void Request::look_up(std::optional<Bytes> input) {
  if (!holdings().listener || join_flight()) return;
  if (!order_->bypass_cache) {
    if (auto hit = dispatcher_.environment().cache.lookup(key_)) return conclude(*std::move(hit));
  }
  if (input) return submit(*std::move(input), /*is_checked=*/true);
  // Refusing now spares the client an upload.
  if (auto room = lane().check_room(); !room) return conclude(std::unexpected(room.error()));
  ask_for_input();
}

bool Request::join_flight() {
  if (order_->bypass_cache) return false;
  const auto done = [self = shared_from_this()](auto outcome) { self->conclude(std::move(outcome)); };
  if (!dispatcher_.environment().cache.join(cache_call(), done)) return false;
  if (const auto listener = holdings().listener) listener->progressed({kSharedStage});
  const std::lock_guard lock(mutex_);
  holdings_.memory.reset();
  return true;
}

Result<> Request::reserve_memory() {
  ASSIGN_OR_RETURN(Reservation memory, lane().reserve(memory_needed(*order_)));
  if (const std::lock_guard lock(mutex_); holdings_.listener) holdings_.memory = std::move(memory);
  return {};
}

void Request::ask_for_input() {
  try {
    upload_.emplace(order_->input_size);
  } catch (const std::bad_alloc&) {
    return conclude(fail(ErrorCode::busy, "the daemon is busy: it has no memory for the upload"));
  }
  if (order_->input_size == 0) {
    receive({});
  } else if (const auto listener = holdings().listener) {
    listener->input_wanted();
  }
}

bool Request::receive(std::string_view chunk) {
  if (stop_.stop_requested()) return false;
  Result<> taken = upload_->append(chunk);
  if (taken && unproven_) unproven_->update(chunk);
  if (taken && !upload_->is_complete()) return true;
  if (taken) taken = take_input();
  if (!taken) conclude(std::unexpected(taken.error()));
  return false;
}

Result<> Request::take_input() {
  Bytes input = std::exchange(upload_, std::nullopt)->bytes();
  if (unproven_) {
    const InputDigests actual = InputDigests::finish(*std::move(unproven_));
    RETURN_IF_ERROR(check_digests(actual, {order_->input_digest, actual.proof}));
    return find(actual.proof, std::move(input));
  }
  const bool check_now = input.size() < kWorthCheckingAside;
  if (check_now) RETURN_IF_ERROR(check_digests(InputDigests::of(input.view()), announced_));
  submit(std::move(input), check_now);
  return {};
}

void Request::submit(Bytes input, bool is_checked) {
  if (join_flight()) return;
  Holdings held = holdings();
  if (!held.listener) return;
  held.listener->progressed({"queued"});

  // The work may go on after this request has finished, when others wait for it.
  const auto run = std::make_shared<v1::Run>();
  auto work = [self = shared_from_this(), input = std::move(input), is_checked, run,
               memory = std::move(held.memory)](const std::stop_token& stop) -> Result<cache::Parts> {
    ASSIGN_OR_RETURN(const Product product, self->work_on(input, is_checked, *run, stop));
    return pack(product);
  };
  dispatcher_.environment().cache.get_or_compute(
      cache_call(), std::move(work),
      [&lane = lane()](auto task, auto abandoned) {
        return lane.submit(std::move(task), std::move(abandoned));
      },
      [self = shared_from_this(), run](Result<cache::Outcome> outcome) {
        const bool ran = outcome && !outcome->reused();
        self->conclude(std::move(outcome), ran ? *run : v1::Run());
      });
}

Result<Product> Request::work_on(const Bytes& input, bool is_checked, v1::Run& run,
                                 const std::stop_token& stop) {
  const Environment& environment = dispatcher_.environment();
  if (is_checked) return produce(*order_, input, environment, *bulletin_, run, stop);

  DigestCheck check(input, announced_, stop);
  Result<Product> product = produce(*order_, input, environment, *bulletin_, run, check.stop());
  const Result<> sound = check.verdict();
  if (sound) return product;
  // Nothing is stored. Others who wait for this digest are not at fault, and may upload their own copy.
  conclude(std::unexpected(sound.error()));
  return fail(ErrorCode::busy, "the job waited for another client's upload, which was damaged; try again");
}

Lane& Request::lane() const {
  return order_->is_analysis() ? dispatcher_.analyze_lane() : dispatcher_.compile_lane();
}

cache::Call Request::cache_call() const { return {key_, stop_.get_token(), order_->bypass_cache}; }

Request::Holdings Request::holdings() const {
  const std::lock_guard lock(mutex_);
  return holdings_;
}

void Request::abort(Error error) {
  const auto self = shared_from_this();
  finish({.error = std::move(error)});
  stop_.request_stop();
}

void Request::conclude(Result<cache::Outcome> outcome, v1::Run run) {
  auto reply = outcome ? reply_from(*outcome, std::move(run)) : std::unexpected(std::move(outcome).error());
  if (reply) return finish(*std::move(reply));

  Reply failure{.error = std::move(reply).error()};
  if (failure.error->code == ErrorCode::busy && order_) failure.retry_after = lane().retry_hint();
  if (failure.error->code == ErrorCode::toolchain_failed && bulletin_) {
    if (Bytes bundle = bulletin_->reproduction(); !bundle.empty()) {
      failure.artifacts.push_back({v1::ARTIFACT_KIND_REPRODUCTION, {}, std::move(bundle)});
    }
  }
  finish(std::move(failure));
}

void Request::finish(Reply reply) {
  Holdings held;
  {
    const std::lock_guard lock(mutex_);
    std::swap(held, holdings_);
  }
  if (!held.listener) return;
  held.subscription.reset();
  if (reply.error) *reply.report.mutable_run() = identified({});
  reply.memory = std::move(held.memory);
  held.listener->finished(std::move(reply));
}

Result<Reply> Request::reply_from(const cache::Outcome& outcome, v1::Run run) const {
  ASSIGN_OR_RETURN(Product product, unpack(outcome.parts));
  run.set_cache(outcome_message(outcome.source));
  run.set_cache_key(key_.digest.hex());
  v1::Report personal;
  personal.set_label(order_->label);
  *personal.mutable_run() = identified(std::move(run));

  Reply reply{.report = std::move(product.brief)};
  reply.report.MergeFrom(personal);
  for (Artifact& artifact : product.artifacts) {
    if (artifact.kind == v1::ARTIFACT_KIND_REPORT) reply.stored_report = artifact.bytes;
    if (!order_->wanted[artifact.kind]) continue;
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

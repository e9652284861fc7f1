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

void Request::start(const v1::Job& job, std::string tenant) {
  if (auto admitted = admit(job, std::move(tenant)); !admitted) conclude(std::unexpected(admitted.error()));
}

Result<> Request::admit(const v1::Job& job, std::string tenant) {
  ASSIGN_OR_RETURN(Order order, check_order(job, std::move(tenant), dispatcher_.environment()));
  order_ = std::make_shared<Order>(std::move(order));
  if (!order_->bypass_cache) {
    if (auto hit = dispatcher_.environment().cache.lookup_in_memory(order_->key)) {
      conclude(*std::move(hit));
      return {};
    }
  }

  const auto listener = holdings().listener;
  if (!listener) return {};
  bulletin_ = order_->bypass_cache ? std::make_shared<Bulletin>()
                                   : dispatcher_.bulletins().find_or_make(order_->key.digest);
  auto subscription = bulletin_->subscribe([listener](const Progress& now) { listener->progressed(now); });
  if (const std::lock_guard lock(mutex_); holdings_.listener)
    holdings_.subscription = std::move(subscription);
  if (join_flight()) return {};

  ASSIGN_OR_RETURN(Reservation memory, lane().reserve(memory_needed(*order_)));
  if (const std::lock_guard lock(mutex_); holdings_.listener) holdings_.memory = std::move(memory);
  return dispatcher_.lookup_lane().submit([self = shared_from_this()] { self->look_up(); });
}

void Request::look_up() {
  const auto listener = holdings().listener;
  if (!listener || join_flight()) return;
  if (!order_->bypass_cache) {
    if (auto hit = dispatcher_.environment().cache.lookup(order_->key)) return conclude(*std::move(hit));
  }
  // Refusing now spares the client an upload.
  if (auto room = lane().check_room(); !room) return conclude(std::unexpected(room.error()));

  try {
    upload_.emplace(order_->input_size);
  } catch (const std::bad_alloc&) {
    return conclude(fail(ErrorCode::busy, "the daemon is busy: it has no memory for the upload"));
  }
  if (order_->input_size == 0) return submit();
  listener->input_wanted();
}

bool Request::receive(std::string_view chunk) {
  if (stop_.stop_requested()) return false;
  if (auto appended = upload_->append(chunk); !appended) {
    conclude(std::unexpected(appended.error()));
    return false;
  }
  if (!upload_->is_complete()) return true;
  submit();
  return false;
}

bool Request::join_flight() {
  if (order_->bypass_cache) return false;
  const auto done = [self = shared_from_this()](auto outcome) { self->conclude(std::move(outcome)); };
  if (!dispatcher_.environment().cache.join(cache_call(), done)) return false;
  const std::lock_guard lock(mutex_);
  holdings_.memory.reset();
  return true;
}

void Request::submit() {
  Bytes input = std::exchange(upload_, std::nullopt)->bytes();
  if (input.size() < kWorthCheckingAside) {
    if (auto sound = check_digest(input, order_->input_digest); !sound)
      return conclude(std::unexpected(sound.error()));
  }
  if (join_flight()) return;
  Holdings held = holdings();
  if (!held.listener) return;
  held.listener->progressed({"queued"});

  // The work may go on after this request has finished, when others wait for it.
  const auto run = std::make_shared<v1::Run>();
  auto work = [self = shared_from_this(), input = std::move(input), run,
               memory = std::move(held.memory)](const std::stop_token& stop) -> Result<cache::Parts> {
    ASSIGN_OR_RETURN(const Product product, self->work_on(input, *run, stop));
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

Result<Product> Request::work_on(const Bytes& input, v1::Run& run, const std::stop_token& stop) {
  const Environment& environment = dispatcher_.environment();
  if (input.size() < kWorthCheckingAside) return produce(*order_, input, environment, *bulletin_, run, stop);

  DigestCheck check(input, order_->input_digest, stop);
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

cache::Call Request::cache_call() const { return {order_->key, stop_.get_token(), order_->bypass_cache}; }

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
  run.set_cache_key(order_->key.digest.hex());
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

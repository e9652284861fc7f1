#include "server/jobs/bulletin.h"

namespace neutrond::jobs {

std::shared_ptr<const void> Bulletin::subscribe(Reader reader) {
  const std::lock_guard lock(mutex_);
  const auto place = readers_.insert(readers_.end(), std::move(reader));
  return {nullptr, [self = shared_from_this(), place](const void*) {
            const std::lock_guard lock(self->mutex_);
            self->readers_.erase(place);
          }};
}

void Bulletin::post(const Progress& progress) {
  const std::lock_guard lock(mutex_);
  for (const Reader& reader : readers_) reader(progress);
}

void Bulletin::set_reproduction(Bytes bundle) {
  const std::lock_guard lock(mutex_);
  reproduction_ = std::move(bundle);
}

Bytes Bulletin::reproduction() const {
  const std::lock_guard lock(mutex_);
  return reproduction_;
}

std::shared_ptr<Bulletin> Bulletins::find_or_make(const cache::Digest& key) {
  const std::lock_guard lock(mutex_);
  // Sweeping only when the table has doubled keeps the cost of a call constant.
  if (by_key_.size() >= sweep_at_) {
    std::erase_if(by_key_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * by_key_.size() + 64;
  }
  std::weak_ptr<Bulletin>& slot = by_key_[key];
  auto bulletin = slot.lock();
  if (!bulletin) slot = bulletin = std::make_shared<Bulletin>();
  return bulletin;
}

}  // namespace neutrond::jobs

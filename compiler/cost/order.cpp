#include "compiler/cost/order.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace neutrond::cost {
namespace {

using Order = std::vector<int>;

class Orderer {
 public:
  Orderer(std::vector<Task> tasks, std::span<const Buffer> buffers)
      : tasks_(std::move(tasks)), buffers_(buffers), readers_(buffers.size()), followers_(tasks_.size()) {
    for (int index = 0; index < std::ssize(tasks_); ++index) {
      Task& task = tasks_[index];
      for (Task::Indices* list : {&task.after, &task.reads}) {
        std::ranges::sort(*list);
        list->erase(std::ranges::unique(*list).begin(), list->end());
      }
      for (const int buffer : task.reads) readers_[buffer].push_back(index);
      for (const int earlier : task.after) followers_[earlier].push_back(index);
    }
  }

  std::optional<Order> run() {
    Order given(tasks_.size());
    std::iota(given.begin(), given.end(), 0);
    Order best = best_parts_of(best_parts_of(given, hungriest_first()), least_growth_first());
    if (std::ranges::max(levels_of(best)) < std::ranges::max(levels_of(given))) return best;
    return std::nullopt;
  }

 private:
  int64_t bytes_of(const Task::Indices& list) const {
    int64_t bytes = 0;
    for (const int buffer : list) bytes += buffers_[buffer].bytes;
    return bytes;
  }

  /// Without what is there at the start, which is the same in every order.
  std::vector<int64_t> levels_of(const Order& order) const {
    std::vector<size_t> reads(buffers_.size());
    std::vector<int64_t> levels;
    int64_t live = 0;
    for (const int index : order) {
      const Task& task = tasks_[index];
      levels.push_back(live += bytes_of(task.writes));
      for (const int buffer : task.writes) {
        if (readers_[buffer].empty() && !buffers_[buffer].lasts) live -= buffers_[buffer].bytes;
      }
      for (const int buffer : task.reads) {
        if (++reads[buffer] == readers_[buffer].size() && !buffers_[buffer].lasts)
          live -= buffers_[buffer].bytes;
      }
    }
    return levels;
  }

  /// Wherever two orders have done the same tasks, one can go on from the other.
  Order best_parts_of(Order first, const Order& second) const {
    const std::vector<int64_t> levels[] = {levels_of(first), levels_of(second)};
    std::vector<bool> is_in_one(tasks_.size());
    int unmatched = 0;
    for (size_t begin = 0, end = 0; end < first.size();) {
      for (const int index : {first[end], second[end]}) {
        is_in_one[index] = !is_in_one[index];
        unmatched += is_in_one[index] ? 1 : -1;
      }
      ++end;
      if (unmatched > 0) continue;
      const auto peak = [&](int which) {
        return std::ranges::max(std::span(levels[which]).subspan(begin, end - begin));
      };
      if (peak(1) < peak(0)) std::copy_n(&second[begin], end - begin, &first[begin]);
      begin = end;
    }
    return first;
  }

  /// Depth first, and the operand first that needs most beyond what it leaves, which is best for a tree.
  Order hungriest_first() {
    std::vector<int64_t> need(tasks_.size());
    std::vector<int64_t> leaves(tasks_.size());
    for (size_t index = 0; index < tasks_.size(); ++index) {
      Task& task = tasks_[index];
      std::ranges::stable_sort(task.after, {}, [&](int earlier) { return leaves[earlier] - need[earlier]; });
      int64_t held = 0;
      for (const int earlier : task.after) {
        need[index] = std::max(need[index], held + need[earlier]);
        held += leaves[earlier];
      }
      need[index] = std::max(need[index], held + bytes_of(task.writes));
      leaves[index] = bytes_of(task.writes.empty() ? task.reads : task.writes);
    }

    Order order;
    std::vector<size_t> visited(tasks_.size());  // Of its `after`, and one more once it is in the order.
    for (int root = 0; root < std::ssize(tasks_); ++root) {
      if (!followers_[root].empty()) continue;
      for (std::vector<int> path = {root}; !path.empty();) {
        const int index = path.back();
        const size_t next = visited[index]++;
        if (next == tasks_[index].after.size()) {
          order.push_back(index);
          path.pop_back();
        } else if (const int earlier = tasks_[index].after[next]; visited[earlier] == 0) {
          path.push_back(earlier);
        }
      }
    }
    return order;
  }

  Order least_growth_first() const {
    std::vector<int64_t> growth(tasks_.size());
    std::vector<size_t> awaited(tasks_.size());
    std::vector<size_t> reads(buffers_.size());
    std::vector<bool> is_done(tasks_.size());
    std::set<std::pair<int64_t, int>> ready;
    const auto credit_last_reader = [&](int buffer) {
      if (reads[buffer] + 1 != readers_[buffer].size() || buffers_[buffer].lasts) return;
      const int last = *std::ranges::find_if(readers_[buffer], [&](int index) { return !is_done[index]; });
      const bool is_ready = ready.erase({growth[last], last}) > 0;
      growth[last] -= buffers_[buffer].bytes;
      if (is_ready) ready.emplace(growth[last], last);
    };
    for (int index = 0; index < std::ssize(tasks_); ++index) {
      growth[index] = bytes_of(tasks_[index].writes);
      awaited[index] = tasks_[index].after.size();
      if (awaited[index] == 0) ready.emplace(growth[index], index);
    }
    for (int buffer = 0; buffer < std::ssize(buffers_); ++buffer) credit_last_reader(buffer);

    Order order;
    while (!ready.empty()) {
      const int index = order.emplace_back(ready.extract(ready.begin()).value().second);
      is_done[index] = true;
      for (const int buffer : tasks_[index].reads) {
        ++reads[buffer];
        credit_last_reader(buffer);
      }
      for (const int follower : followers_[index]) {
        if (--awaited[follower] == 0) ready.emplace(growth[follower], follower);
      }
    }
    return order;
  }

  std::vector<Task> tasks_;
  std::span<const Buffer> buffers_;
  std::vector<Task::Indices> readers_;
  std::vector<Task::Indices> followers_;
};

}  // namespace

std::optional<std::vector<int>> order_with_lower_peak(std::vector<Task> tasks,
                                                      std::span<const Buffer> buffers) {
  for (int index = 1; index < std::ssize(tasks); ++index) {
    if (std::ranges::count(tasks[index].after, index - 1) == 0)
      return Orderer(std::move(tasks), buffers).run();
  }
  return std::nullopt;  // A chain has one order.
}

}  // namespace neutrond::cost

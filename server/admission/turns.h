#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace neutrond {

/// A line of waiters for each account, and whose turn it is: that of the account with the least running,
/// and among equals that of the one that has gone longest without starting or ending anything.
/// Not thread-safe.
template <typename Waiter>
class Turns {
 public:
  struct Line {
    std::string account;
    std::list<Waiter> waiting;  // The oldest comes first.
    int running = 0;
    uint64_t last_turn = 0;
  };

  void add(const std::string& account, Waiter waiter) {
    auto& line = lines_.try_emplace(account, Line{.account = account, .last_turn = ++clock_}).first->second;
    line.waiting.push_back(std::move(waiter));
    ++waiting_;
  }

  /// The lines in which someone waits.
  std::vector<const Line*> in_order() const {
    std::vector<const Line*> order;
    for (const auto& [account, line] : lines_) {
      if (!line.waiting.empty()) order.push_back(&line);
    }
    std::ranges::sort(order, {}, [](const Line* line) { return std::pair(line->running, line->last_turn); });
    return order;
  }

  /// Takes the first waiter of the account's line, and counts it as running until end().
  Waiter start(const std::string& account) {
    Line& line = lines_.at(account);
    Waiter first = std::move(line.waiting.front());
    line.waiting.pop_front();
    line.last_turn = ++clock_;
    ++line.running;
    ++running_;
    --waiting_;
    return first;
  }

  void end(const std::string& account) {
    const auto found = lines_.find(account);
    found->second.last_turn = ++clock_;
    --found->second.running;
    --running_;
    close_if_unused(found);
  }

  /// Takes out a waiter for which `is_it(line, waiter)` holds.
  template <typename Predicate>
  std::optional<Waiter> remove(Predicate is_it) {
    for (auto at = lines_.begin(); at != lines_.end(); ++at) {
      Line& line = at->second;
      const auto found =
          std::ranges::find_if(line.waiting, [&](const Waiter& each) { return is_it(line, each); });
      if (found == line.waiting.end()) continue;
      std::optional<Waiter> removed(std::move(*found));
      line.waiting.erase(found);
      --waiting_;
      close_if_unused(at);
      return removed;
    }
    return std::nullopt;
  }

  /// Those of the accounts that have anything waiting or running.
  const std::map<std::string, Line>& lines() const { return lines_; }
  int waiting() const { return waiting_; }
  int running() const { return running_; }

 private:
  void close_if_unused(typename std::map<std::string, Line>::iterator at) {
    if (at->second.running == 0 && at->second.waiting.empty()) lines_.erase(at);
  }

  std::map<std::string, Line> lines_;
  uint64_t clock_ = 0;
  int waiting_ = 0;
  int running_ = 0;
};

}  // namespace neutrond

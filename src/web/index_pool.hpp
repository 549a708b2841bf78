// A few connections to the index, lent in order of arrival.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "index/index.hpp"

namespace warpmark::web {

class IndexPool {
 public:
  IndexPool(const std::filesystem::path& path, unsigned size) {
    // An import holds the write lock for seconds; a client is better told to come back.
    constexpr std::chrono::seconds kPatience(2);
    for (unsigned i = 0; i < size; ++i) {
      idle_.push_back(
          all_.emplace_back(std::make_unique<index::Index>(path, index::Index::kCreate, kPatience))
              .get());
    }
  }

  struct GiveBack {
    IndexPool* pool;
    void operator()(index::Index* index) const { pool->give_back(index); }
  };
  using Loan = std::unique_ptr<index::Index, GiveBack>;

  Loan borrow() {
    std::unique_lock lock(mutex_);
    Waiter waiter;
    if (idle_.empty()) {
      waiters_.push_back(&waiter);
      waiter.served.wait(lock, [&] { return waiter.index != nullptr; });
    } else {
      waiter.index = idle_.back();
      idle_.pop_back();
    }
    return {waiter.index, {this}};
  }

 private:
  struct Waiter {
    index::Index* index = nullptr;
    std::condition_variable served;
  };

  void give_back(index::Index* index) {
    const std::scoped_lock lock(mutex_);
    if (waiters_.empty()) return idle_.push_back(index);
    waiters_.front()->index = index;
    waiters_.front()->served.notify_one();
    waiters_.pop_front();
  }

  std::vector<std::unique_ptr<index::Index>> all_;
  std::mutex mutex_;
  std::vector<index::Index*> idle_;
  std::deque<Waiter*> waiters_;
};

}  // namespace warpmark::web

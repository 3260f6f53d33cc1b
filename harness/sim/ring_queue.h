#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace moonquake::sim {

/// A FIFO queue on a ring buffer. Unlike std::deque, it takes no memory until it is used and
/// allocates nothing in a steady state. That matters, since a large simulation has hundreds of
/// thousands of queues.
template <typename T>
class RingQueue {
 public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  T& operator[](std::size_t index) { return ring_[(head_ + index) & (ring_.size() - 1)]; }
  T& front() { return ring_[head_]; }

  void push(T item) {
    if (size_ == ring_.size()) grow();
    (*this)[size_++] = std::move(item);
  }

  T pop() {
    T item = std::exchange(front(), T{});
    head_ = (head_ + 1) & (ring_.size() - 1);
    --size_;
    return item;
  }

 private:
  void grow() {
    std::vector<T> larger(std::max<std::size_t>(2, 2 * size_));
    for (std::size_t i = 0; i < size_; ++i) larger[i] = std::move((*this)[i]);
    ring_ = std::move(larger);
    head_ = 0;
  }

  std::vector<T> ring_;  ///< Its size is always a power of two.
  std::size_t head_ = 0;
  std::size_t size_ = 0;
};

}  // namespace moonquake::sim

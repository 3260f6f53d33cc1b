#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace moonquake::stream {

/// A queue of buffers, in the form that a Stream's `read` and `write` take.
template <typename Byte>
class BufferList {
 public:
  using Buffer = std::span<Byte>;

  bool empty() const { return first_ == buffers_.size(); }
  std::span<const Buffer> buffers() const { return std::span(buffers_).subspan(first_); }

  /// Returns up to `count` leading buffers, and prefetches the start of each the first time. A copy
  /// would wait for each scattered page's TLB and cache misses in turn, while these overlap.
  std::span<const Buffer> prefetchFront(std::size_t count) {
    const std::size_t end = std::min(first_ + count, buffers_.size());
    for (prefetched_ = std::max(prefetched_, first_); prefetched_ < end; ++prefetched_) {
      const Buffer buffer = buffers_[prefetched_];
      for (std::size_t at = 0; at < std::min(buffer.size(), kPrefetchBytes); at += kCacheLineBytes)
        __builtin_prefetch(buffer.data() + at, 0, 2);
    }
    return buffers().first(end - first_);
  }

  /// The buffer must not be empty.
  void pushBack(Buffer buffer) { buffers_.push_back(buffer); }
  void popBack() { buffers_.pop_back(); }

  /// Removes that many bytes from the front.
  void consume(std::size_t bytes) {
    for (; bytes > 0 && bytes >= buffers_[first_].size(); ++first_)
      bytes -= buffers_[first_].size();
    if (bytes > 0) buffers_[first_] = buffers_[first_].subspan(bytes);
    if (empty()) return clear();
    if (first_ < kKeptCapacity || first_ < buffers_.size() / 2) return;
    buffers_.erase(buffers_.begin(), buffers_.begin() + static_cast<std::ptrdiff_t>(first_));
    prefetched_ -= std::min(prefetched_, first_);
    first_ = 0;
  }

  void clear() {
    first_ = prefetched_ = 0;
    buffers_.clear();
    if (buffers_.capacity() > kKeptCapacity) buffers_.shrink_to_fit();
  }

 private:
  /// An idle connection keeps room for at most this many buffers.
  static constexpr std::size_t kKeptCapacity = 512;
  /// The CPU's own prefetcher takes over from there.
  static constexpr std::size_t kPrefetchBytes = 512;
  static constexpr std::size_t kCacheLineBytes = 64;

  std::vector<Buffer> buffers_;
  std::size_t first_ = 0;  ///< The buffers before this one have been consumed.
  std::size_t prefetched_ = 0;
};

}  // namespace moonquake::stream

#pragma once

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
    first_ = 0;
  }

  void clear() {
    first_ = 0;
    buffers_.clear();
    if (buffers_.capacity() > kKeptCapacity) buffers_.shrink_to_fit();
  }

 private:
  /// An idle connection keeps room for at most this many buffers.
  static constexpr std::size_t kKeptCapacity = 512;

  std::vector<Buffer> buffers_;
  std::size_t first_ = 0;  ///< The buffers before this one have been consumed.
};

}  // namespace moonquake::stream

// An array of counters, initially 0, that the processes of one user on one machine share. It takes
// no lock, since any of them may be stopped or killed at any time.
//
// It is a System V segment because a plain number names one, and because Linux lets processes
// attach a segment that is already marked for removal. So it vanishes with the last process that
// uses it, however that ends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace moonquake {

class SharedCounters {
 public:
  /// Only the pages that are touched take memory.
  static constexpr std::size_t kSize = std::size_t{1} << 18;

  struct Handle {
    int id = -1;
    std::uint64_t token = 0;  ///< On another machine the same id may name an unrelated segment.
  };

  /// The result has no counters if the kernel refuses.
  static SharedCounters create();
  /// The result has no counters if the segment has gone, or is on another machine.
  static SharedCounters attach(const Handle& handle);

  const Handle& handle() const { return handle_; }
  /// Returns null if there is no such counter. Access it through std::atomic_ref.
  std::uint64_t* find(std::size_t index) const;

 private:
  struct Segment;
  struct Detach {
    void operator()(Segment* segment) const;
  };

  void map(int id);

  Handle handle_;
  std::unique_ptr<Segment, Detach> segment_;
};

}  // namespace moonquake

// The buffers that extra callers register and unregister, while their own node's and their peers'
// callers transfer between them.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/util/random.h"
#include "harness/live/node/callers/caller_context.h"

namespace moonquake::live {

/// It is thread-safe.
class CallerBuffers {
 public:
  /// A peer tells these buffers from the harness's slots by their size. The smallest slot is
  /// larger.
  static constexpr std::size_t kBytes = 251;
  /// A buffer is registered full of this, so a transfer between two changes nothing.
  static constexpr std::byte kContent{0xff};
  /// An unregistered buffer is full of this. No few flipped bits turn kContent or 0 into it.
  static constexpr std::byte kPoison{0xa5};

  explicit CallerBuffers(CallerContext& context);

  static bool isOne(const SegmentInfo::Buffer& buffer) { return buffer.length == kBytes; }

  /// It may be unregistered at any time.
  std::byte* pick(Random& random) const;

  /// Unregisters the current buffer, and registers the next.
  void rotate(Random& random);
  /// Registers or unregisters a buffer for which other threads make the same calls at the same
  /// time.
  void toggleContested(Random& random);
  void allocateAndFree();

  /// The engine has promised to touch no memory from now on.
  void onShutDown();
  /// Call it before the engine is destroyed, which frees the buffers.
  void checkAllUntouched();

 private:
  enum class State : std::uint8_t { kUnregistered, kChanging, kRegistered };

  struct Buffer {
    std::span<std::byte> bytes;
    std::atomic<State> state{State::kChanging};

    /// Only the thread that gets true may change the buffer.
    bool claim(State expected) { return state.compare_exchange_strong(expected, State::kChanging); }
    void poison();
  };

  /// Counts the calls of one kind on the contested buffer.
  struct Calls {
    std::atomic<int> succeeded{0};
    std::atomic<int> not_failed{0};  ///< It includes those that are under way.
  };

  void registerBuffer(Buffer& buffer, Permission permission);
  void unregisterBuffer(Buffer& buffer);
  void checkUntouched(const Buffer& buffer) const;

  CallerContext& context_;
  /// The first stays registered. The others are current in turn, so that each stays unregistered
  /// for long enough to show a late write.
  std::array<Buffer, 5> buffers_;
  std::atomic<std::size_t> current_{1};
  std::array<std::byte, 64> contested_{};
  Calls registrations_;
  Calls unregistrations_;
};

}  // namespace moonquake::live

// Staging's messages on the control channel. A stage is host memory that a target lends to one
// session. The initiator reads and writes it as any buffer, and has the target move the bytes
// between it and a GPU.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "engine/control/messages.h"
#include "engine/control/target_clock.h"

namespace moonquake::staging {

inline constexpr std::uint64_t kStageBytes = 8 << 20;
/// The most pieces that are on their way through one stage.
inline constexpr std::size_t kMaxPieces = 1024;

/// The stage is a data connection, which CloseConnection closes. A StageNews follows.
struct OpenStage {
  static constexpr MessageType kType = MessageType::kOpenStage;
  std::uint64_t connection = 0;
  TransportType transport = UNSPEC;
  static auto fields(auto& m) { return std::tie(m.connection, m.transport); }

  using Reply = Empty;
};

/// Each item is refused in the reply, or later named in a StageNews. With no items it only asks for
/// a sign of life, and may be sent before the stage is ready.
struct MovePieces {
  static constexpr MessageType kType = MessageType::kMovePieces;

  struct Item {
    std::uint64_t number = 0;
    bool to_gpu = false;
    std::uint64_t region = 0;
    std::uint64_t address = 0;
    std::uint64_t offset = 0;  ///< In the stage.
    std::uint64_t length = 0;
    TargetTime expiry = kNeverExpires;  ///< From then on its copy is not started.
    static auto fields(auto& m) {
      return std::tie(m.number, m.to_gpu, m.region, m.address, m.offset, m.length, m.expiry);
    }
  };
  struct Refused {
    std::uint64_t number = 0;
    FailureReason reason = FailureReason::kNone;
    static auto fields(auto& m) { return std::tie(m.number, m.reason); }
  };

  std::uint64_t connection = 0;
  std::vector<Item> items;
  static auto fields(auto& m) { return std::tie(m.connection, m.items); }

  struct Reply {
    std::vector<Refused> refused;
    static auto fields(auto& m) { return std::tie(m.refused); }
  };
};

/// From the target, unasked: answers come in order, and must not wait for a GPU. The first news of
/// a stage says where it is, and each later one which pieces have been moved.
struct StageNews {
  static constexpr MessageType kType = MessageType::kStageNews;
  std::uint64_t connection = 0;
  std::string error{};  ///< Why it could not be opened, or the pieces moved.
  std::uint64_t region = 0;
  std::uint64_t base = 0;
  std::vector<std::uint64_t> pieces{};
  bool expired = false;  ///< Those pieces were not moved, since their time had come.
  TargetTime time = 0;   ///< A reading of the target's clock.
  static auto fields(auto& m) {
    return std::tie(m.connection, m.error, m.region, m.base, m.pieces, m.expired, m.time);
  }
};

}  // namespace moonquake::staging

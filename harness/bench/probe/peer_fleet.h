// Engines by the thousand, in child processes, so that their cost is not counted as this one's.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "harness/bench/bench_node.h"
#include "harness/bench/worker_process.h"

namespace moonquake::bench {

/// An engine with ordinary memory, in which only the pages that are used take room.
class Holder {
 public:
  /// Its `bytes` are cut into so many equal registrations.
  Holder(const Recipe& recipe, std::uint64_t bytes, std::uint64_t registrations);

  TransferEngine& engine() { return node_.engine(); }
  std::byte* base() const { return memory_.get(); }

 private:
  std::shared_ptr<std::byte> memory_;  ///< Outlives the engine.
  Node node_;
};

/// Each member is a Holder. See Child for when a crowd can be made.
class Crowd {
 public:
  struct Member {
    std::string name;
    std::uint64_t address = 0;
  };

  Crowd(Recipe recipe, std::uint64_t members, std::uint64_t bytes, std::uint64_t registrations);

  const std::vector<Member>& members() const { return members_; }
  /// Has each write all its bytes to that engine, read them back, and stay connected.
  void visit(const Member& host) const;

 private:
  std::list<Child> processes_;
  std::vector<Member> members_;
};

}  // namespace moonquake::bench

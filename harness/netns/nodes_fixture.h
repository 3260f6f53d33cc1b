// For tests of real engines over real sockets. Each engine has a process and a network namespace of
// its own, and the test cuts and restores the links between them.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/testing/forked_process.h"
#include "harness/netns/namespace_network.h"

namespace moonquake::test {

/// Skips the test where namespaces cannot be made. `State` is what each process keeps between
/// orders, as for `Child`. The test must start no thread of its own before its last `startProcess`.
template <typename State>
class NamespacedNodes : public testing::Test {
 protected:
  static constexpr std::size_t kNodes = 3;
  static constexpr std::uint16_t kControlPort = 7000;

  void SetUp() override {
    if (const std::string reason = netns::obstacle(netns::Fault::kPartition); !reason.empty()) {
      GTEST_SKIP() << reason;
    }
    network.emplace(kNodes, kControlPort);
  }

  /// The "host:port" under which an engine in that node is reached.
  static std::string segmentName(netns::Node node) {
    return netns::Network::address(node) + ":" + std::to_string(kControlPort);
  }

  /// A new process inside the node's namespace. It is killed when the test ends.
  Child<State>& startProcess(netns::Node node) {
    Child<State>& child = *children_.emplace_back(std::make_unique<Child<State>>());
    const auto enter = [](State&, const std::string& number) {
      network->enter(std::stoul(number));
      return std::string();
    };
    EXPECT_EQ(child.run(enter, std::to_string(node)), "");
    return child;
  }

  /// Drops the packets to and from the node, by default of either purpose, until `restoreLinks`.
  void cutLink(netns::Node node, std::optional<Purpose> purpose = {}) {
    cuts_.push_back(network->add({.nodes = {node}, .purpose = purpose}));
  }

  /// Returns how many packets the cuts have dropped.
  std::uint64_t restoreLinks() {
    std::uint64_t dropped = 0;
    for (const netns::Network::FaultId cut : cuts_) {
      network->remove(cut);
      dropped += network->hits(cut);
    }
    cuts_.clear();
    return dropped;
  }

  void TearDown() override {
    children_.clear();
    network.reset();
  }

 private:
  /// Static, since an order captures nothing.
  static inline std::optional<netns::Network> network;
  std::vector<std::unique_ptr<Child<State>>> children_;
  std::vector<netns::Network::FaultId> cuts_;
};

}  // namespace moonquake::test

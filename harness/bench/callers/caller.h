// An engine as an application calls it: through our C++ class, our Python class, or any library
// with Mooncake's classic C interface.
#pragma once

#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "harness/bench/bench_case.h"

namespace moonquake::bench {

/// Each engine listens on this address.
inline constexpr const char* kCallerHost = "127.0.0.1";

struct PageCopy {
  std::byte* local = nullptr;
  std::uint64_t remote = 0;
  std::uint64_t length = 0;
};

struct BatchSpec {
  Request::OpCode op = Request::WRITE;
  std::span<const PageCopy> pages{};
  bool notifies = false;
};

/// Owns one engine, with the settings of the environment. Its methods throw CaseFailed.
class Caller {
 public:
  virtual ~Caller() = default;

  /// The name by which a peer opens this engine.
  virtual std::string name() = 0;
  virtual void registerMemory(void* address, std::size_t length) = 0;
  virtual void unregisterMemory(void* address) = 0;
  /// Returns how many have arrived since the last call.
  virtual std::uint64_t takeNotifications() = 0;

  /// Makes `peer` the target of the batches that are prepared from now on.
  virtual void open(const std::string& peer) = 0;
  /// Builds the arguments that an application would hold. The result transfers them and waits until
  /// they have completed. Any thread may call it, within `runOnThisThread`.
  virtual Closure prepare(const BatchSpec& batch) = 0;
  /// Runs `body` in the state in which an application's thread makes its calls.
  virtual void runOnThisThread(const Closure& body) { body(); }
};

std::unique_ptr<Caller> makeCppCaller();
std::unique_ptr<Caller> makePythonCaller();
std::unique_ptr<Caller> makeClassicCaller(const std::string& library, TransportChoice transport);

/// `interface` is "cpp", "python" or a library's path. This also sets the environment so that
/// Moonquake has no other transport to fall back on.
std::unique_ptr<Caller> makeCaller(const std::string& interface, TransportChoice transport);

}  // namespace moonquake::bench

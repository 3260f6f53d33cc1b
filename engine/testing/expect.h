// Assertions for tests of the public API.
#pragma once

#include <gtest/gtest.h>
#include <moonquake/status.h>
#include <moonquake/types.h>

#include <chrono>
#include <functional>
#include <ostream>
#include <string_view>
#include <thread>

#define EXPECT_OK(status) EXPECT_TRUE(::moonquake::test::isOk(status))
#define ASSERT_OK(status) ASSERT_TRUE(::moonquake::test::isOk(status))

namespace moonquake {

inline void PrintTo(TransferStatusEnum status, std::ostream* out) { *out << toString(status); }
inline void PrintTo(TransportType type, std::ostream* out) { *out << toString(type); }
inline void PrintTo(FailureReason reason, std::ostream* out) { *out << toString(reason); }

}  // namespace moonquake

namespace moonquake::test {

inline testing::AssertionResult isOk(const Status& status) {
  return status.ok() ? testing::AssertionSuccess() : testing::AssertionFailure() << status;
}

/// Succeeds if the status is an error whose message contains `cause`.
inline testing::AssertionResult failsWith(const Status& status, std::string_view cause) {
  if (!status.ok() && status.message().find(cause) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "expected an error about \"" << cause << "\": " << status;
}

/// Polls until another thread makes the condition true. The timeout only keeps a failing test from
/// hanging.
inline bool eventually(const std::function<bool()>& condition) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > limit) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

/// Gives other threads time to do something that the test then asserts has not happened.
inline void sleepBriefly() { std::this_thread::sleep_for(std::chrono::milliseconds(30)); }

}  // namespace moonquake::test

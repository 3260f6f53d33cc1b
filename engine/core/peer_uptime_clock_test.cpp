#include "engine/core/peer_uptime_clock.h"

#include <gtest/gtest.h>

#include <random>

namespace moonquake {
namespace {

using namespace std::chrono_literals;
using Age = PeerClock::Age;

// The peer's clock runs up to 100 parts per million fast or slow, and each way takes up to 100 ms.
TEST(PeerClock, NeverTakesALateReplacementForAnEarlyOne) {
  std::mt19937_64 random(1);
  const auto up_to = [&](Duration most) { return Duration(random() % (most.count() + 1)); };
  int taken = 0;
  for (int round = 0; round < 20000; ++round) {
    const TimePoint start(1h);
    const double rate = 1 + (static_cast<double>(random() % 199) - 99) * 1e-6;
    const auto uptime_at = [&](TimePoint time) {
      return std::chrono::duration_cast<Duration>((time - start) * rate);
    };
    const TimePoint call = start + 1s + up_to(1h);
    const TimePoint replaced = call - 5ms + up_to(10ms);
    const Duration latency = round % 2 == 0 ? 100us : 100ms;

    TimePoint now = std::max(call, replaced) + up_to(round % 3 == 0 ? 30s : 0s);
    PeerClock clock;
    Age age = Age::kUncertain;
    for (int answers = 1; age == Age::kUncertain; ++answers) {
      ASSERT_LT(answers, 10);
      const TimePoint asked = now;
      const TimePoint read = asked + up_to(latency);
      now = read + up_to(latency);
      PeerClock latest(uptime_at(read), asked, now);
      latest.narrow(clock);
      clock = latest;
      age = clock.ageOf(uptime_at(replaced), uptime_at(replaced), call, answers);
    }
    if (age == Age::kOlder) {
      ++taken;
      ASSERT_LE(replaced - call, PeerClock::kTolerance);
    } else if (now - call < 1s && latency < PeerClock::kTolerance) {
      ASSERT_GT(replaced, call);
    }
  }
  EXPECT_GT(taken, 3000);
}

}  // namespace
}  // namespace moonquake

#include "engine/core/peer_uptime_clock.h"

#include <gtest/gtest.h>

#include <random>

namespace moonquake {
namespace {

using namespace std::chrono_literals;
using Age = PeerUptimeClock::RegistrationAge;

// The peer's clock runs up to 100 parts per million fast or slow, and the one-way latency is up to
// 100 ms.
TEST(PeerClock, NeverTakesALateReplacementForAnEarlyOne) {
  std::mt19937_64 random(1);
  const auto up_to = [&](Duration max) { return Duration(random() % (max.count() + 1)); };
  int accepted = 0;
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
    PeerUptimeClock clock;
    Age age = Age::kUncertain;
    for (int replies = 1; age == Age::kUncertain; ++replies) {
      ASSERT_LT(replies, 10);
      const TimePoint sent_at = now;
      const TimePoint read = sent_at + up_to(latency);
      now = read + up_to(latency);
      PeerUptimeClock latest(uptime_at(read), sent_at, now);
      latest.narrow(clock);
      clock = latest;
      age = clock.ageOf(uptime_at(replaced), uptime_at(replaced), call, replies);
    }
    if (age == Age::kOlder) {
      ++accepted;
      ASSERT_LE(replaced - call, PeerUptimeClock::kTolerance);
    } else if (now - call < 1s && latency < PeerUptimeClock::kTolerance) {
      ASSERT_GT(replaced, call);
    }
  }
  EXPECT_GT(accepted, 3000);
}

}  // namespace
}  // namespace moonquake

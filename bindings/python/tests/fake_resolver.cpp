// A fake getaddrinfo that resolver_test.py preloads. It resolves one host name, and blocks until
// the test lets it reply.
#include <dlfcn.h>
#include <netdb.h>

#include <atomic>
#include <chrono>
#include <string>
#include <string_view>
#include <thread>

namespace {

std::atomic<int> resolved_last_byte{0};
std::atomic<int> lookups_begun{0};
std::atomic<int> lookups_timed_out{0};

}  // namespace

extern "C" {

/// Makes the name resolve to 127.0.0.`last_byte` from now on. With 0, lookups block.
void fakeResolverAnswer(int last_byte) { resolved_last_byte = last_byte; }
int fakeLookupsBegun() { return lookups_begun; }
/// A lookup times out only to keep a failing test from hanging.
int fakeLookupsTimedOut() { return lookups_timed_out; }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved.
int getaddrinfo(const char* host, const char* port, const addrinfo* hints, addrinfo** list) {
  using namespace std::chrono_literals;
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  const bool numeric = hints != nullptr && (hints->ai_flags & AI_NUMERICHOST) != 0;
  if (numeric || host == nullptr || std::string_view(host) != "fake.invalid") {
    return real(host, port, hints, list);
  }
  ++lookups_begun;
  for (auto waited = 0ms; waited < 20s; waited += 5ms) {
    if (const int last_byte = resolved_last_byte; last_byte != 0) {
      return real(("127.0.0." + std::to_string(last_byte)).c_str(), port, hints, list);
    }
    std::this_thread::sleep_for(5ms);
  }
  ++lookups_timed_out;
  return EAI_AGAIN;
}

}  // extern "C"

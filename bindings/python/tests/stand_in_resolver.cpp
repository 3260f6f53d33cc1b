// Preloaded under resolver_test.py. It answers for one host name, as late as the test likes.
#include <dlfcn.h>
#include <netdb.h>

#include <atomic>
#include <chrono>
#include <string>
#include <string_view>
#include <thread>

namespace {

std::atomic<int> answer{0};
std::atomic<int> begun{0};
std::atomic<int> given_up{0};

}  // namespace

extern "C" {

/// The name is 127.0.0.`last_byte` from now on. With 0, look-ups wait.
void standInAnswer(int last_byte) { answer = last_byte; }
int standInLookUpsBegun() { return begun; }
/// They do so only to keep a failing test from hanging.
int standInLookUpsGivenUp() { return given_up; }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved.
int getaddrinfo(const char* host, const char* port, const addrinfo* hints, addrinfo** list) {
  using namespace std::chrono_literals;
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  const bool numeric = hints != nullptr && (hints->ai_flags & AI_NUMERICHOST) != 0;
  if (numeric || host == nullptr || std::string_view(host) != "stand-in.invalid") {
    return real(host, port, hints, list);
  }
  ++begun;
  for (auto waited = 0ms; waited < 20s; waited += 5ms) {
    if (const int last_byte = answer; last_byte != 0) {
      return real(("127.0.0." + std::to_string(last_byte)).c_str(), port, hints, list);
    }
    std::this_thread::sleep_for(5ms);
  }
  ++given_up;
  return EAI_AGAIN;
}

}  // extern "C"

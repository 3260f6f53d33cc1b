// Small programs that are compiled with -fsanitize=thread. Each returns whether it got the result
// that its author would expect.
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <tuple>
#include <vector>

namespace {

using namespace std::chrono_literals;

template <typename First, typename Second>
void runTogether(First first, Second second) {
  const std::jthread one(first);
  const std::jthread other(second);
}

int plain_counter = 0;
[[gnu::noinline]] void incrementPlainly() { ++plain_counter; }

bool plainIncrements() {
  const auto work = [] {
    for (int round = 0; round < 20; ++round) {
      incrementPlainly();
      usleep(100);
    }
  };
  runTogether(work, work);
  return plain_counter == 40;
}

template <bool InOneStep>
bool atomicIncrements() {
  static std::atomic<int> counter;
  const auto work = [] {
    for (int round = 0; round < 20; ++round) InOneStep ? ++counter : counter = counter + 1;
  };
  runTogether(work, work);
  return counter == 40;
}

struct Guarded {
  std::mutex mutex;
  int value = 0;
};
[[gnu::noinline]] void increment(int& value) { ++value; }

enum class LateUse : std::uint8_t { kNone, kAccess, kLock };

/// Without lockstep's check, neither use of the freed object would show.
bool useAfterFree(LateUse use) {
  auto object = std::make_unique<Guarded>();
  Guarded* volatile borrowed = object.get();
  increment(borrowed->value);
  object.reset();
  if (use == LateUse::kAccess) increment(borrowed->value);
  if (use == LateUse::kLock) std::ignore = borrowed->mutex.try_lock();
  // Blocks that leave the quarantine are used again.
  for (int round = 0; round < 10'000; ++round) increment(std::make_unique<Guarded>()->value);
  return true;
}

template <typename Flag>
bool spinFor(std::chrono::milliseconds time) {
  Flag flag = false;
  const std::jthread setter([&] {
    std::this_thread::sleep_for(time);
    flag = true;
  });
  while (!flag) {
  }
  return true;
}

bool spinOnExchange() {
  static std::atomic<bool> locked = true;
  const std::jthread holder([] {
    std::this_thread::sleep_for(30s);
    locked = false;
  });
  while (locked.exchange(true)) {
  }
  return true;
}

bool pingPong() {
  static std::atomic<int> turn;
  const auto play = [](int first) {
    for (int mine = first; mine < 400; mine += 2) {
      while (turn != mine) {
      }
      ++turn;
    }
  };
  runTogether([&] { play(0); }, [&] { play(1); });
  return turn == 400;
}

[[gnu::noinline]] void fill(volatile int* values, int count) {
  for (int i = 0; i < count; ++i) values[i] = i;
}

__attribute__((noinline, no_sanitize("thread"))) bool isHalfFilled(const volatile int* values) {
  return values[1] != 0 && values[63] == 0;
}

/// Returns whether a thread was never seen halfway through filling the array.
bool fillIsWhole(bool on_stack) {
  std::array<int, 64> stack{};
  std::vector<int> heap(stack.size());
  volatile int* const values = on_stack ? stack.data() : heap.data();
  // Memory that two threads write gets the most preemptions.
  std::thread([values] { std::fill_n(values, 64, 0); }).join();
  bool whole = true;
  {
    const std::jthread watcher([&whole, values] {
      for (int look = 0; look < 100; ++look) {
        whole &= !isHalfFilled(values);
        sched_yield();
      }
    });
    sched_yield();
    fill(values, stack.size());
  }
  return whole;
}

/// Two threads use lazily initialised tables.
bool lazyStatics(bool on_threads) {
  const auto work = [] {
    for (int round = 0; round < 20; ++round) {
      static std::mutex mutex;
      static const std::map<int, int> kSquares = [] {
        const std::scoped_lock lock(mutex);
        std::map<int, int> squares;
        for (int i = 0; i < 50; ++i) squares[i] = i * i;
        return squares;
      }();
      static std::once_flag once;
      static std::map<int, int> doubles;
      std::call_once(once, [] {
        for (int i = 0; i < 50; ++i) doubles[i] = 2 * i;
      });
      std::map<int, int> own;
      for (int i = 0; i < 10; ++i) own[i] = kSquares.at(i) + doubles.at(i);
      usleep(10);
    }
  };
  on_threads ? runTogether(work, work) : work();
  return true;
}

template <typename T>
bool atomicsOfSizeCompute() {
  static T value;
  constexpr int kOrder = __ATOMIC_SEQ_CST;
  constexpr auto kHigh = static_cast<T>(T{1} << (8 * sizeof(T) - 1));
  __atomic_store_n(&value, kHigh | 5, kOrder);
  T expected = 1;
  return __atomic_exchange_n(&value, 12, kOrder) == (kHigh | 5) &&
         __atomic_fetch_add(&value, 3, kOrder) == 12 &&
         __atomic_fetch_sub(&value, 1, kOrder) == 15 &&
         __atomic_fetch_and(&value, 7, kOrder) == 14 && __atomic_fetch_or(&value, 3, kOrder) == 6 &&
         __atomic_fetch_xor(&value, 9, kOrder) == 7 &&
         !__atomic_compare_exchange_n(&value, &expected, 0, false, kOrder, kOrder) &&
         expected == 14 &&
         __atomic_compare_exchange_n(&value, &expected, 6, false, kOrder, kOrder) &&
         __atomic_fetch_nand(&value, 3, kOrder) == 6 &&
         __atomic_load_n(&value, kOrder) == static_cast<T>(~T{2});
}

bool operationsCompute() {
  static std::array<char, 8> text;
  static volatile std::size_t size = 4;
  std::memset(text.data(), 'x', size + 2);
  std::memcpy(text.data(), "abcd", size);
  std::memmove(text.data() + 1, text.data(), size);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return std::string_view(text.data()) == "aabcdx" && atomicsOfSizeCompute<std::uint8_t>() &&
         atomicsOfSizeCompute<std::uint16_t>() && atomicsOfSizeCompute<std::uint32_t>() &&
         atomicsOfSizeCompute<std::uint64_t>() && atomicsOfSizeCompute<__uint128_t>();
}

}  // namespace

extern "C" bool runCase(const char* case_name) {
  const std::string_view name = case_name;
  if (name == "operations") return operationsCompute();
  if (name == "plain_increments") return plainIncrements();
  if (name == "split_increments") return atomicIncrements<false>();
  if (name == "atomic_increments") return atomicIncrements<true>();
  if (name == "spin_on_load") return spinFor<std::atomic<bool>>(30s);
  if (name == "spin_on_volatile") return spinFor<volatile bool>(1ms);
  if (name == "spin_on_exchange") return spinOnExchange();
  if (name == "free_only") return useAfterFree(LateUse::kNone);
  if (name == "access_after_free") return useAfterFree(LateUse::kAccess);
  if (name == "lock_after_free") return useAfterFree(LateUse::kLock);
  if (name == "ping_pong") return pingPong();
  if (name == "fill_stack") return fillIsWhole(true);
  if (name == "fill_heap") return fillIsWhole(false);
  if (name == "lazy_statics") return lazyStatics(true);
  if (name == "initialize_statics") return lazyStatics(false);
  std::abort();
}

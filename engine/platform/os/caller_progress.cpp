#include "engine/platform/os/caller_progress.h"

#include <pthread.h>

#include <cstddef>
#include <utility>

#include "engine/platform/os/spin_waiter.h"

namespace moonquake::os {
namespace {

enum class Role : std::uint8_t { kNone, kHelper, kDismissed };
thread_local Role role = Role::kNone;
thread_local Relief* helped = nullptr;

struct Stack {
  void* lowest = nullptr;
  std::size_t size = 0;
};

Stack stackOfThisThread() {
  Stack stack;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return stack;
  pthread_attr_getstack(&attributes, &stack.lowest, &stack.size);
  pthread_attr_destroy(&attributes);
  return stack;
}

// Handlers are written for a thread's stack. A fibre's is elsewhere, and may be tiny.
bool hasStackToSpare() {
  constexpr std::uintptr_t kNeeded = 1 << 20;
  thread_local const Stack kStack = stackOfThisThread();
  const std::uintptr_t room = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) -
                              reinterpret_cast<std::uintptr_t>(kStack.lowest);
  return room >= kNeeded && room <= kStack.size;
}

}  // namespace

void Relief::standByIfAsked() {
  if (!asked()) return;
  vacant_since_ = Clock::now();
  if (!change(State::kAsked, State::kVacant)) return;
  std::unique_lock lock(mutex_);
  for (State state = state_; state == State::kVacant || state == State::kHelped; state = state_) {
    if (errand_ != nullptr) {
      (*std::exchange(errand_, nullptr))();
      errand_done_.notify_one();
    }
    const Clock::time_point now = Clock::now();
    const Clock::time_point due = (state == State::kVacant ? vacant_since_.load() : now) + kLease;
    if (now < due) {
      sent_for_.wait_until(lock, due);
    } else {
      change(State::kVacant, State::kOwn);
    }
  }
}

bool Relief::help(const std::function<bool()>& run_one,
                  const std::function<bool()>& done) noexcept {
  if (state_ == State::kHelped || !hasStackToSpare()) return false;
  thread_local Spinner spinner;
  bool finished = false;
  bool in_charge = false;
  spinner.spin([&] {
    in_charge = change(State::kVacant, State::kHelped);
    if (in_charge) return true;
    change(State::kOwn, State::kAsked);
    finished = done();
    return finished || state_ == State::kHelped;
  });
  if (!in_charge) {
    if (!finished && !change(State::kAsked, State::kOwn)) sendForOwner(State::kVacant);
    return finished;
  }

  role = Role::kHelper;
  helped = this;
  const auto step = [&] {
    const bool ran = run_one();
    finished = done();
    return ran || finished;
  };
  while (spinner.spin(step) && !finished && role == Role::kHelper) continue;
  if (finished && role == Role::kHelper) {
    vacant_since_ = Clock::now();
    state_ = State::kVacant;
  } else {
    sendForOwner(State::kHelped);
  }
  role = Role::kNone;
  helped = nullptr;
  return finished;
}

bool Relief::dismissHelper() {
  if (role != Role::kNone) role = Role::kDismissed;
  return role == Role::kDismissed;
}

void Relief::onOwnThread(const std::function<void()>& errand) {
  if (helped == nullptr) return errand();
  std::unique_lock lock(helped->mutex_);
  helped->errand_ = &errand;
  helped->sent_for_.notify_one();
  helped->errand_done_.wait(lock, [] { return helped->errand_ == nullptr; });
}

void Relief::sendForOwner(State from) {
  const std::lock_guard lock(mutex_);
  if (change(from, State::kOwn)) sent_for_.notify_one();
}

}  // namespace moonquake::os

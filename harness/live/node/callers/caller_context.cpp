#include "harness/live/node/callers/caller_context.h"

#include <algorithm>

namespace moonquake::live {

CallerContext::~CallerContext() {
  if (!unfinished_.empty()) breach(unfinished_.begin()->second, "its callback never ran");
}

void CallerContext::breach(std::string_view call, const std::string& what) const {
  on_breach_(std::string(call), Status::InternalError(what));
}

void CallerContext::expectOk(std::string_view call, const Status& status) const {
  if (!status.ok() && engine_.available()) on_breach_(std::string(call), status);
}

void CallerContext::expectNew(std::string_view call, std::uint64_t id) {
  std::unique_lock lock(mutex_);
  if (returned_ids_.emplace(call, id).second) return;
  lock.unlock();
  breach(call, "it returned one id twice");
}

bool CallerContext::isSaturated(std::string_view call) const {
  constexpr int kMaxUnfinished = 3;
  const std::scoped_lock lock(mutex_);
  return std::ranges::count(unfinished_, call, &decltype(unfinished_)::value_type::second) >=
         kMaxUnfinished;
}

std::string CallerContext::oldestCall() const {
  const std::scoped_lock lock(mutex_);
  return std::string(unfinished_.empty() ? "" : unfinished_.begin()->second);
}

std::uint64_t CallerContext::begin(std::string_view call) {
  const std::scoped_lock lock(mutex_);
  unfinished_[++last_call_] = call;
  return last_call_;
}

void CallerContext::end(std::string_view call, std::uint64_t id) {
  std::unique_lock lock(mutex_);
  if (unfinished_.erase(id) == 1) return;
  lock.unlock();
  breach(call, "its callback ran twice");
}

}  // namespace moonquake::live

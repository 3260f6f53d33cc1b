#include "harness/bench/callers/caller_ends.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <future>
#include <optional>
#include <thread>
#include <utility>

#include "engine/util/random.h"
#include "harness/process/file_io.h"

namespace moonquake::bench {
namespace {

using namespace std::chrono_literals;

/// Returns nothing unless the null device's library is preloaded.
std::optional<std::uint64_t> bytesPostedToNullDevice() {
  static const auto kRead =
      reinterpret_cast<std::uint64_t (*)()>(dlsym(RTLD_DEFAULT, "nullDeviceBytesPosted"));
  return kRead == nullptr ? std::nullopt : std::optional(kRead());
}

void serveCallerCase(const CallerCase& caller_case, const LineSocket& parent) {
  CallerEnd end(caller_case,
                caller_case.bench_case.isWrite() ? BufferRole::kDestination : BufferRole::kSource);
  std::atomic<std::uint64_t> notifications = 0;
  const std::jthread receiver([&](const std::stop_token& stop) {
    for (; caller_case.notifies && !stop.stop_requested(); std::this_thread::sleep_for(1ms))
      notifications += end.caller().takeNotifications();
  });
  parent.sendLine(end.caller().name());
  parent.sendLine(std::to_string(reinterpret_cast<std::uint64_t>(end.base())));
  for (;; parent.sendLine(std::to_string(notifications))) {
    const std::string command = parent.receiveLine();
    if (command == "fill") end.fill();
    if (command == "verify") end.verify();
  }
}

}  // namespace

std::shared_ptr<std::byte> mapPrivateMemory(std::uint64_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) harness::throwErrno("no memory");
  return {static_cast<std::byte*>(pages), [bytes](std::byte* base) { munmap(base, bytes); }};
}

CallerEnd::CallerEnd(const CallerCase& caller_case, BufferRole role)
    : layout_(caller_case.layout()),
      role_(role),
      memory_(mapPrivateMemory(layout_.bytes())),
      caller_(makeCaller(caller_case.interface, caller_case.bench_case.transport)) {
  fill();
  caller_->registerMemory(base(), layout_.bytes());
}

void CallerEnd::fill() {
  HostBufferAccessor memory(base());
  if (!bytesPostedToNullDevice()) fillPattern(memory, layout_, role_);
}

void CallerEnd::verify() {
  HostBufferAccessor memory(base());
  if (!bytesPostedToNullDevice()) verifyPattern(memory, layout_);
}

CallerTarget::CallerTarget(const CallerCase& caller_case)
    : process_([&](const LineSocket& parent) { serveCallerCase(caller_case, parent); }),
      name_(process_.socket().receiveLine()),
      address_(std::stoull(process_.socket().receiveLine())) {}

std::uint64_t CallerTarget::ask(const std::string& command) const {
  process_.socket().sendLine(command);
  return std::stoull(process_.socket().receiveLine());
}

CallerRunner::CallerRunner(CallerCase caller_case, CallerEnd& initiator, const CallerTarget& target)
    : case_(std::move(caller_case)), initiator_(initiator), target_(target) {
  const BenchCase& bench_case = case_.bench_case;
  std::vector<BufferLayout::OffsetPair> pairs = case_.layout().offsetPairs();
  Random random(1);
  for (std::size_t i = 1; i < pairs.size(); ++i) std::swap(pairs[i], pairs[random.below(i + 1)]);

  initiator.caller().open(target.name());
  std::vector<PageCopy> pages(bench_case.batch);
  for (std::size_t next = 0; next < pairs.size();) {
    for (PageCopy& page : pages) {
      const auto [from, to] = pairs[next++ % pairs.size()];
      page = {initiator.base() + (bench_case.isWrite() ? from : to),
              target.address() + (bench_case.isWrite() ? to : from), bench_case.size};
    }
    batches_.push_back(initiator.caller().prepare({bench_case.op, pages, case_.notifies}));
  }
}

void CallerRunner::warmUp(Duration time, std::uint64_t threads) {
  run(time, threads);
  warm_up_batches_ = sent_batches_;
  case_.bench_case.isWrite() ? target_.fill() : initiator_.fill();
}

std::uint64_t CallerRunner::run(Duration time, std::uint64_t threads) {
  const std::uint64_t sent_before = sent_batches_;
  const std::optional<std::uint64_t> posted_before = bytesPostedToNullDevice();
  const auto end = std::chrono::steady_clock::now() + time;
  const auto send = [&] {
    initiator_.caller().runOnThisThread([&] {
      do {
        batches_[sent_batches_++ % batches_.size()]();
      } while (std::chrono::steady_clock::now() < end);
    });
  };
  std::vector<std::future<void>> others;
  while (others.size() + 1 < threads) others.push_back(std::async(std::launch::async, send));
  send();
  for (std::future<void>& other : others) other.get();

  const std::uint64_t requests = (sent_batches_ - sent_before) * case_.bench_case.batch;
  if (posted_before &&
      bytesPostedToNullDevice() < *posted_before + requests * case_.bench_case.size) {
    throw CaseFailed("some requests did not reach the RDMA device");
  }
  return requests;
}

void CallerRunner::finish() {
  while (sent_batches_ - warm_up_batches_ < batches_.size()) run(Duration::zero(), 1);
  case_.bench_case.isWrite() ? target_.verify() : initiator_.verify();
  if (!case_.notifies) return;
  // Some engines complete a task before its notification has arrived.
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  while (target_.notifications() < sent_batches_ && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
  if (const std::uint64_t arrived = target_.notifications(); arrived != sent_batches_)
    throw CaseFailed(fmt::format("{} of {} notifications arrived", arrived, sent_batches_.load()));
}

}  // namespace moonquake::bench

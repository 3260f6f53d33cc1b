#include "harness/live/node/callers/caller_buffers.h"

#include <algorithm>

namespace moonquake::live {

// Only the engine's own allocations can be shared with a peer on the same host.
CallerBuffers::CallerBuffers(CallerContext& context) : context_(context) {
  for (Buffer& buffer : buffers_) {
    void* memory = nullptr;
    if (!context_.engine().allocateLocalMemory(&memory, kBytes).ok()) continue;
    buffer.bytes = {static_cast<std::byte*>(memory), kBytes};
    buffer.poison();
  }
  for (Buffer& buffer : std::span(buffers_).first(2)) {
    if (buffer.claim(State::kUnregistered)) registerBuffer(buffer, kGlobalReadWrite);
  }
}

void CallerBuffers::Buffer::poison() {
  std::ranges::fill(bytes, kPoison);
  state = State::kUnregistered;
}

std::byte* CallerBuffers::pick(Random& random) const {
  return buffers_[random.percent(25) ? 0 : current_.load()].bytes.data();
}

void CallerBuffers::rotate(Random& random) {
  const std::size_t old = current_;
  unregisterBuffer(buffers_[old]);
  const std::size_t next = old % (buffers_.size() - 1) + 1;
  if (buffers_[next].claim(State::kUnregistered))
    registerBuffer(buffers_[next], random.percent(85) ? kGlobalReadWrite : kLocalReadWrite);
  current_ = next;
}

void CallerBuffers::unregisterBuffer(Buffer& buffer) {
  if (!buffer.claim(State::kRegistered)) return;
  const auto done = [&buffer](const Status& status) {
    if (status.ok()) return buffer.poison();
    buffer.state = State::kRegistered;
  };
  context_.engine().unregisterLocalMemory(buffer.bytes.data(), kBytes,
                                          context_.track("unregisterLocalMemory", done));
}

void CallerBuffers::registerBuffer(Buffer& buffer, Permission permission) {
  checkUntouched(buffer);
  std::ranges::fill(buffer.bytes, kContent);
  const Status status =
      context_.engine().registerLocalMemory(buffer.bytes.data(), kBytes, permission);
  if (!status.ok()) return buffer.poison();
  buffer.state = State::kRegistered;
}

void CallerBuffers::toggleContested(Random& random) {
  TransferEngine& engine = context_.engine();
  if (random.percent(50)) {
    ++registrations_.not_failed;
    if (!engine.registerLocalMemory(contested_.data(), contested_.size(), kLocalReadWrite).ok()) {
      --registrations_.not_failed;
    } else if (const int count = ++registrations_.succeeded;
               count > unregistrations_.not_failed + 1) {
      context_.breach("registerLocalMemory", "it took a buffer that was registered already");
    }
    return;
  }
  ++unregistrations_.not_failed;
  const auto done = [this](const Status& status) {
    if (!status.ok()) {
      --unregistrations_.not_failed;
    } else if (const int count = ++unregistrations_.succeeded; count > registrations_.not_failed) {
      context_.breach("unregisterLocalMemory", "two calls returned OK for one registration");
    }
  };
  engine.unregisterLocalMemory(contested_.data(), 0, context_.track("unregisterLocalMemory", done));
}

void CallerBuffers::allocateAndFree() {
  void* memory = nullptr;
  if (context_.engine().allocateLocalMemory(&memory, kBytes).ok())
    context_.expectOk("freeLocalMemory", context_.engine().freeLocalMemory(memory));
}

void CallerBuffers::onShutDown() {
  for (Buffer& buffer : buffers_) {
    if (buffer.claim(State::kRegistered)) buffer.poison();
  }
}

void CallerBuffers::checkAllUntouched() {
  for (Buffer& buffer : buffers_) {
    if (buffer.claim(State::kUnregistered)) checkUntouched(buffer);
  }
}

void CallerBuffers::checkUntouched(const Buffer& buffer) const {
  if (std::ranges::all_of(buffer.bytes, [](std::byte byte) { return byte == kPoison; })) return;
  context_.breach("unregisterLocalMemory", "the buffer was written after the call had returned OK");
}

}  // namespace moonquake::live

#include "faultproxy/soft_rdma/device/device_state.h"

#include <cerrno>
#include <utility>

namespace moonquake::soft {

DeviceState::LockGuard::~LockGuard() {
  const std::vector<std::string> misuses = std::exchange(state_.misuses_, {});
  state_.mutex_.unlock();
  for (const std::string& what : misuses) {
    const int saved_errno = errno;
    if (state_.options_.on_misuse) {
      state_.options_.on_misuse(what);
    } else {
      state_.env_->log(LogLevel::kError, "misuse of the software RDMA device: " + what);
    }
    errno = saved_errno;
  }
}

DeviceState::DeviceState(std::shared_ptr<Env> env, std::shared_ptr<SoftWire> wire,
                         SoftRdmaOptions options)
    : env_(std::move(env)),
      wire_(std::move(wire)),
      options_(std::move(options)),
      executor_(env_->makeExecutor("soft-rdma")),
      random_(options_.seed) {}

std::uint64_t DeviceState::random() { return random_.next(); }

}  // namespace moonquake::soft

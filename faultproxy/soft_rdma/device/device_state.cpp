#include "faultproxy/soft_rdma/device/device_state.h"

#include <cerrno>
#include <utility>

#include "faultproxy/network/split_mix.h"

namespace moonquake::soft {

Chassis::Guard::~Guard() {
  const std::vector<std::string> misuses = std::exchange(chassis_.misuses_, {});
  chassis_.mutex_.unlock();
  for (const std::string& what : misuses) {
    const int result = errno;
    if (chassis_.options_.on_misuse) {
      chassis_.options_.on_misuse(what);
    } else {
      chassis_.env_->log(LogLevel::kError, "misuse of the software RDMA device: " + what);
    }
    errno = result;
  }
}

Chassis::Chassis(std::shared_ptr<Env> env, std::shared_ptr<SoftWire> wire, SoftRdmaOptions options)
    : env_(std::move(env)),
      wire_(std::move(wire)),
      options_(std::move(options)),
      executor_(env_->makeExecutor("soft-rdma")),
      random_state_(options_.seed) {}

std::uint64_t Chassis::random() { return splitMix(random_state_); }

}  // namespace moonquake::soft

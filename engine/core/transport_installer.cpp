#include "engine/core/transport_installer.h"

#include <fmt/core.h>

#include <array>

#include "engine/transports/file/file_transport.h"
#include "engine/transports/intranode/cuda_ipc/ipc_transport.h"
#include "engine/transports/intranode/shm/shm_transport.h"
#include "engine/transports/rdma/rdma_transport.h"
#include "engine/transports/tcp/tcp_transport.h"

namespace moonquake {
namespace {

using namespace std::chrono_literals;

struct BuiltIn {
  TransportType type;
  std::shared_ptr<Transport> (*make)(const EngineOptions&);
};

constexpr auto kBuiltIns = std::to_array<BuiltIn>({
    {RDMA, [](const EngineOptions& options) { return makeRdmaTransport(options.verbs); }},
    {TCP, [](const EngineOptions&) { return makeTcpTransport(); }},
    {SHM, [](const EngineOptions&) { return makeShmTransport(); }},
    {NVLINK, [](const EngineOptions&) { return makeIpcTransport(); }},
    {IOURING, [](const EngineOptions&) { return makeFileTransport(); }},
});

}  // namespace

Installer::Installer(ControlService& control, TransportSet& transports, Registry& registry)
    : control_(control),
      runtime_(control.runtime),
      transports_(transports),
      registry_(registry),
      spacing_(16ms, 1s),
      timer_(runtime_.network.makeTimer([this] { retry(); })) {}

void Installer::installBuiltIns(const std::shared_ptr<Config>& config,
                                const EngineOptions& options) {
  config_ = config;
  for (const BuiltIn& built_in : kBuiltIns) {
    if (!runtime_.settings.enabled.at(built_in.type)) continue;
    Uninstalled candidate{built_in.type, built_in.make(options)};
    if (options.wrap_transport) {
      candidate.transport = options.wrap_transport(candidate.type, std::move(candidate.transport));
    }
    if (candidate.transport && !settle(candidate, LogLevel::kWarning)) {
      uninstalled_.push_back(std::move(candidate));
      transports_.setAwaitsOne(true);
      armRetry();
    }
  }
}

bool Installer::settle(const Uninstalled& candidate, LogLevel failure_level) {
  if (transports_.get(candidate.type)) return true;  // The user has put another in its place.
  std::string name = runtime_.name;
  // The pointer does not own: a transport may keep it for longer than the engine lives.
  const std::shared_ptr<ControlService> control(&control_, [](ControlService*) {});
  const Status status = candidate.transport->install(name, control, nullptr, config_);
  if (status.ok()) {
    transports_.put(candidate.type, candidate.transport);
    return true;
  }
  const bool absent =
      status.code() == Status::Code::kNotFound || status.code() == Status::Code::kNotImplemented;
  runtime_.reporter.log(absent ? LogLevel::kInfo : failure_level,
                        fmt::format("no {} transport{}: {}", toString(candidate.type),
                                    absent ? "" : " yet", status.message()));
  return absent;
}

void Installer::retrySoon() {
  runtime_.network.post(lifetime_.guard([this] {
    asked_again_ = true;
    armRetry();
  }));
}

void Installer::armRetry() {
  if (!timer_ || std::exchange(armed_, true)) return;
  timer_->arm(runtime_.env.now() + spacing_.wait());
  spacing_.grow();
}

void Installer::retry() {
  asked_again_ = false;
  std::erase_if(uninstalled_, [this](const Uninstalled& c) { return settle(c, LogLevel::kDebug); });
  runtime_.memory.post(lifetime_.guard([this] {
    const bool all_taken = registry_.offerAll();
    runtime_.network.post(lifetime_.guard([this, all_taken] { onOffered(all_taken); }));
  }));
}

void Installer::onOffered(bool all_taken) {
  armed_ = false;
  transports_.setAwaitsOne(!uninstalled_.empty());
  if (!all_taken || asked_again_ || !uninstalled_.empty()) return armRetry();
  spacing_.reset();
}

Status Installer::uninstallAll() {
  if (timer_) to_uninstall_ = transports_.all();
  timer_.reset();
  uninstalled_.clear();
  Status first_error;
  for (const auto& transport : std::exchange(to_uninstall_, {})) {
    const Status status = transport->uninstall();
    if (status.ok()) continue;
    to_uninstall_.push_back(transport);
    if (!first_error.ok()) continue;
    first_error = status.withContext(fmt::format("cannot shut {} down", transport->getName()));
  }
  return first_error;
}

}  // namespace moonquake

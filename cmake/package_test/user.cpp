// Uses both libraries: it copies a buffer through an engine whose transports sit behind proxies.
#include <moonquake/engine.h>
#include <moonquake/fault_proxy_transport.h>

#include <array>
#include <iostream>

int main() {
  using namespace moonquake;
  std::array<char, 2> bytes = {'x', '-'};

  EngineOptions options;
  options.wrap_transport = [](TransportType, std::shared_ptr<Transport> inner) {
    return std::make_shared<FaultProxyTransport>(inner, FaultPolicy{.submit_delay_us = 10});
  };
  TransferEngine engine(nullptr, options);

  Status status = engine.registerLocalMemory(bytes.data(), bytes.size());
  const auto target = reinterpret_cast<std::uintptr_t>(&bytes[1]);
  if (status.ok()) {
    status = engine.transferSync({{Request::WRITE, bytes.data(), LOCAL_SEGMENT_ID, target, 1}});
  }
  std::cout << status << '\n';
  return status.ok() && bytes[1] == 'x' ? 0 : 1;
}

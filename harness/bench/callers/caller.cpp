#include "harness/bench/callers/caller.h"

#include <cstdlib>

namespace moonquake::bench {

std::unique_ptr<Caller> makeCaller(const std::string& interface, TransportChoice transport) {
  const auto enable_only_for = [transport](TransportChoice choice, const char* variable) {
    // Nothing is changed for a second engine, as the first one's threads may read the environment.
    setenv(variable, transport == choice ? "true" : "false", 0);
  };
  enable_only_for(TransportChoice::kTcp, "MOONQUAKE_SET_TRANSPORTS_TCP_ENABLE");
  enable_only_for(TransportChoice::kShm, "MOONQUAKE_SET_TRANSPORTS_SHM_ENABLE");
  enable_only_for(TransportChoice::kRdma, "MOONQUAKE_SET_TRANSPORTS_RDMA_ENABLE");
  if (interface == "cpp") return makeCppCaller();
  return interface == "python" ? makePythonCaller() : makeClassicCaller(interface, transport);
}

}  // namespace moonquake::bench

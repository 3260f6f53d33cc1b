#include <fmt/core.h>

#include "engine/api/config/yaml_settings.h"
#include "harness/scenario/readers.h"

namespace moonquake::harness {

EngineSettings readEngine(const Item& item, EngineSettings settings, Errors& errors) {
  for (const auto& [key, value, position] : readSettings(item, errors)) {
    if (key == "rpc_server_hostname" || key == "rpc_server_port") {
      errors.add(position,
                 fmt::format("{} does nothing here: the harness gives each node its address", key));
    } else if (key == "metadata_servers" || key == "local_segment_name" ||
               (key == "metadata_type" && value != "p2p")) {
      errors.add(
          position,
          fmt::format("{} is the harness's to set; for a store, write \"store: true\"", key));
    } else {
      settings[key] = value;
    }
  }
  return settings;
}

}  // namespace moonquake::harness

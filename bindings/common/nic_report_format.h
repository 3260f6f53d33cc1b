// Formats an engine's NICs and topology as text or JSON. The JSON has the same keys as Mooncake's.
#pragma once

#include <moonquake/links.h>

#include <span>
#include <string>

namespace moonquake::bindings {

/// For each memory location, this gives a list of its nearest NICs and a list of the others.
std::string topologyAsJson(const TopologyReport& topology);

std::string linksAsJson(std::span<const NicReport> nics, const TopologyReport& topology);
std::string linksAsText(std::span<const NicReport> nics, const TopologyReport& topology);

}  // namespace moonquake::bindings

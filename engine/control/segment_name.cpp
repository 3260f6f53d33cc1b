#include "engine/control/segment_name.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "engine/util/host_name.h"
#include "engine/util/text/strings.h"

namespace moonquake {
namespace {

constexpr std::size_t kMaxNameBytes = 255;

bool parseHostPort(std::string_view name, Address& address) {
  const std::size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return false;

  const std::string_view port = name.substr(colon + 1);
  const auto [stop, error] = std::from_chars(port.data(), port.data() + port.size(), address.port);
  if (error != std::errc() || stop != port.data() + port.size() || address.port == 0) return false;

  std::string_view host = name.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  address.host = host;
  return !host.empty() && isPlainHost(host);
}

}  // namespace

std::string segmentName(const Address& address) {
  if (address.host.find(':') == std::string::npos) {
    return fmt::format("{}:{}", address.host, address.port);
  }
  return fmt::format("[{}]:{}", address.host, address.port);
}

Status parseSegmentName(std::string_view name, Address& address) {
  if (parseHostPort(name, address)) return {};
  return Status::InvalidArgument(
      fmt::format("{} is not a segment name; give the peer's getSegmentName(), which is host:port",
                  text::quote(name)));
}

Status checkStoreName(std::string_view name) {
  if (!name.empty() && name.size() <= kMaxNameBytes &&
      std::ranges::none_of(name, text::isControl) && !name.starts_with("file://")) {
    return {};
  }
  return Status::InvalidArgument(
      fmt::format("{} cannot name an engine; a name has 1 to {} bytes, with no control character, "
                  "and does not start with file://",
                  text::quote(name), kMaxNameBytes));
}

}  // namespace moonquake

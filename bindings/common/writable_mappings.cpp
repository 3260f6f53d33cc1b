#include "bindings/common/writable_mappings.h"

#include <algorithm>
#include <charconv>
#include <string>

#include "engine/util/text/text_file.h"

namespace moonquake::bindings {

Status WritableMappings::read() {
  constexpr std::size_t kMaxFileBytes = std::size_t{1} << 30;
  const std::string path = "/proc/self/maps";
  std::string list;
  if (Status status = text::readBytes(path, kMaxFileBytes, list); !status.ok()) {
    return status.withContext(path);
  }
  // Each line starts like "7f20c0000000-7f20c0021000 rw-p".
  for (std::string_view rest = list; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.substr(line.find(' ') + 1, 2) != "rw") continue;
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::from_chars(line.begin(), line.end(), start, 16);
    std::from_chars(line.begin() + line.find('-') + 1, line.end(), end, 16);

    // Lines overlap if another thread changed a mapping while they were read.
    while (!writable_.empty() && writable_.back().end() >= start) {
      start = std::min(start, writable_.back().base);
      end = std::max(end, writable_.back().end());
      writable_.pop_back();
    }
    writable_.push_back({start, end - start});
  }
  return {};
}

bool WritableMappings::contains(const AddressRange& range) const {
  const auto after = std::ranges::upper_bound(writable_, range.base, {}, &AddressRange::base);
  return after != writable_.begin() && std::prev(after)->contains(range);
}

}  // namespace moonquake::bindings

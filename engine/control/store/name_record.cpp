#include "engine/control/store/name_record.h"

#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "engine/control/store/metadata_store.h"
#include "engine/util/text/strings.h"

namespace moonquake::store {
namespace {

constexpr std::uint64_t kRecordVersion = 1;

}  // namespace

std::string encodeRecord(const NameRecord& record) {
  // The incarnation is a hexadecimal string, since many JSON parsers round 64-bit numbers.
  const nlohmann::json json = {{"version", kRecordVersion},
                               {"address", record.address},
                               {"incarnation", fmt::format("{:016x}", record.incarnation)}};
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Status decodeRecord(const std::string& text, NameRecord& record) {
  Status invalid = Status::InvalidArgument(text::quote(text) + " is not an engine's record");
  if (text.size() > kMaxValueBytes) return invalid;
  try {
    const auto json = nlohmann::json::parse(text);
    if (!json.at("version").is_number_unsigned()) return invalid;
    if (const auto version = json.at("version").get<std::uint64_t>(); version > kRecordVersion) {
      return Status::NotImplemented(fmt::format(
          "its record has version {}, and this release reads version {}", version, kRecordVersion));
    }
    record.address = json.at("address").get<std::string>();
    const auto digits = json.at("incarnation").get<std::string>();
    const char* end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, record.incarnation, 16);
    return error == std::errc() && stop == end ? Status() : invalid;
  } catch (const nlohmann::json::exception&) {
    return invalid;
  }
}

}  // namespace moonquake::store

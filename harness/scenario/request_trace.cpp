#include "harness/scenario/request_trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "engine/util/text/strings.h"
#include "harness/scenario/limits.h"

namespace moonquake::harness {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kMaxReportedRows = 10;

struct TraceRow {
  std::size_t line = 0;
  double milliseconds = 0;
  std::uint64_t tokens = 0;
  std::vector<std::uint64_t> ids;
};

Status wrongField(const Json& row, const char* key, std::string_view wanted) {
  return Status::InvalidArgument(row.contains(key) ? fmt::format("\"{}\" is not {}", key, wanted)
                                                   : fmt::format("the row has no \"{}\"", key));
}

/// Tools that store every number as a float write 1024 as 1024.0.
bool isWholeNumber(const Json& value) {
  if (!value.is_number_float()) return value.is_number_integer();
  const double number = value;
  return std::abs(number) < 0x1p53 && number == std::trunc(number);
}

Status readRow(std::string_view line, TraceRow& row) {
  if (line.size() > limits::kTraceLineBytes) {
    return Status::InvalidArgument("it is longer than the limit of 1MiB; put each row on a line");
  }
  Json json = Json::parse(line, nullptr, false);
  if (!json.is_object()) {
    return Status::InvalidArgument(
        fmt::format("{} is not one whole JSON object; a trace has one on each line, with no "
                    "commas between them and no brackets around",
                    text::quote(line)));
  }
  const auto field = [&json](const char* key) -> const Json& {
    static const Json kAbsent;
    return json.contains(key) ? json[key] : kAbsent;
  };
  if (!field("timestamp").is_number()) return wrongField(json, "timestamp", "a number");
  if (!isWholeNumber(field("input_length")) || field("input_length").get<double>() < 0) {
    return wrongField(json, "input_length", "a count of tokens");
  }
  if (!field("hash_ids").is_array() || !std::ranges::all_of(field("hash_ids"), isWholeNumber)) {
    return wrongField(json, "hash_ids", "a list of whole numbers");
  }
  row.milliseconds = field("timestamp");
  row.tokens = field("input_length");
  for (const Json& id : field("hash_ids")) row.ids.push_back(id.get<std::int64_t>());

  // Some traces give no id to a last block that is not full.
  const std::uint64_t full = row.tokens / kTokensInBlock;
  if (row.ids.size() == full || (row.ids.size() == full + 1 && row.tokens % kTokensInBlock != 0)) {
    return {};
  }
  return Status::InvalidArgument(
      fmt::format("it has {} hash_ids for {} tokens, but each id stands for a block of {}",
                  row.ids.size(), row.tokens, kTokensInBlock));
}

Status readRows(std::string_view text, std::vector<TraceRow>& rows) {
  std::size_t blocks = 0;
  std::vector<std::string> broken;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t length = std::min(text.find('\n'), text.size() - 1) + 1;
    std::string_view line = text.substr(0, length);
    text.remove_prefix(length);
    if (line.starts_with("\ufeff")) line.remove_prefix(3);
    line = text::trim(line);
    if (line.empty()) continue;
    if (const Status status = readRow(line, rows.emplace_back(TraceRow{number})); !status.ok()) {
      if (broken.size() == kMaxReportedRows) {
        broken.push_back(fmt::format("line {} is broken too, and the rest was not read", number));
        break;
      }
      broken.push_back(fmt::format("line {}: {}", number, status.message()));
      // The file is then in another format, and every further line would give the same error.
      if (!line.starts_with('{') || line.size() == 1) break;
    }
    blocks += rows.back().ids.size();
    if (blocks > limits::kTraceBlocks) {
      return Status::InvalidArgument(
          fmt::format("it has more than the limit of {} blocks", limits::kTraceBlocks));
    }
  }
  if (!broken.empty()) return Status::InvalidArgument(fmt::to_string(fmt::join(broken, "\n  ")));
  return blocks > 0 ? Status() : Status::InvalidArgument("it has no row with a block");
}

}  // namespace

Status parseTrace(std::string_view text, std::vector<TracedKvBlock>& blocks) {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  std::vector<TraceRow> rows;
  if (Status status = readRows(text, rows); !status.ok()) return status;
  std::ranges::sort(rows, {},
                    [](const TraceRow& row) { return std::pair(row.milliseconds, row.line); });
  const auto since_first = [&rows](const TraceRow& row) {
    return Milliseconds(row.milliseconds - rows.front().milliseconds);
  };
  if (since_first(rows.back()) > limits::kTime) {
    return Status::InvalidArgument("it spans more than 1,000 hours; timestamps count milliseconds");
  }

  std::map<std::uint64_t, std::uint32_t> id_indexes;
  for (std::uint32_t request = 0; request < rows.size(); ++request) {
    std::uint64_t tokens = rows[request].tokens;
    for (const std::uint64_t id : rows[request].ids) {
      const auto [entry, is_new] = id_indexes.try_emplace(id, id_indexes.size());
      blocks.push_back(
          {std::chrono::round<Duration>(since_first(rows[request])), request, entry->second,
           static_cast<std::uint16_t>(std::min<std::uint64_t>(tokens, kTokensInBlock)), !is_new});
      tokens -= blocks.back().tokens;
    }
  }
  return {};
}

}  // namespace moonquake::harness

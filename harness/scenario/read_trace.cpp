// A flow's `trace`: reads the file, and deals its blocks out to the flow's pairs.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "engine/util/text/strings.h"
#include "engine/util/text/text_file.h"
#include "harness/scenario/limits.h"
#include "harness/scenario/readers.h"
#include "harness/scenario/request_trace.h"
#include "harness/scenario/section_reader.h"

namespace moonquake::harness {
namespace {

constexpr std::uint64_t kBlocksInBatch = 64;

/// A flow's draws follow from its identity, and must not change with the way to its trace.
void dropFolder(const std::string& path, std::string& identity) {
  constexpr std::string_view kKey = "trace: ";
  if (const std::size_t at = identity.find(std::string(kKey) + path); at != std::string::npos) {
    identity.erase(at + kKey.size(), path.find_last_of('/') + 1);
  }
}

/// The initiators take the requests in turn, and each spreads the blocks over its targets by id.
void deal(const std::vector<TraceBlock>& blocks, const Section& section, Flow& flow) {
  std::vector<std::size_t> first_pairs;
  for (std::size_t i = 0; i < flow.pairs.size(); ++i) {
    if (i == 0 || flow.pairs[i].from != flow.pairs[i - 1].from) first_pairs.push_back(i);
  }
  const std::size_t initiators = first_pairs.size();
  first_pairs.push_back(flow.pairs.size());

  const auto speedup = static_cast<Duration::rep>(*section.number("speedup"));
  const std::uint64_t token_bytes = *section.number("bytes_per_token");
  flow.replay.resize(flow.pairs.size());
  flow.size = {1, token_bytes * kTokensInBlock};
  for (const TraceBlock& block : blocks) {
    const std::size_t first = first_pairs[block.request % initiators];
    const std::size_t targets = first_pairs[block.request % initiators + 1] - first;
    flow.replay[first + block.number % targets].push_back(
        {block.at / speedup, block.request, static_cast<std::uint32_t>(block.tokens * token_bytes),
         block.cached ? Request::READ : Request::WRITE});
  }
}

}  // namespace

Item withAbsoluteTraces(Item root, const std::string& scenario_file) {
  const auto workload = std::ranges::find(root.children, "workload", &Item::key);
  if (workload == root.children.end()) return root;
  for (Item& flow : workload->isList() ? std::span(workload->children) : std::span(&*workload, 1)) {
    const auto trace = std::ranges::find(flow.children, "trace", &Item::key);
    if (trace == flow.children.end() || !trace->isText()) continue;
    std::error_code error;
    const auto path = std::filesystem::absolute(pathOf(*trace, scenario_file), error);
    if (!error) trace->text = path;
  }
  return root;
}

void TraceReader::read(const Section& section, Flow& flow) {
  if (!section.values().has("trace")) {
    for (const std::string_view key : {"bytes_per_token", "speedup"}) {
      if (section.given(key)) section.refuse(key, "it does nothing without \"trace\"");
    }
    return;
  }
  for (const std::string_view key : {"op", "size", "rate"}) {
    if (section.given(key)) section.refuse(key, "with \"trace\", the trace decides this");
  }
  flow.op = FlowOp::kMixed;
  flow.interval.reset();
  if (!section.given("batch")) flow.batch = kBlocksInBatch;
  dropFolder(section.values().word("trace"), flow.identity);

  const std::string path = pathOf(section.item("trace"), scenario_file_);
  std::vector<TraceBlock> blocks;
  if (const Status status = load(path, blocks); !status.ok()) {
    return section.refuse("trace", fmt::format("{}: {}", path, status.message()));
  }
  if (!flow.pairs.empty()) deal(blocks, section, flow);
}

Status TraceReader::load(const std::string& path, std::vector<TraceBlock>& blocks) {
  std::string rows;
  if (Status status = text::readTextFile(path, bytes_left_, rows); !status.ok()) return status;
  bytes_left_ -= std::min(rows.size(), bytes_left_);
  return parseTrace(rows, blocks);
}

}  // namespace moonquake::harness

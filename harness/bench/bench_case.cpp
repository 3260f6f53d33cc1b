#include "harness/bench/bench_case.h"

#include <fmt/core.h>

#include <stdexcept>

#include "engine/util/text/quantity.h"

namespace moonquake::bench {

std::string Case::name() const {
  return fmt::format("{}-{}-{}{}{}", kPathNames[static_cast<std::size_t>(path)], kOpNames[op],
                     text::formatSize(size),
                     batch == kUsualBatch ? "" : fmt::format("-batch{}", batch),
                     buffers == 1 ? "" : fmt::format("-buffers{}", buffers));
}

std::string Case::options() const {
  return fmt::format("--transport {} --op {} --size {} --batch {} --buffers {}",
                     kPathNames[static_cast<std::size_t>(path)], kOpNames[op],
                     text::formatSize(size), batch, buffers);
}

void Case::check() const {
  if (batch == 0 || batch > kLargestBatch) {
    throw std::runtime_error(fmt::format("--batch must be from 1 to {}", kLargestBatch));
  }
  if (size == 0) throw std::runtime_error("--size must be at least 1");
  if (!layout().fits()) {
    throw std::runtime_error(
        fmt::format("--size times --buffers, with their gaps, must be at most {}",
                    text::formatSize(Layout::kMostBytes)));
  }
}

std::vector<Case> suite() {
  std::vector<Case> cases;
  for (std::size_t index = 0; index < kPathNames.size(); ++index) {
    const auto path = static_cast<Path>(index);
    for (const std::uint64_t size : {4 << 10, 64 << 10, 1 << 20, 16 << 20}) {
      for (const auto op : {Request::WRITE, Request::READ}) cases.push_back({path, op, size});
    }
    cases.push_back({path, Request::WRITE, 4 << 10, 1});
  }
  cases.push_back({Path::kCuda, Request::WRITE, 32 << 10, 4096, 4096});
  return cases;
}

}  // namespace moonquake::bench

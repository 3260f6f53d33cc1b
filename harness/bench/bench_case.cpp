#include "harness/bench/bench_case.h"

#include <fmt/core.h>

#include <stdexcept>

#include "engine/util/text/quantity.h"

namespace moonquake::bench {

std::string BenchCase::name() const {
  return fmt::format("{}-{}-{}{}{}", kTransportChoiceNames[static_cast<std::size_t>(transport)],
                     kOpNames[op], text::formatSize(size),
                     batch == kDefaultBatchSize ? "" : fmt::format("-batch{}", batch),
                     buffers == 1 ? "" : fmt::format("-buffers{}", buffers));
}

std::string BenchCase::commandLineOptions() const {
  return fmt::format("--transport {} --op {} --size {} --batch {} --buffers {}",
                     kTransportChoiceNames[static_cast<std::size_t>(transport)], kOpNames[op],
                     text::formatSize(size), batch, buffers);
}

void BenchCase::validate() const {
  if (batch == 0 || batch > kMaxBatchSize) {
    throw std::runtime_error(fmt::format("--batch must be from 1 to {}", kMaxBatchSize));
  }
  if (size == 0) throw std::runtime_error("--size must be at least 1");
  if (!layout().isValid()) {
    throw std::runtime_error(
        fmt::format("--size times --buffers, with their gaps, must be at most {}",
                    text::formatSize(BufferLayout::kMaxBytes)));
  }
}

std::vector<BenchCase> defaultSuite() {
  std::vector<BenchCase> cases;
  for (std::size_t index = 0; index < kTransportChoiceNames.size(); ++index) {
    const auto transport = static_cast<TransportChoice>(index);
    for (const std::uint64_t size : {4 << 10, 64 << 10, 1 << 20, 16 << 20}) {
      for (const auto op : {Request::WRITE, Request::READ}) cases.push_back({transport, op, size});
    }
    cases.push_back({transport, Request::WRITE, 4 << 10, 1});
  }
  cases.push_back({TransportChoice::kCuda, Request::WRITE, 32 << 10, 4096, 4096});
  return cases;
}

}  // namespace moonquake::bench

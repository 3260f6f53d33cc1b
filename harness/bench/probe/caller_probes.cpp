// Times what an application calls, through each of the interfaces that the options name.
#include <algorithm>
#include <deque>
#include <list>
#include <optional>

#include "harness/bench/batch_timer.h"
#include "harness/bench/callers/caller_ends.h"
#include "harness/bench/probe/probes.h"

namespace moonquake::bench {
namespace {

using Nanoseconds = std::chrono::duration<double, std::nano>;

Nanoseconds timeOf(const Closure& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::steady_clock::now() - start;
}

NamedResults timeBatches(const BenchProbeOptions& options, bool notifies) {
  const BenchCase& bench_case = options.bench_case;
  std::deque<CallerTarget> targets;
  for (const std::string& interface : options.interfaces)
    targets.emplace_back(CallerCase{bench_case, interface, notifies});
  std::deque<CallerEnd> initiators;
  std::deque<CallerRunner> runners;
  for (const std::string& interface : options.interfaces) {
    const CallerCase caller_case{bench_case, interface, notifies};
    initiators.emplace_back(caller_case,
                            bench_case.isWrite() ? BufferRole::kSource : BufferRole::kDestination);
    runners.emplace_back(caller_case, initiators.back(), targets[runners.size()])
        .warmUp(warmUpTimeFor(options.time), options.count);
  }

  NamedResults results;
  if (runners.size() == 2) {
    results = compareInterleaved(
        options.time, [&](Duration interval) { return runners[0].run(interval, options.count); },
        [&](Duration interval) { return runners[1].run(interval, options.count); });
    results["theirs_bytes_per_second"] =
        static_cast<double>(bench_case.size) * 1e9 / results["theirs"];
  } else {
    double requests = 0;
    const Duration cpu_before = processCpuTime();
    const Nanoseconds elapsed = timeOf(
        [&] { requests = static_cast<double>(runners[0].run(options.time, options.count)); });
    results["cpu_ns"] = Nanoseconds(processCpuTime() - cpu_before).count() / requests;
    results["ours"] = elapsed.count() / requests;
  }
  results["bytes_per_second"] = static_cast<double>(bench_case.size) * 1e9 / results["ours"];
  for (CallerRunner& runner : runners) runner.finish();
  return results;
}

}  // namespace

NamedResults probeTransfers(const BenchProbeOptions& options) {
  return timeBatches(options, false);
}

NamedResults probeNotifications(const BenchProbeOptions& options) {
  return timeBatches(options, true);
}

NamedResults probeFirstTransfer(const BenchProbeOptions& options) {
  const CallerCase caller_case{options.bench_case, options.interfaces[0]};
  std::list<CallerTarget> targets;
  while (targets.size() < options.count) targets.emplace_back(caller_case);
  CallerEnd initiator(
      caller_case, options.bench_case.isWrite() ? BufferRole::kSource : BufferRole::kDestination);
  std::vector<Nanoseconds> times;
  for (const CallerTarget& target : targets) {
    initiator.fill();
    std::optional<CallerRunner> runner;
    times.push_back(
        timeOf([&] { runner.emplace(caller_case, initiator, target).run(Duration::zero(), 1); }));
    runner->finish();
  }
  std::ranges::sort(times);
  return {{"ours", times[times.size() / 2].count()}};
}

NamedResults probeRegistration(const BenchProbeOptions& options) {
  const CallerCase caller_case{options.bench_case, options.interfaces[0]};
  const BufferLayout layout = caller_case.layout();
  const std::shared_ptr<std::byte> memory = mapPrivateMemory(layout.bytes());
  const std::unique_ptr<Caller> caller =
      makeCaller(caller_case.interface, options.bench_case.transport);
  const std::vector<BufferLayout::OffsetPair> buffers = layout.offsetPairs();
  const Closure cycle = [&] {
    for (const auto& buffer : buffers)
      caller->registerMemory(memory.get() + buffer.to, layout.size);
    for (const auto& buffer : buffers) caller->unregisterMemory(memory.get() + buffer.from);
  };
  // An engine may discover the machine's topology at its first registration.
  cycle();
  std::uint64_t cycles = 0;
  BatchTimer timer;
  const Nanoseconds elapsed = timeOf([&] { cycles = timer.run(options.time, 1, cycle); });
  return {{"ours", elapsed.count() / static_cast<double>(cycles * buffers.size())}};
}

}  // namespace moonquake::bench

#include "engine/control/pending_accepts.h"

#include <gtest/gtest.h>

#include "engine/control/closing_connections.h"
#include "engine/control/messages.h"
#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/topology/topology.h"
#include "engine/testing/manual_env.h"
#include "engine/testing/scripted_stream.h"
#include "engine/util/worker_pool.h"

namespace moonquake {
namespace {

// A client whose predecessor is not yet fenced waits so, with no handler of its own.
TEST(PendingAccepts, AStreamThatItHasPassedOnMayWakeSpuriously) {
  test::ManualEnv env;
  const EngineSettings settings;
  EngineCounters counters;
  const EventReporter reporter(env, counters, nullptr, std::nullopt);
  Topology topology("none", reporter);
  GpuSet gpus(nullptr, env);
  WorkerPool workers(env, env);
  ClosingConnections closing;
  const EngineRuntime runtime{env, env, env, settings, reporter, topology, gpus, workers, closing};

  test::ScriptedSocket socket;
  std::unique_ptr<Stream> waiting;
  PendingAccepts accepts(runtime, nullptr);
  accepts.sendAndAwaitFrame(std::make_unique<test::ScriptedStream>(socket), "",
                            [&](std::unique_ptr<Stream> stream, const ControlFrame& /*frame*/) {
                              waiting = std::move(stream);
                              return Status();
                            });
  socket.deliver(encodeFrame(PingRequest::kType, 1, PingRequest{}));
  ASSERT_NE(waiting, nullptr);
  EXPECT_NO_THROW(socket.deliver("more"));
  EXPECT_EQ(socket.readable, "more");
}

}  // namespace
}  // namespace moonquake

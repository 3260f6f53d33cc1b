// The main function of a node's process, which holds one incarnation of the engine and serves the
// harness's calls.
#pragma once

#include "faultproxy/rpc/fault_agent.h"
#include "harness/live/library/library_server.h"
#include "harness/live/node/engine_server.h"
#include "harness/live/node/node_runtime.h"
#include "harness/live/protocol/node_config.h"

namespace moonquake::live {

struct NodeRpcMethods
    : rpc::FaultAgent::Methods::With<
          &EngineServer::start, &EngineServer::destroy, &EngineServer::shutdown,
          &EngineServer::waitForSubmissions, &EngineServer::heartbeat, &EngineServer::openSegment,
          &EngineServer::openByName, &EngineServer::closeSegment, &EngineServer::getSegmentInfo,
          &EngineServer::fencePeer, &EngineServer::allocateLocalMemory,
          &EngineServer::registerLocalMemory, &EngineServer::unregisterLocalMemory,
          &EngineServer::allocateBatch, &EngineServer::freeBatch, &EngineServer::submitTransfer,
          &EngineServer::submitAndNotify, &EngineServer::cancelTransfer, &EngineServer::readBatch,
          &EngineServer::readTasks, &EngineServer::getTaskReport, &EngineServer::progressBatch,
          &EngineServer::receiveNotification, &EngineServer::countFallbacks,
          &EngineServer::wakeExtraCallers, &EngineServer::unfinishedExtraCall,
          &NodeRuntime::setHookedTransports, &NodeRuntime::setSocketsHooked,
          &NodeRuntime::allocateGpuSlots, &NodeRuntime::memoryFreed, &NodeRuntime::countResources,
          &NodeRuntime::countLeakedResources, &NodeStreams::resetStreams,
          &NodeStreams::sendStrayClients, &LibraryServer::load, &LibraryServer::start,
          &LibraryServer::checkListeners, &LibraryServer::shutdown, &LibraryServer::oldestCall,
          &LibraryServer::openSegment, &LibraryServer::closeSegment,
          &LibraryServer::registerLocalMemory, &LibraryServer::unregisterLocalMemory,
          &LibraryServer::submit, &LibraryServer::readBatch, &LibraryServer::freeBatch,
          &LibraryServer::receiveNotification, &LibraryServer::countPeerlessQps,
          &LibraryServer::countDescriptorsLostPerEngine> {};

/// The process exits with this status if it still has descriptors that it did not start with.
inline constexpr int kFdLeakStatus = 96;
/// The process exits with this status if it cannot create the node's device and decorators on this
/// machine.
inline constexpr int kSetupFailedStatus = 95;

/// Serves calls until the harness closes its end, then checks for leaks and exits. rpc::Server
/// describes the sockets.
[[noreturn]] void runNodeProcess(const LiveNodeConfig& node_config, const NodeForkHooks& fork_hooks,
                                 int main_socket, int reply_socket) noexcept;

}  // namespace moonquake::live

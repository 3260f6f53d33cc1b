// One life of a node: a process that holds an engine, and does as the harness says.
#pragma once

#include "harness/live/library/library_server.h"
#include "harness/live/node/engine_server.h"
#include "harness/live/node/node_runtime.h"
#include "harness/live/protocol/node_config.h"
#include "harness/live/protocol/rpc_methods.h"

namespace moonquake::live {

struct NodeMethods
    : Methods<&EngineServer::start, &EngineServer::destroy, &EngineServer::shutdown,
              &EngineServer::settle, &EngineServer::catchUp, &EngineServer::openSegment,
              &EngineServer::openByName, &EngineServer::closeSegment, &EngineServer::getSegmentInfo,
              &EngineServer::fencePeer, &EngineServer::allocateLocalMemory,
              &EngineServer::registerLocalMemory, &EngineServer::unregisterLocalMemory,
              &EngineServer::allocateBatch, &EngineServer::freeBatch, &EngineServer::submitTransfer,
              &EngineServer::submitAndNotify, &EngineServer::cancelTransfer,
              &EngineServer::readBatch, &EngineServer::readTasks, &EngineServer::getTaskReport,
              &EngineServer::progressBatch, &EngineServer::receiveNotification, &Rig::setHooked,
              &Rig::tearDownQps, &Rig::releaseCompletions, &Rig::allocateSlots, &Rig::memoryFreed,
              &Rig::setPortUp, &Rig::setFailed, &Rig::changeGid, &Rig::overrunCqs, &Rig::count,
              &Rig::countLeft, &Network::addRule, &Network::removeRule, &Network::takeHits,
              &Network::resetStreams, &Network::sendStrays, &LibraryServer::load,
              &LibraryServer::start, &LibraryServer::checkListeners, &LibraryServer::shutdown,
              &LibraryServer::oldestCall, &LibraryServer::openSegment, &LibraryServer::closeSegment,
              &LibraryServer::registerLocalMemory, &LibraryServer::unregisterLocalMemory,
              &LibraryServer::submit, &LibraryServer::readBatch, &LibraryServer::freeBatch,
              &LibraryServer::receiveNotification> {};

/// The process's exit status if it ends with descriptors that it did not start with.
inline constexpr int kDescriptorsLeftStatus = 96;
/// And if this machine has not what it takes to make the node's device and decorators.
inline constexpr int kNoRigStatus = 95;

/// Serves calls until there are no more, looks for leaks and exits. See Uplink for the sockets.
[[noreturn]] void beNode(const Boot& boot, const Inheritance& inheritance, int main,
                         int answers) noexcept;

}  // namespace moonquake::live

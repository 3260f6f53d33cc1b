#include "harness/live/node/node_rpc_server.h"

#include <future>
#include <thread>
#include <utility>

namespace moonquake::live {

NodeRpcServer::NodeRpcServer(int main_socket, int reply_socket) : main_socket_(main_socket) {
  std::thread([this, reply_socket] {
    pthread_setname_np(pthread_self(), "harness answers");
    RpcSocket rpc_socket(reply_socket);
    while (auto query_reply = rpc_socket.waitForFrame()) deliverReply(std::move(*query_reply));
  }).detach();
}

void NodeRpcServer::reply(const RpcFrame& call, std::string result) {
  if (call.id != 0)
    send({.kind = RpcFrame::Kind::kReply, .id = call.id, .body = std::move(result)});
}

void NodeRpcServer::send(const RpcFrame& frame) {
  const MutexLock lock(send_mutex_);
  main_socket_.send(frame);
}

std::string NodeRpcServer::sendAndWait(RpcFrame frame) {
  const auto promise = std::make_shared<std::promise<std::string>>();
  auto query_reply = promise->get_future();
  {
    const MutexLock lock(mutex_);
    frame.id = ++last_query_id_;
    waiters_[frame.id] = [promise](std::string body) { promise->set_value(std::move(body)); };
  }
  send(frame);
  return query_reply.get();
}

void NodeRpcServer::deliverReply(RpcFrame query_reply) {
  const MutexLock lock(mutex_);
  if (auto waiter = waiters_.extract(query_reply.id)) waiter.mapped()(std::move(query_reply.body));
}

}  // namespace moonquake::live

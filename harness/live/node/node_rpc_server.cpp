#include "harness/live/node/node_rpc_server.h"

#include <future>
#include <thread>
#include <utility>

namespace moonquake::live {

Uplink::Uplink(int main, int answers) : main_(main) {
  std::thread([this, answers] {
    pthread_setname_np(pthread_self(), "harness answers");
    Channel channel(answers);
    while (auto answer = channel.await()) handOut(std::move(*answer));
  }).detach();
}

void Uplink::reply(const Frame& call, std::string result) {
  if (call.id != 0) send({.kind = Frame::Kind::kReply, .id = call.id, .body = std::move(result)});
}

void Uplink::send(const Frame& frame) {
  const Lock lock(send_mutex_);
  main_.send(frame);
}

std::string Uplink::await(Frame frame) {
  const auto promise = std::make_shared<std::promise<std::string>>();
  auto answer = promise->get_future();
  {
    const Lock lock(mutex_);
    frame.id = ++questions_;
    waiting_[frame.id] = [promise](std::string body) { promise->set_value(std::move(body)); };
  }
  send(frame);
  return answer.get();
}

void Uplink::handOut(Frame answer) {
  const Lock lock(mutex_);
  if (auto waiter = waiting_.extract(answer.id)) waiter.mapped()(std::move(answer.body));
}

}  // namespace moonquake::live

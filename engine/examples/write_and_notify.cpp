// One process writes into another's memory and notifies it; the other checks the bytes.
//
//   write_and_notify receive [KEY=VALUE...]      prints its name, and waits for one write
//   write_and_notify send NAME [KEY=VALUE...]
//
// KEY=VALUE is an engine setting, which overrides the environment's. transports/rdma/enable=false
// leaves only TCP. Between machines, each end needs rpc_server_hostname=ITS_ADDRESS and the same
// MOONQUAKE_SET_AUTH_TOKEN.
#include <moonquake/engine.h>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace moonquake;
using Bytes = std::vector<unsigned char>;

constexpr std::size_t kSize = 4 << 20;

Bytes pattern() {
  Bytes bytes(kSize);
  for (std::size_t i = 0; i < kSize; ++i) bytes[i] = static_cast<unsigned char>(1 + i % 251);
  return bytes;
}

void check(const Status& status) {
  if (status.ok()) return;
  std::cerr << "write_and_notify: " << status << '\n';
  std::quick_exit(EXIT_FAILURE);
}

std::shared_ptr<Config> readSettings(std::span<const std::string> settings) {
  auto config = std::make_shared<Config>();
  check(config->loadEnvironment());
  for (const std::string& setting : settings) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos) check(Status::InvalidArgument("a setting is not KEY=VALUE"));
    config->set(setting.substr(0, equals), setting.substr(equals + 1));
  }
  return config;
}

void receive(const std::shared_ptr<Config>& config) {
  Bytes buffer(kSize);  // Declared before the engine, so that it outlives its registration.
  TransferEngine engine(config);
  check(engine.startStatus());
  check(engine.registerLocalMemory(buffer.data(), buffer.size()));
  std::cout << engine.getSegmentName() << '\n' << std::flush;

  std::vector<Notification> notifications;
  while (notifications.empty()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    check(engine.receiveNotification(notifications));
  }
  // A notification arrives only after its data.
  if (buffer != pattern()) check(Status::InternalError("the bytes are wrong"));
  std::cout << "received " << kSize << " correct bytes from " << notifications[0].msg << '\n';
}

void send(const std::string& receiver, const std::shared_ptr<Config>& config) {
  Bytes buffer = pattern();
  TransferEngine engine(config);
  check(engine.startStatus());
  check(engine.registerLocalMemory(buffer.data(), buffer.size(), kLocalReadWrite));

  SegmentID segment = 0;
  SegmentInfo info;
  check(engine.openSegment(segment, receiver));
  check(engine.getSegmentInfo(segment, info));
  if (info.buffers.empty()) check(Status::NotFound(receiver + " has no buffer"));

  const Request write{.opcode = Request::WRITE,
                      .source = buffer.data(),
                      .target_id = segment,
                      .target_offset = info.buffers[0].base,
                      .length = buffer.size()};
  const BatchID batch = engine.allocateBatch(1);
  check(engine.submitTransfer(batch, {write}, {.name = "written", .msg = engine.getSegmentName()}));
  check(engine.waitTransferCompletion(batch));

  TaskReport report;
  check(engine.getTaskReport(batch, 0, report));
  std::cout << "sent " << kSize << " bytes over " << toString(report.transport) << '\n';
  check(engine.freeBatch(batch));
  check(engine.closeSegment(segment));
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv, argv + argc);
  if (args.size() >= 2 && args[1] == "receive") {
    receive(readSettings(std::span(args).subspan(2)));
  } else if (args.size() >= 3 && args[1] == "send") {
    send(args[2], readSettings(std::span(args).subspan(3)));
  } else {
    std::cerr << "usage: write_and_notify receive|send NAME [KEY=VALUE...]\n";
    return 2;
  }
}

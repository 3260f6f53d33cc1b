// Asks the engine for one feature, and prints the status.
//
//   try_feature tcp|redis|etcd|http|file://PATH
#include <moonquake/engine.h>

#include <iostream>
#include <memory>
#include <string>

namespace {

using namespace moonquake;

std::shared_ptr<Config> loopbackTcpConfig() {
  auto config = std::make_shared<Config>();
  config->set("rpc_server_hostname", "127.0.0.1");
  config->set("log_level", "debug");
  for (const std::string transport : {"rdma", "shm", "nvlink"}) {
    config->set("transports/" + transport + "/enable", false);
  }
  return config;
}

Status writeOverTcp() {
  std::string source(1 << 20, 'x');
  std::string destination(source.size(), '-');
  TransferEngine initiator(loopbackTcpConfig());
  TransferEngine target(loopbackTcpConfig());

  SegmentID segment = 0;
  Status status = initiator.registerLocalMemory(source.data(), source.size());
  if (status.ok()) status = target.registerLocalMemory(destination.data(), destination.size());
  if (status.ok()) status = initiator.openSegment(segment, target.getSegmentName());
  if (!status.ok()) return status;
  status = initiator.transferSync({{
      .opcode = Request::WRITE,
      .source = source.data(),
      .target_id = segment,
      .target_offset = reinterpret_cast<std::uintptr_t>(destination.data()),
      .length = source.size(),
      .transport_hint = TCP,
  }});
  return !status.ok() || destination == source ? status : Status::InternalError("wrong bytes");
}

Status openFile(const std::string& name) {
  TransferEngine engine(loopbackTcpConfig());
  SegmentID segment = 0;
  return engine.openSegment(segment, name);
}

Status startWithStore(const std::string& type) {
  // The store's URL names a port of this process, in case the engine does connect to it.
  const TransferEngine listener(loopbackTcpConfig());
  auto config = loopbackTcpConfig();
  config->set("metadata_type", type);
  config->set("metadata_servers", type + "://me:s3cret@" + listener.getSegmentName());
  return TransferEngine(config).startStatus();
}

Status tryFeature(const std::string& feature) {
  if (feature == "tcp") return writeOverTcp();
  return feature.starts_with("file://") ? openFile(feature) : startWithStore(feature);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const Status status = tryFeature(argv[1]);
  std::cout << "status: " << status << '\n';
  return status.ok() ? 0 : 1;
}

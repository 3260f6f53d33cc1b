// moonquake._native: as little as must be C++. Each of an engine's methods gives the cause of its
// failure, or nothing, and some give a value beside it; moonquake/engine.py makes return codes of
// that.
#include <fmt/core.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bindings/common/engine_adapter.h"
#include "bindings/common/nic_report_format.h"
#include "bindings/common/start_arguments.h"
#include "bindings/python/native/async_batches.h"
#include "bindings/python/native/checked_copy.h"
#include "bindings/python/native/fault_injection_layer.h"
#include "bindings/python/native/scoped_gil_release.h"
#include "engine/platform/topology/topology.h"
#include "engine/util/text/suggest.h"

namespace moonquake::bindings {
namespace {

namespace py = pybind11;
using Numbers = std::vector<std::uint64_t>;
using Seconds = std::optional<double>;
using NameAndMessage = std::pair<py::bytes, py::bytes>;
template <typename Value>
using Result = std::pair<py::bytes, Value>;

// Return codes that Mooncake's class has beside 0 and -1.
constexpr int kCompleted = 1;
constexpr int kTimedOut = -2;
constexpr int kOverlapped = -7;

/// Runs `body` without the GIL. Bytes, since a message may quote a peer or a file.
template <typename Body>
py::bytes released(const Body& body) {
  Status status;
  try {
    WithoutGil outside;
    status = body(outside.interrupted());
  } catch (const std::exception& error) {
    status = Status::Unavailable(error.what());
  }
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return status.message();
}

Status checkLengths(const Numbers& list, const Numbers& lengths) {
  if (list.size() == lengths.size()) return {};
  return Status::InvalidArgument(
      fmt::format("there are {} addresses and {} lengths", list.size(), lengths.size()));
}

/// None gives zero, which leaves it to the settings.
Status parseTimeout(const Seconds& seconds, Duration& timeout) {
  if (!seconds) return {};
  if (std::isnan(*seconds) || *seconds <= 0) {
    return Status::InvalidArgument(
        fmt::format("the timeout is {}; give seconds above 0, or None", *seconds));
  }
  constexpr double kMostSeconds = 1e9;  // A Duration holds nine times as much.
  timeout =
      std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(*seconds, kMostSeconds)));
  return {};
}

/// A hint is only a preference, so one for a transport that only Mooncake has is none.
Status parseHint(std::string_view name, TransportType& hint) {
  for (const std::string_view none : {"", "unspec", "mnnvl", "gds", "ascend", "sunrise_link"}) {
    if (name == none) return {};
  }
  const std::optional<TransportType> type = parseTransportType(name);
  if (!type) {
    return Status::InvalidArgument(text::unknownWord("transport_hint", name, kTransportNames));
  }
  hint = *type;
  return {};
}

/// It starts once, before any other call.
class PythonEngine {
 public:
  /// The engine waits for its threads, and one may be looking up a host name.
  ~PythonEngine() {
    const WithoutGil outside;
    node_.reset();
  }

  py::bytes start(const std::string& name, const std::string& metadata, const std::string& protocol,
                  const std::string& devices, const std::shared_ptr<FaultHost>& faults) {
    // Under the GIL, or os.environ could change while it is read.
    const auto config = std::make_shared<Config>();
    const Status status = configure(
        {.metadata = metadata, .name = name, .protocol = protocol, .devices = devices}, *config);
    if (!status.ok()) return status.message();
    return released([&](const Interrupted&) {
      const EngineOptions options = faults ? faults->options() : EngineOptions();
      Status started = Node::start(config, options, node_);
      if (started.ok()) warnIfRdmaIsMissing(protocol, node_->settings(), options.verbs);
      if (started.ok() && faults) faults->count(node_->engine().metricsReader());
      return started;
    });
  }

  int port() const { return node_ ? node_->engine().getRpcServerAddress().port : -1; }

  py::bytes stop() {
    return call([](Node& node, const Interrupted&) { return node.engine().shutdown(); });
  }

  Result<int> registerBuffers(const Numbers& addresses, const Numbers& lengths,
                              const std::string& location) {
    bool overlapped = false;
    const py::bytes error = call([&](Node& node, const Interrupted&) {
      if (Status status = checkLengths(addresses, lengths); !status.ok()) return status;
      std::vector<Range> buffers(lengths.size());
      for (std::size_t i = 0; i < buffers.size(); ++i) buffers[i] = {addresses[i], lengths[i]};
      return node.registerBuffers(buffers, {location.empty() ? "*" : location}, &overlapped);
    });
    return {error, overlapped ? kOverlapped : 0};
  }

  py::bytes unregisterBuffers(const Numbers& addresses) {
    return call([&](Node& node, const Interrupted&) { return node.unregisterBuffers(addresses); });
  }

  Result<std::uint64_t> allocateBuffer(std::uint64_t length) {
    void* address = nullptr;
    const py::bytes error = call([&](Node& node, const Interrupted&) {
      return node.allocateBuffer(std::max<std::uint64_t>(length, 1), kGlobalReadWrite, address);
    });
    return {error, reinterpret_cast<std::uint64_t>(address)};
  }

  py::bytes freeBuffer(std::uint64_t address) {
    return call([&](Node& node, const Interrupted&) {
      return node.freeBuffer(reinterpret_cast<void*>(address));
    });
  }

  /// Unless it is to `wait`, the value is the batch.
  Result<BatchID> transfer(bool wait, const std::string& peer, const Numbers& local,
                           const Numbers& remote, const Numbers& lengths, int opcode,
                           const std::optional<NameAndMessage>& notify, const std::string& hint,
                           const Seconds& timeout) {
    std::optional<Notification> notification;
    if (notify) notification = Notification{notify->first, notify->second};
    BatchID started = 0;
    py::bytes error = callPeer(peer, [&](Node& node, SegmentID to, const Interrupted& interrupted) {
      Request alike{.opcode = opcode == Request::WRITE ? Request::WRITE : Request::READ};
      Status status = checkLengths(local, lengths);
      if (status.ok()) status = checkLengths(remote, lengths);
      if (status.ok()) status = parseHint(hint, alike.transport_hint);
      if (status.ok()) status = parseTimeout(timeout, alike.timeout);
      if (opcode != alike.opcode) {
        status = Status::InvalidArgument("the opcode is neither TransferOpcode.Read nor Write");
      }
      if (!status.ok()) return status;
      std::vector<Request> requests(lengths.size(), alike);
      for (std::size_t i = 0; i < requests.size(); ++i) {
        requests[i].source = reinterpret_cast<void*>(local[i]);
        requests[i].target_offset = remote[i];
        requests[i].length = lengths[i];
      }
      BatchID batch = 0;
      status = node.submit(to, requests, notification ? &*notification : nullptr, batch);
      if (!status.ok()) return status;
      if (wait) return node.finish(batch, interrupted);
      batches_.add(started = batch);
      return status;
    });
    return {std::move(error), started};
  }

  py::bytes finish(const Numbers& batches) {
    return call([&](Node& node, const Interrupted& interrupted) {
      return batches_.finish(node, batches, interrupted);
    });
  }

  Result<int> check(BatchID batch) {
    int code = 0;
    const py::bytes error = call([&](Node& node, const Interrupted&) {
      const std::optional<Status> outcome = batches_.check(node, batch);
      if (outcome && outcome->ok()) code = kCompleted;
      if (outcome && outcome->code() == Status::Code::kTimeout) code = kTimedOut;
      return outcome.value_or(Status());
    });
    return {error, code};
  }

  Result<std::vector<NameAndMessage>> takeNotifications() {
    std::vector<Notification> taken;
    const py::bytes error = call(
        [&](Node& node, const Interrupted&) { return node.engine().receiveNotification(taken); });
    std::vector<NameAndMessage> list;
    list.reserve(taken.size());
    for (const auto& [name, msg] : taken) list.emplace_back(name, msg);
    return {error, list};
  }

  py::bytes probe(const std::string& peer, const Seconds& seconds) {
    return callPeer(peer, [&](Node& node, SegmentID segment, const Interrupted& interrupted) {
      Duration timeout{};
      const Status status = parseTimeout(seconds, timeout);
      return status.ok() ? node.probe(segment, timeout, interrupted) : status;
    });
  }

  Result<std::uint64_t> firstBuffer(const std::string& peer) {
    std::uint64_t address = 0;
    const py::bytes error =
        callPeer(peer, [&](Node& node, SegmentID segment, const Interrupted& interrupted) {
          const Status status = node.findFirstBuffer(segment, address, interrupted);
          return status.ok() && address == 0 ? Status::NotFound(peer + " has registered no memory")
                                             : status;
        });
    return {error, address};
  }

  py::bytes warmUp(const std::string& peer) {
    return callPeer(peer, [](Node& node, SegmentID segment, const Interrupted& interrupted) {
      return node.warmUp(segment, interrupted);
    });
  }

  py::bytes fence(const std::string& peer) {
    return call(
        [&](Node& node, const Interrupted& interrupted) { return node.fence(peer, interrupted); });
  }

 private:
  template <typename Body>
  py::bytes call(const Body& body) {
    if (!node_) return "the engine has not started";
    if (const Status status = node_->checkProcess(); !status.ok()) return status.message();
    return released([&](const Interrupted& interrupted) { return body(*node_, interrupted); });
  }

  template <typename Body>
  py::bytes callPeer(const std::string& peer, const Body& body) {
    return call([&](Node& node, const Interrupted& interrupted) {
      SegmentID segment = 0;
      const Status status = node.findSegment(peer, segment);
      return status.ok() ? body(node, segment, interrupted) : status;
    });
  }

  std::unique_ptr<Node> node_;
  AsyncBatches batches_;
};

py::bytes writeBytes(std::uint64_t address, const py::bytes& data, std::uint64_t length) {
  const auto bytes = static_cast<std::string_view>(data);
  if (length > bytes.size()) {
    return fmt::format("the length is {}, but the data has {} bytes", length, bytes.size());
  }
  return released(
      [&](const Interrupted&) { return writeOwnMemory(address, bytes.substr(0, length)); });
}

Result<py::bytes> readBytes(std::uint64_t address, std::uint64_t length) {
  PyObject* const made = PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(length));
  if (made == nullptr) {
    PyErr_Clear();
    return {fmt::format("cannot allocate {} bytes", length), py::bytes()};
  }
  const auto bytes = py::reinterpret_steal<py::bytes>(made);
  const std::span room(PyBytes_AsString(made), length);
  return {released([&](const Interrupted&) { return readOwnMemory(address, room); }), bytes};
}

/// What an engine that was started now, with these devices, would go by.
Result<std::string> describeTopology(const std::string& devices,
                                     const std::shared_ptr<FaultHost>& faults) {
  Config config;
  Settings settings;
  Status status = configure({.devices = devices}, config);
  if (status.ok()) status = parseSettings(config, settings);
  if (!status.ok()) return {status.message(), ""};
  TopologyReport report;
  const py::bytes error = released([&](const Interrupted&) {
    const std::shared_ptr<Verbs> verbs = faults ? faults->options().verbs : nullptr;
    std::vector<std::string> nics = (verbs ? verbs : Verbs::system())->deviceNames();
    const std::vector<std::string>& chosen = settings.rdma.devices;
    std::erase_if(nics, [&](const std::string& nic) {
      return !settings.enabled[RDMA] || (!chosen.empty() && std::ranges::count(chosen, nic) == 0);
    });
    Counters counters;
    const Reporter reporter(*Env::system(), counters, nullptr, settings.log_level);
    Topology topology(settings.topology, reporter);
    const Status opened = topology.open();
    return opened.ok() ? topology.describe(nics, *Cuda::system(), report) : opened;
  });
  return {error, topologyAsJson(report)};
}

void setFaultPolicy(FaultHost& host, const std::string& transport, double submit_fail_rate,
                    double status_corrupt_rate, std::uint64_t submit_delay_us, std::uint64_t seed) {
  host.setPolicy(transport, {.submit_fail_rate = submit_fail_rate,
                             .status_corrupt_rate = status_corrupt_rate,
                             .submit_delay_us = submit_delay_us,
                             .seed = seed});
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-anonymous-namespace): Python's names.
PYBIND11_MODULE(_native, module) {
  py::class_<FaultHost, std::shared_ptr<FaultHost>>(module, "FaultHost")
      .def(py::init<std::size_t, const std::string&>())
      .def("set_rail", &FaultHost::setRail)
      .def("set_policy", &setFaultPolicy)
      .def("counters", &FaultHost::counters);

  py::class_<PythonEngine>(module, "Engine")
      .def(py::init<>())
      .def("start", &PythonEngine::start)
      .def("stop", &PythonEngine::stop)
      .def("port", &PythonEngine::port)
      .def("register", &PythonEngine::registerBuffers)
      .def("unregister", &PythonEngine::unregisterBuffers)
      .def("allocate", &PythonEngine::allocateBuffer)
      .def("free", &PythonEngine::freeBuffer)
      .def("transfer", &PythonEngine::transfer)
      .def("finish", &PythonEngine::finish)
      .def("check", &PythonEngine::check)
      .def("take_notifications", &PythonEngine::takeNotifications)
      .def("probe", &PythonEngine::probe)
      .def("first_buffer", &PythonEngine::firstBuffer)
      .def("warm_up", &PythonEngine::warmUp)
      .def("fence", &PythonEngine::fence);

  module.def("write_bytes", &writeBytes);
  module.def("read_bytes", &readBytes);
  module.def("describe_topology", &describeTopology);
  module.attr("HAS_CUDA") = MOONQUAKE_HAS_CUDA != 0;
}

}  // namespace moonquake::bindings

// The extension module moonquake._native, which holds only what must be C++. Each engine method
// returns an error message, empty on success, and some also return a value. moonquake/engine.py
// turns these into return codes.
#include <fmt/core.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>
#include <numeric>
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
#include "bindings/python/native/uint64_list.h"
#include "engine/api/config/device_port.h"
#include "engine/platform/topology/topology.h"
#include "engine/util/text/suggest.h"

namespace moonquake::bindings {
namespace {

namespace py = pybind11;
using OptionalSeconds = std::optional<double>;
using NameAndMessage = std::pair<py::bytes, py::bytes>;
template <typename Value>
using ErrorAndValue = std::pair<py::bytes, Value>;

// These are the return codes that Mooncake's class has besides 0 and -1.
constexpr int kCompleted = 1;
constexpr int kTimedOut = -2;
constexpr int kOverlapped = -7;

/// Runs `body` without the GIL, and returns its error message. The message is bytes, since it may
/// quote a peer or a file and so need not be UTF-8.
template <typename Body>
py::bytes runWithoutGil(const Body& body) {
  Status status;
  try {
    ScopedGilRelease no_gil;
    status = body(no_gil.interruptCheck());
  } catch (const std::exception& error) {
    status = Status::Unavailable(error.what());
  }
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return status.message();
}

Status checkLengths(const Uint64List& list, const Uint64List& lengths) {
  if (list.size() == lengths.size()) return {};
  return Status::InvalidArgument(
      fmt::format("there are {} addresses and {} lengths", list.size(), lengths.size()));
}

/// None leaves `timeout` at zero, which selects the default from the settings.
Status parseTimeout(const OptionalSeconds& seconds, Duration& timeout) {
  if (!seconds) return {};
  if (std::isnan(*seconds) || *seconds <= 0) {
    return Status::InvalidArgument(
        fmt::format("the timeout is {}; give seconds above 0, or None", *seconds));
  }
  constexpr double kMaxSeconds = 1e9;  // A Duration overflows at about nine times this.
  timeout =
      std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(*seconds, kMaxSeconds)));
  return {};
}

/// A hint is only a preference, so a hint for a transport that only Mooncake has is ignored.
Status parseHint(std::string_view name, TransportType& hint) {
  for (const std::string_view alias_for_none :
       {"", "unspec", "mnnvl", "gds", "ascend", "sunrise_link"}) {
    if (name == alias_for_none) return {};
  }
  const std::optional<TransportType> type = parseTransportType(name);
  if (!type) {
    return Status::InvalidArgument(text::unknownWord("transport_hint", name, kTransportNames));
  }
  hint = *type;
  return {};
}

/// The native half of Python's TransferEngine. `start` is called once, before any other method.
class PythonEngine {
 public:
  /// This releases the GIL, because the engine joins its threads, and one may be resolving a host
  /// name.
  ~PythonEngine() {
    const ScopedGilRelease no_gil;
    adapter_.reset();
  }

  py::bytes start(const std::string& name, const std::string& metadata, const std::string& protocol,
                  const std::string& devices, const std::shared_ptr<FaultInjectionLayer>& faults) {
    // This runs under the GIL, so that os.environ cannot change while it is read.
    const auto config = std::make_shared<Config>();
    const Status status = buildConfig(
        {.metadata = metadata, .name = name, .protocol = protocol, .devices = devices}, *config);
    if (!status.ok()) return status.message();
    // A test's processes stand for different hosts, and the ring would bypass its faults.
    if (faults && !config->values().contains("transports/shm/ring"))
      config->set("transports/shm/ring", false);
    return runWithoutGil([&](const InterruptCheck&) {
      const EngineOptions options = faults ? faults->engineOptions() : EngineOptions();
      Status started = EngineAdapter::start(config, options, adapter_);
      if (started.ok()) warnIfRdmaIsMissing(protocol, adapter_->settings(), options.verbs);
      if (started.ok() && faults) faults->addMetricsReader(adapter_->engine().metricsReader());
      return started;
    });
  }

  int port() const { return adapter_ ? adapter_->engine().getRpcServerAddress().port : -1; }

  py::bytes stop() {
    return call(
        [](EngineAdapter& adapter, const InterruptCheck&) { return adapter.engine().shutdown(); });
  }

  ErrorAndValue<int> registerBuffers(const Uint64List& addresses, const Uint64List& lengths,
                                     const std::string& location) {
    bool overlapped = false;
    const py::bytes error = call([&](EngineAdapter& adapter, const InterruptCheck&) {
      if (Status status = checkLengths(addresses, lengths); !status.ok()) return status;
      std::vector<AddressRange> buffers(lengths.size());
      for (std::size_t i = 0; i < buffers.size(); ++i) buffers[i] = {addresses[i], lengths[i]};
      return adapter.registerBuffers(buffers, {location.empty() ? "*" : location}, &overlapped);
    });
    return {error, overlapped ? kOverlapped : 0};
  }

  py::bytes unregisterBuffers(const Uint64List& addresses) {
    return call([&](EngineAdapter& adapter, const InterruptCheck&) {
      return adapter.unregisterBuffers(addresses);
    });
  }

  ErrorAndValue<std::uint64_t> allocateBuffer(std::uint64_t length) {
    void* address = nullptr;
    const py::bytes error = call([&](EngineAdapter& adapter, const InterruptCheck&) {
      return adapter.allocateBuffer(std::max<std::uint64_t>(length, 1), kGlobalReadWrite, address);
    });
    return {error, reinterpret_cast<std::uint64_t>(address)};
  }

  py::bytes freeBuffer(std::uint64_t address) {
    return call([&](EngineAdapter& adapter, const InterruptCheck&) {
      return adapter.freeBuffer(reinterpret_cast<void*>(address));
    });
  }

  /// If `wait` is false, the returned value is the id of the batch.
  ErrorAndValue<BatchID> transfer(bool wait, const std::string& peer, const Uint64List& local,
                                  const Uint64List& remote, const Uint64List& lengths, int opcode,
                                  const std::optional<NameAndMessage>& notify,
                                  const std::string& hint, const OptionalSeconds& timeout) {
    std::optional<Notification> notification;
    if (notify) notification = Notification{notify->first, notify->second};
    BatchID started = 0;
    py::bytes error = callPeer(
        peer, [&](EngineAdapter& adapter, SegmentID to, const InterruptCheck& interrupted) {
          Request prototype{.opcode = opcode == Request::WRITE ? Request::WRITE : Request::READ};
          Status status = checkLengths(local, lengths);
          if (status.ok()) status = checkLengths(remote, lengths);
          if (status.ok()) status = parseHint(hint, prototype.transport_hint);
          if (status.ok()) status = parseTimeout(timeout, prototype.timeout);
          if (opcode != prototype.opcode) {
            status = Status::InvalidArgument("the opcode is neither TransferOpcode.Read nor Write");
          }
          if (!status.ok()) return status;
          prototype.target_id = to;
          if (!timeout)
            prototype.timeout = adapter.timeoutFor(std::reduce(lengths.begin(), lengths.end()));
          std::vector<Request> requests(lengths.size(), prototype);
          for (std::size_t i = 0; i < requests.size(); ++i) {
            requests[i].source = reinterpret_cast<void*>(local[i]);
            requests[i].target_offset = remote[i];
            requests[i].length = lengths[i];
          }
          BatchID batch = 0;
          status = adapter.submit(requests, notification ? &*notification : nullptr, batch);
          if (!status.ok()) return status;
          if (wait) return adapter.waitAndFree(batch, interrupted);
          batches_.add(started = batch);
          return status;
        });
    return {std::move(error), started};
  }

  py::bytes finish(const Uint64List& batches) {
    return call([&](EngineAdapter& adapter, const InterruptCheck& interrupted) {
      return batches_.waitAndFree(adapter, batches, interrupted);
    });
  }

  ErrorAndValue<int> check(BatchID batch) {
    int code = 0;
    const py::bytes error = call([&](EngineAdapter& adapter, const InterruptCheck&) {
      const std::optional<Status> outcome = batches_.poll(adapter, batch);
      if (outcome && outcome->ok()) code = kCompleted;
      if (outcome && outcome->code() == Status::Code::kTimeout) code = kTimedOut;
      return outcome.value_or(Status());
    });
    return {error, code};
  }

  ErrorAndValue<std::vector<NameAndMessage>> takeNotifications() {
    std::vector<Notification> taken;
    const py::bytes error = call([&](EngineAdapter& adapter, const InterruptCheck&) {
      return adapter.engine().receiveNotification(taken);
    });
    std::vector<NameAndMessage> list;
    list.reserve(taken.size());
    for (const auto& [name, msg] : taken) list.emplace_back(name, msg);
    return {error, list};
  }

  py::bytes probe(const std::string& peer, const OptionalSeconds& seconds) {
    return callPeer(
        peer, [&](EngineAdapter& adapter, SegmentID segment, const InterruptCheck& interrupted) {
          Duration timeout{};
          const Status status = parseTimeout(seconds, timeout);
          return status.ok() ? adapter.probe(segment, timeout, interrupted) : status;
        });
  }

  ErrorAndValue<std::uint64_t> firstBuffer(const std::string& peer) {
    std::uint64_t address = 0;
    const py::bytes error = callPeer(
        peer, [&](EngineAdapter& adapter, SegmentID segment, const InterruptCheck& interrupted) {
          const Status status = adapter.findFirstBuffer(segment, address, interrupted);
          return status.ok() && address == 0 ? Status::NotFound(peer + " has registered no memory")
                                             : status;
        });
    return {error, address};
  }

  py::bytes warmUp(const std::string& peer) {
    return callPeer(
        peer, [](EngineAdapter& adapter, SegmentID segment, const InterruptCheck& interrupted) {
          return adapter.warmUp(segment, interrupted);
        });
  }

  py::bytes fence(const std::string& peer) {
    return call([&](EngineAdapter& adapter, const InterruptCheck& interrupted) {
      return adapter.fence(peer, interrupted);
    });
  }

 private:
  template <typename Body>
  py::bytes call(const Body& body) {
    if (!adapter_) return "the engine has not started";
    if (const Status status = adapter_->checkNotForked(); !status.ok()) return status.message();
    return runWithoutGil(
        [&](const InterruptCheck& interrupted) { return body(*adapter_, interrupted); });
  }

  template <typename Body>
  py::bytes callPeer(const std::string& peer, const Body& body) {
    return call([&](EngineAdapter& adapter, const InterruptCheck& interrupted) {
      SegmentID segment = 0;
      const Status status = adapter.findSegment(peer, segment);
      return status.ok() ? body(adapter, segment, interrupted) : status;
    });
  }

  std::unique_ptr<EngineAdapter> adapter_;
  AsyncBatches batches_;
};

py::bytes writeBytes(std::uint64_t address, const py::bytes& data, std::uint64_t length) {
  const auto bytes = static_cast<std::string_view>(data);
  if (length > bytes.size()) {
    return fmt::format("the length is {}, but the data has {} bytes", length, bytes.size());
  }
  return runWithoutGil(
      [&](const InterruptCheck&) { return checkedWrite(address, bytes.substr(0, length)); });
}

ErrorAndValue<py::bytes> readBytes(std::uint64_t address, std::uint64_t length) {
  PyObject* const object = PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(length));
  if (object == nullptr) {
    PyErr_Clear();
    return {fmt::format("cannot allocate {} bytes", length), py::bytes()};
  }
  const auto bytes = py::reinterpret_steal<py::bytes>(object);
  const std::span buffer(PyBytes_AsString(object), length);
  return {runWithoutGil([&](const InterruptCheck&) { return checkedRead(address, buffer); }),
          bytes};
}

/// Returns the topology that an engine would use if it were started now with these devices.
ErrorAndValue<std::string> describeTopology(const std::string& devices,
                                            const std::shared_ptr<FaultInjectionLayer>& faults) {
  Config config;
  EngineSettings settings;
  Status status = buildConfig({.devices = devices}, config);
  if (status.ok()) status = parseSettings(config, settings);
  if (!status.ok()) return {status.message(), ""};
  TopologyReport report;
  const py::bytes error = runWithoutGil([&](const InterruptCheck&) {
    const std::shared_ptr<Verbs> verbs = faults ? faults->engineOptions().verbs : nullptr;
    std::vector<std::string> nics = (verbs ? verbs : Verbs::system())->deviceNames();
    std::vector<std::string> chosen;
    for (const std::string& entry : settings.rdma.devices) {
      if (DevicePort parsed; parseDevicePort(entry, parsed).ok()) chosen.push_back(parsed.device);
    }
    std::erase_if(nics, [&](const std::string& nic) {
      return !settings.enabled[RDMA] || (!chosen.empty() && std::ranges::count(chosen, nic) == 0);
    });
    EngineCounters counters;
    const EventReporter reporter(*Env::system(), counters, nullptr, settings.log_level);
    Topology topology(settings.topology, reporter);
    const Status opened = topology.open();
    return opened.ok() ? topology.describe(nics, *Cuda::system(), report) : opened;
  });
  return {error, topologyAsJson(report)};
}

void setFaultPolicy(FaultInjectionLayer& layer, const std::string& transport,
                    double submit_fail_rate, double status_corrupt_rate,
                    std::uint64_t submit_delay_us, std::uint64_t seed) {
  layer.setPolicy(transport, {.submit_fail_rate = submit_fail_rate,
                              .status_corrupt_rate = status_corrupt_rate,
                              .submit_delay_us = submit_delay_us,
                              .seed = seed});
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-anonymous-namespace): Python's names.
PYBIND11_MODULE(_native, module) {
  py::class_<FaultInjectionLayer, std::shared_ptr<FaultInjectionLayer>>(module,
                                                                        "FaultInjectionLayer")
      .def(py::init<std::size_t, const std::string&>())
      .def("set_rail", &FaultInjectionLayer::setRail)
      .def("set_policy", &setFaultPolicy)
      .def("counters", &FaultInjectionLayer::counters);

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

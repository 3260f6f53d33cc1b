// moonquake._native: as little as must be C++. Each of an engine's methods gives the cause of its
// failure, or nothing; moonquake/engine.py makes return codes of that.
#include <fmt/core.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bindings/common/arguments.h"
#include "bindings/common/node.h"
#include "bindings/python/native/fault_host.h"
#include "bindings/python/native/gil.h"

namespace moonquake::bindings {
namespace {

namespace py = pybind11;
using Numbers = std::vector<std::uint64_t>;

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

  py::bytes registerBuffers(const Numbers& addresses, const Numbers& lengths) {
    return call([&](Node& node, const Interrupted&) {
      if (Status status = checkLengths(addresses, lengths); !status.ok()) return status;
      std::vector<Range> buffers(lengths.size());
      for (std::size_t i = 0; i < buffers.size(); ++i) buffers[i] = {addresses[i], lengths[i]};
      return node.registerBuffers(buffers, {});
    });
  }

  py::bytes unregisterBuffers(const Numbers& addresses) {
    return call([&](Node& node, const Interrupted&) { return node.unregisterBuffers(addresses); });
  }

  py::bytes transfer(const std::string& peer, bool write, const Numbers& local,
                     const Numbers& remote, const Numbers& lengths) {
    return call([&](Node& node, const Interrupted& interrupted) {
      if (Status status = checkLengths(local, lengths); !status.ok()) return status;
      if (Status status = checkLengths(remote, lengths); !status.ok()) return status;
      std::vector<Request> requests(lengths.size());
      for (std::size_t i = 0; i < requests.size(); ++i) {
        requests[i] = {.opcode = write ? Request::WRITE : Request::READ,
                       .source = reinterpret_cast<void*>(local[i]),
                       .target_offset = remote[i],
                       .length = lengths[i]};
      }
      return node.transfer(peer, std::move(requests), interrupted);
    });
  }

  py::bytes probe(const std::string& peer) {
    return call(
        [&](Node& node, const Interrupted& interrupted) { return node.probe(peer, interrupted); });
  }

 private:
  template <typename Body>
  py::bytes call(const Body& body) {
    if (!node_) return "the engine has not started";
    if (const Status status = node_->checkProcess(); !status.ok()) return status.message();
    return released([&](const Interrupted& interrupted) { return body(*node_, interrupted); });
  }

  std::unique_ptr<Node> node_;
};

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
      .def("transfer", &PythonEngine::transfer)
      .def("probe", &PythonEngine::probe);
}

}  // namespace moonquake::bindings

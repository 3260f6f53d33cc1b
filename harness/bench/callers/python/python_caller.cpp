// Calls our Python class as vLLM and SGLang do, with lists of ints, from an embedded interpreter.
#include <fmt/core.h>
#include <pybind11/embed.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "harness/bench/callers/caller.h"

namespace moonquake::bench {
namespace {

namespace py = pybind11;

/// The interpreter is never finalised. No thread holds the GIL outside PythonCaller's methods.
void startInterpreter() {
  if (Py_IsInitialized() != 0) return;
  py::initialize_interpreter(/*init_signal_handlers=*/false);
  const py::module_ sys = py::module_::import("sys");
  sys.attr("dont_write_bytecode") = true;
  sys.attr("path").attr("insert")(0, MOONQUAKE_PYTHON_PATH);
  PyEval_SaveThread();
}

std::uintptr_t toInteger(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

class PythonCaller final : public Caller {
 public:
  PythonCaller() {
    const py::gil_scoped_acquire gil;
    objects_ = std::make_unique<Objects>();
    objects_->engine = objects_->module.attr("TransferEngine")();
    check(method("initialize")(kCallerHost, "P2PHANDSHAKE", "", ""));
  }
  ~PythonCaller() override {
    const py::gil_scoped_acquire gil;
    objects_.reset();
  }

  std::string name() override {
    const py::gil_scoped_acquire gil;
    return fmt::format("{}:{}", kCallerHost, method("get_rpc_port")().cast<int>());
  }
  void registerMemory(void* address, std::size_t length) override {
    const py::gil_scoped_acquire gil;
    check(method("register_memory")(toInteger(address), length));
  }
  void unregisterMemory(void* address) override {
    const py::gil_scoped_acquire gil;
    check(method("unregister_memory")(toInteger(address)));
  }
  std::uint64_t takeNotifications() override {
    const py::gil_scoped_acquire gil;
    return py::len(method("get_notifies")());
  }

  // The class opens a peer at the first transfer to it.
  void open(const std::string& peer) override { peer_ = peer; }

  Closure prepare(const BatchSpec& batch) override {
    const py::gil_scoped_acquire gil;
    const auto [function, arguments] = callFor(batch);
    objects_->prepared.append(py::make_tuple(function, arguments));
    return [this, callable = function.ptr(), tuple = arguments.ptr()] {
      PyObject* const result = PyObject_CallObject(callable, tuple);
      if (result == nullptr) throw CaseFailed(py::error_already_set().what());
      check(py::reinterpret_steal<py::object>(result));
    };
  }

  void runOnThisThread(const Closure& body) override {
    const py::gil_scoped_acquire gil;
    body();
  }

 private:
  struct Objects {
    py::module_ module = py::module_::import("moonquake.engine");
    py::object engine{};
    py::list prepared{};  ///< It keeps the prepared calls' functions and arguments alive.
  };

  std::pair<py::object, py::tuple> callFor(const BatchSpec& batch) const {
    py::list local;
    py::list remote;
    py::list lengths;
    for (const PageCopy& page : batch.pages) {
      local.append(toInteger(page.local));
      remote.append(page.remote);
      lengths.append(page.length);
    }
    if (batch.notifies) {
      return {method("batch_transfer_sync"),
              py::make_tuple(peer_, local, remote, lengths, static_cast<int>(batch.op),
                             objects_->module.attr("TransferNotify")("bench", "done"))};
    }
    const std::string name = fmt::format("transfer_sync_{}", kOpNames[batch.op]);
    if (batch.pages.size() == 1)
      return {method(name), py::make_tuple(peer_, local[0], remote[0], lengths[0])};
    return {method("batch_" + name), py::make_tuple(peer_, local, remote, lengths)};
  }

  py::object method(const std::string& name) const { return objects_->engine.attr(name.c_str()); }
  void check(const py::object& code) const {
    if (PyLong_AsLong(code.ptr()) != 0)
      throw CaseFailed(method("last_error")().cast<std::string>());
  }

  std::unique_ptr<Objects> objects_;
  std::string peer_;
};

}  // namespace

std::unique_ptr<Caller> makePythonCaller() {
  startInterpreter();
  return std::make_unique<PythonCaller>();
}

}  // namespace moonquake::bench

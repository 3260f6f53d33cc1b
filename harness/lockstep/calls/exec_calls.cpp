// execve. The process keeps its turn while the dynamic loader runs, and the preloaded library then
// takes up the session again.
#include "harness/lockstep/calls/exec_calls.h"

#include <fcntl.h>

#include <cerrno>
#include <string_view>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/debugger_stop.h"
#include "harness/lockstep/calls/dispatch_control.h"
#include "harness/lockstep/calls/fault_stack.h"
#include "harness/lockstep/calls/joinable_program.h"
#include "harness/lockstep/calls/path_calls.h"
#include "harness/lockstep/calls/posix_timer_calls.h"
#include "harness/lockstep/calls/processes.h"
#include "harness/lockstep/files/file.h"
#include "harness/lockstep/scheduler/scheduler.h"

namespace moonquake::lockstep {
namespace {

constexpr std::string_view kPreloadVariable = "LD_PRELOAD=";

/// `preload` is the storage of one of the variables.
void addPreload(const char* const* environment, SharedVector<char>& preload,
                SharedVector<const char*>& variables) {
  const auto append = [&](std::string_view text) {
    preload.insert(preload.end(), text.begin(), text.end());
  };
  std::string_view others;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (const std::string_view variable = *environment; variable.starts_with(kPreloadVariable)) {
      others = variable.substr(kPreloadVariable.size());
    } else {
      variables.push_back(*environment);
    }
  }
  append(kPreloadVariable);
  append(others);
  if (const std::string_view ours = machine().preload.view(); !others.ends_with(ours)) {
    append(others.empty() ? "" : ":");
    append(ours);
  }
  preload.push_back('\0');
  variables.push_back(preload.data());
  variables.push_back(nullptr);
}

long execAt(int folder, const char* path, const char* const* arguments,
            const char* const* environment, int flags) {
  if (machine().preload.view().empty()) return unsupported("execve");
  if (path == nullptr) return -EFAULT;
  std::string_view name = path;
  name.remove_prefix(name.rfind('/') + 1);
  if (const std::string_view why = whyCannotJoin(folder, path); !why.empty())
    return unsupported((Text() << "the program " << name << ", which " << why).view());
  // A successful call leaves these in the shared heap.
  SharedVector<char> preload;
  SharedVector<const char*> variables;
  addPreload(environment, preload, variables);
  const HostPath host_path(path);

  // The monitor's signal must not kill the new program before it has a handler.
  const SignalAction ignore{reinterpret_cast<void*>(SIG_IGN)};
  SignalAction trap;
  currentProcess().executing = true;
  const auto old_name = std::exchange(currentProcess().name, Text<64>() << name);
  stopTrapping();
  raw(SYS_rt_sigaction, SIGSYS, &ignore, &trap, sizeof(SignalSet));
  const long error = raw(SYS_execveat, folder, host_path.get(), arguments, variables.data(), flags);
  raw(SYS_rt_sigaction, SIGSYS, &trap, nullptr, sizeof(SignalSet));
  startTrapping();
  currentProcess().executing = false;
  currentProcess().name = old_name;
  return error;
}

long execCall(const char* path, const char* const* arguments, const char* const* environment) {
  return execAt(AT_FDCWD, path, arguments, environment, 0);
}

}  // namespace

void finishExec() {
  Thread& self = currentThread();
  Process& process = *self.process;
  for (Thread* thread : SharedVector<Thread*>(process.threads)) {
    if (thread != &self) endThread(*thread);
  }
  self.id = process.id;
  self.real_id = process.real_id;
  self.tid_address = nullptr;
  self.in_mutex_call = false;
  const stack_t fault_stack = mapFaultStack(self);
  stack_t own_stack{};
  raw(SYS_sigaltstack, nullptr, &own_stack);
  if (own_stack.ss_flags == SS_DISABLE) raw(SYS_sigaltstack, &fault_stack, nullptr);

  for (int signal = 1; signal < NSIG; ++signal) {
    SignalAction& action = process.actions[signal];
    if (action.handler != reinterpret_cast<void*>(SIG_IGN)) action = {};
    // A sanitizer may have installed its handlers even before the preloaded library started.
    SignalAction real;
    raw(SYS_rt_sigaction, signal, nullptr, &real, sizeof(SignalSet));
    if (real.handler != nullptr && real.handler != reinterpret_cast<void*>(SIG_IGN)) action = real;
  }
  deletePosixTimers(process);
  allowDebugger();
  for (std::size_t fd = 0; fd < process.files.size(); ++fd) {
    if (process.files[fd] != nullptr && raw(SYS_fcntl, fd, F_GETFD) < 0)
      setFile(process, fd, nullptr);
  }
  process.executing = process.handled_crash = false;
  process.refuses_brk = true;
  process.generation = 1;
  process.mappings.clear();
  process.sites = {};
  process.access_sites = {};
  process.shadow_memory = {};
  releaseVforkParent(process);
  record("execve", 0);
}

void addExecCalls(CallTable& table) {
  table.add<execCall>(SYS_execve, Observed::kYes);
  table.add<execAt>(SYS_execveat, Observed::kYes);
}

}  // namespace moonquake::lockstep

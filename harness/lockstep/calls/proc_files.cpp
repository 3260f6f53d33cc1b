#include "harness/lockstep/calls/proc_files.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/mman.h>

#include <charconv>

#include "harness/lockstep/calls/host_calls.h"
#include "harness/lockstep/calls/processes.h"
#include "harness/lockstep/files/file.h"
#include "harness/lockstep/files/interfaces.h"

namespace moonquake::lockstep {
namespace {

using ProcText = Text<1024>;

/// Every process claims to have this many pages, all of them resident.
constexpr long kProcessPages = 16384;

void appendHex(ProcText& text, std::uint64_t value, int digits) {
  while (digits-- > 0) text << std::string_view(&"0123456789ABCDEF"[value >> 4 * digits & 15], 1);
}

std::string_view stateOf(const Process& process) {
  return process.exited ? "Z (zombie)" : process.stopped ? "T (stopped)" : "R (running)";
}

long parentIdOf(const Process& process) {
  return process.parent != nullptr ? process.parent->id : 1;
}

void appendCommand(ProcText& text, const Process& process) {
  std::array<char, 17> name{};
  const long fd =
      raw(SYS_open, (Text() << "/proc/" << process.real_id << "/comm").data(), O_RDONLY);
  const long size = raw(SYS_read, fd, name.data(), name.size());
  raw(SYS_close, fd);
  if (size > 0) text << std::string_view(name.data(), size - 1);
}

void writeStatus(ProcText& text, const Process& process) {
  appendCommand(text << "Name:\t", process);
  text << "\nState:\t" << stateOf(process) << "\nTgid:\t" << process.id << "\nPid:\t" << process.id
       << "\nPPid:\t" << parentIdOf(process) << "\nTracerPid:\t0";
  for (const auto& [name, call] : {std::pair("\nUid:", SYS_getuid), {"\nGid:", SYS_getgid}}) {
    text << name;
    for (int i = 0; i < 4; ++i) text << "\t" << raw(call);
  }
  for (const char* name : {"VmPeak", "VmSize", "VmHWM", "VmRSS"})
    text << "\n" << name << ":\t" << 4 * kProcessPages << " kB";
  text << "\nThreads:\t" << std::ssize(process.threads) << "\nCpus_allowed:\t";
  appendHex(text, (1 << kHostCpus) - 1, 1);
  text << "\nCpus_allowed_list:\t0-" << kHostCpus - 1
       << "\nMems_allowed:\t00000000,00000001\nMems_allowed_list:\t0\n";
}

void writeStat(ProcText& text, const Process& process) {
  appendCommand(text << process.id << " (", process);
  // Its id serves as its start time, by which UCX tells two processes with one pid apart.
  text << ") " << stateOf(process).substr(0, 1) << " " << parentIdOf(process) << " "
       << process.group << " 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 " << std::ssize(process.threads) << " 0 "
       << process.id - kFirstId + 1 << " " << 4096 * kProcessPages << " " << kProcessPages;
  for (int field = 25; field <= 52; ++field) text << " 0";
  text << "\n";
}

void writeRoutes(ProcText& text, HostAddress host) {
  const std::uint32_t netmask = interfacesOf(host).back().netmask();
  text << "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n";
  for (const auto& [gateway, mask] : {std::pair(gatewayOf(host), 0U), {0U, netmask}}) {
    appendHex(text << "eth0\t", htonl(host & mask), 8);
    appendHex(text << "\t", htonl(gateway), 8);
    appendHex(text << (gateway != 0 ? "\t0003" : "\t0001") << "\t0\t0\t0\t", htonl(mask), 8);
    text << "\t0\t0\t0\n";
  }
}

/// `path` is what follows "/proc/". Returns false if it is none of these files.
bool writeProcFile(ProcText& text, std::string_view path) {
  if (path == "net/route") {
    writeRoutes(text, currentProcess().host);
    return true;
  }
  if (path == "uptime") {
    text << machine().now / kSecond << ".00 0.00\n";
    return true;
  }
  int id = path.starts_with("self/") ? currentProcess().id : 0;
  std::from_chars(path.begin(), path.end(), id);
  const Process* process = findProcess(id);
  if (process == nullptr) return false;
  path.remove_prefix(path.find('/') + 1);
  if (path == "status") {
    writeStatus(text, *process);
  } else if (path == "stat") {
    writeStat(text, *process);
  } else if (path == "statm") {
    text << kProcessPages << " " << kProcessPages << " 0 0 0 0 0\n";
  }
  return !text.view().empty();
}

}  // namespace

std::optional<long> openProcFile(std::string_view path, int flags) {
  constexpr std::string_view kProc = "/proc/";
  if (!path.starts_with(kProc)) return std::nullopt;
  ProcText text;
  if (!writeProcFile(text, path.substr(kProc.size()))) return std::nullopt;
  const long fd = raw(SYS_memfd_create, "proc", (flags & O_CLOEXEC) != 0 ? MFD_CLOEXEC : 0);
  if (fd < 0) return fd;
  raw(SYS_pwrite64, fd, text.data(), text.view().size(), 0);
  setFile(currentProcess(), fd, nullptr);
  return fd;
}

}  // namespace moonquake::lockstep

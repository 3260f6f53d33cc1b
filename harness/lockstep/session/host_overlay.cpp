#include "harness/lockstep/session/host_overlay.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "harness/lockstep/calls/host_calls.h"
#include "harness/lockstep/calls/path_calls.h"
#include "harness/lockstep/files/interfaces.h"
#include "harness/process/file_io.h"
#include "harness/process/posix_util.h"

namespace moonquake::lockstep {
namespace {

namespace fs = std::filesystem;

void writeOverlayFile(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  if (!(std::ofstream(path) << text).flush()) harness::throwErrno("cannot write " + path.string());
}

}  // namespace

std::string createHostOverlay() {
  // A file system in memory makes this several times quicker.
  const bool in_memory = access("/dev/shm", W_OK) == 0;
  std::string root = (in_memory ? "/dev/shm" : harness::temporaryFolder()) + "/moonquake-XXXXXX";
  if (mkdtemp(root.data()) == nullptr) harness::throwErrno("cannot create " + root);
  const auto write = [&](const std::string& path, const std::string& text) {
    writeOverlayFile(root + path, text);
  };

  std::string cpu_info;
  std::string cpu_times = "cpu  0 0 0 0\n";
  for (int cpu = 0; cpu < kHostCpus; ++cpu) {
    cpu_info += fmt::format(
        "processor\t: {}\nmodel name\t: Virtual CPU @ 1.00GHz\ncpu MHz\t\t: 1000.000\n\n", cpu);
    cpu_times += fmt::format("cpu{} 0 0 0 0\n", cpu);
  }
  write("/proc/cpuinfo", cpu_info);
  write("/proc/stat", cpu_times);
  const std::size_t memory_kib = kHostMemoryBytes >> 10;
  write("/proc/meminfo",
        fmt::format("MemTotal: {0} kB\nMemFree: {1} kB\nMemAvailable: {1} kB\nHugePages_Total: 0\n"
                    "Hugepagesize: 2048 kB\n",
                    memory_kib, memory_kib / 2));
  write("/proc/sys/kernel/random/boot_id", "6c6f636b-7374-4570-8000-000000000001\n");
  write("/etc/machine-id", "6c6f636b737445708000000000000002\n");
  write("/etc/hosts", fmt::format("127.0.0.1 localhost {}\n::1 localhost\n", kHostName));
  write("/etc/resolv.conf", "");
  write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\nservices: files\n");
  // The software device holds librdmacm's ports as locks on this file.
  write("/proc/self/ns/net", "");
  write("/proc/loadavg", "0.00 0.00 0.00 1/100 1\n");
  write("/proc/sys/kernel/shmmax", fmt::format("{}\n", kHostMemoryBytes));
  write("/proc/sys/net/core/somaxconn", "4096\n");
  write("/proc/sys/vm/overcommit_memory", "0\n");

  // All hosts share these, so they leave out the addresses.
  fs::create_directories(root + "/sys/class/net");
  for (const Interface& link : interfacesOf(kFirstHost)) {
    const std::string folder = fmt::format("/devices/virtual/net/{}", link.name);
    write("/sys" + folder + "/type", fmt::format("{}\n", link.hardware_type));
    write("/sys" + folder + "/ifindex", fmt::format("{}\n", link.index));
    write("/sys" + folder + "/mtu", fmt::format("{}\n", link.mtu));
    write("/sys" + folder + "/operstate", "up\n");
    fs::create_symlink("../.." + folder, fmt::format("{}/sys/class/net/{}", root, link.name));
  }

  const std::string cpus = fmt::format("0-{}\n", kHostCpus - 1);
  for (const char* list : {"online", "possible", "present"})
    write(std::string("/sys/devices/system/cpu/") + list, cpus);
  // hwloc, and so mpirun, does not start without these.
  for (int cpu = 0; cpu < kHostCpus; ++cpu) {
    const std::string topology = fmt::format("/sys/devices/system/cpu/cpu{}/topology/", cpu);
    write(topology + "core_cpus", fmt::format("{:x}\n", 1 << cpu));
    write(topology + "package_cpus", fmt::format("{:x}\n", (1 << kHostCpus) - 1));
  }
  write("/sys/devices/system/node/online", "0\n");
  write("/sys/devices/system/node/node0/cpulist", cpus);
  write("/sys/devices/system/node/node0/cpumap", fmt::format("{:08x}\n", (1 << kHostCpus) - 1));
  write("/sys/devices/system/node/node0/meminfo",
        fmt::format("Node 0 MemTotal: {} kB\nNode 0 MemFree: {} kB\n", memory_kib, memory_kib / 2));
  fs::create_directories(root + "/dev/shm");
  fs::create_directories(root + std::string(kTemporaryFolder));
  return root;
}

}  // namespace moonquake::lockstep

// What a session shows of its host must be the same on every machine.
#include <sys/shm.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "harness/lockstep/tests/both_kernels.h"

namespace moonquake::lockstep {
namespace {

using testing::HasSubstr;

std::string textOfFile(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::vector<std::string> namesInFolder(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    names.push_back(entry.path().filename());
  return names;
}

MOONQUAKE_ON_BOTH_KERNELS(HostFiles);

TEST_P(HostFiles, ProcDescribesAProcessByTheIdsThatItSees) {
  const std::string parent = std::to_string(getpid());
  const pid_t child = startChild([&] {
    const std::string self = std::to_string(getpid());
    EXPECT_THAT(textOfFile("/proc/self/status"),
                HasSubstr("\nPid:\t" + self + "\nPPid:\t" + parent + "\n"));
    EXPECT_THAT(textOfFile("/proc/" + self + "/stat"),
                testing::MatchesRegex(self + " \\(.+\\) R " + parent + "( -?[0-9]+){48}\n"));
  });
  EXPECT_EQ(waitStatusOf(child), 0);
}

TEST_P(HostFiles, AKeyNamesASegmentUntilItIsRemoved) {
  const key_t key = 0x4d000000 + getpid();
  EXPECT_EQ(resultOf(shmget(key, 4096, 0600)), -ENOENT);
  const int id = shmget(key, 4096, IPC_CREAT | IPC_EXCL | 0600);
  ASSERT_GE(id, 0);
  EXPECT_EQ(resultOf(shmget(key, 4096, IPC_CREAT | IPC_EXCL | 0600)), -EEXIST);
  EXPECT_EQ(resultOf(shmget(key, 8192, 0600)), -EINVAL);
  const pid_t child =
      startChild([&] { *static_cast<char*>(shmat(shmget(key, 0, 0), nullptr, 0)) = 'x'; });
  EXPECT_EQ(waitStatusOf(child), 0);
  const void* memory = shmat(id, nullptr, 0);
  EXPECT_EQ(*static_cast<const char*>(memory), 'x');
  shmid_ds status{};
  EXPECT_EQ(shmctl(id, IPC_STAT, &status), 0);
  EXPECT_EQ(status.shm_cpid, getpid());
  EXPECT_EQ(shmctl(id, IPC_RMID, nullptr), 0);
  EXPECT_EQ(resultOf(shmget(key, 0, 0)), -ENOENT);
  shmdt(memory);
}

class SessionHost : public NeedsLockstep {};

TEST_F(SessionHost, SegmentsHaveTheSameIdsInEverySessionAndEndWithIt) {
  constexpr std::size_t kOddSize = 1'234'577;
  for (int run = 0; run < 2; ++run) {
    const Session session(optionsWithSeed(1));
    EXPECT_EQ(shmget(42, kOddSize, IPC_CREAT | IPC_EXCL | 0600), 0);
  }
  EXPECT_THAT(textOfFile("/proc/sysvipc/shm"),
              testing::Not(HasSubstr(" " + std::to_string(kOddSize) + " ")));
}

TEST_F(SessionHost, FoldersAreListedInOneOrderOnEveryFileSystem) {
  const Session session(optionsWithSeed(1));
  const auto folder = std::filesystem::temp_directory_path() / "listed";
  std::filesystem::create_directory(folder);
  for (const char* name : {"m", "z", "a", "q"}) std::ofstream(folder / name).put('x');
  EXPECT_THAT(namesInFolder(folder), testing::ElementsAre("a", "m", "q", "z"));
}

TEST_F(SessionHost, TheMachinesDevicesAndInterfacesAreHidden) {
  const Session session(optionsWithSeed(1));
  EXPECT_THAT(namesInFolder("/sys/class/net"), testing::ElementsAre("eth0", "lo"));
  EXPECT_THAT(namesInFolder("/dev"), testing::ElementsAre("shm"));
  EXPECT_EQ(access("/dev/null", W_OK), 0);
  EXPECT_THAT(textOfFile("/proc/self/status"), HasSubstr("Cpus_allowed_list:\t0-3\n"));
}

}  // namespace
}  // namespace moonquake::lockstep

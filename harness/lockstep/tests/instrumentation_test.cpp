#include <dlfcn.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <vector>

#include "harness/lockstep/tests/seeded_runs.h"

namespace moonquake::lockstep {
namespace {

using namespace std::chrono_literals;

class Instrumentation : public NeedsLockstep {
 protected:
  void SetUp() override {
    NeedsLockstep::SetUp();
    if (IsSkipped()) return;
    // AddressSanitizer refuses RTLD_DEEPBIND.
    const bool sanitized = dlsym(RTLD_DEFAULT, "__asan_init") != nullptr;
    void* library =
        dlopen(MOONQUAKE_INSTRUMENTED_LIBRARY, RTLD_NOW | (sanitized ? 0 : RTLD_DEEPBIND));
    ASSERT_NE(library, nullptr) << dlerror();
    run_case_ = reinterpret_cast<bool (*)(const char*)>(dlsym(library, "runCase"));
  }

  auto inLibrary(const char* name) const {
    return [this, name] { return run_case_(name); };
  }

  static auto inProgram(const char* name) {
    return [name] {
      execl(MOONQUAKE_INSTRUMENTED_PROGRAM, "instrumented", name, nullptr);
      std::abort();
      return false;
    };
  }

 private:
  bool (*run_case_)(const char*) = nullptr;
};

TEST_F(Instrumentation, EachOperationComputesItsResultInAndOutsideASession) {
  EXPECT_TRUE(inLibrary("operations")());
  EXPECT_EQ(waitStatusOf(startChild(inProgram("operations"))), 0);
  EXPECT_EQ(runWithSeed(1, inLibrary("operations")).status, 0);
  EXPECT_EQ(runWithSeed(1, inProgram("operations")).status, 0);
}

TEST_F(Instrumentation, FindsALostUpdateOfAPlainVariable) {
  expectFoundAndRepeated(100, inLibrary("plain_increments"));
}

TEST_F(Instrumentation, FindsALostUpdateBetweenTwoAtomicOperations) {
  expectFoundAndRepeated(100, inLibrary("split_increments"));
}

TEST_F(Instrumentation, FindsARaceInAProgramThatIsExecuted) {
  EXPECT_EQ(runWithSeed(1, inProgram("atomic_increments")).status, 0);
  expectFoundAndRepeated(100, inProgram("split_increments"));
}

TEST_F(Instrumentation, NeverSplitsOneAtomicOperation) {
  EXPECT_EQ(firstFailingSeed(20, inLibrary("atomic_increments")), std::nullopt);
}

TEST_F(Instrumentation, AnAccessToTheThreadsOwnStackIsNoSwitchPoint) {
  EXPECT_NE(firstFailingSeed(20, inLibrary("fill_heap")), std::nullopt);
  EXPECT_EQ(firstFailingSeed(20, inLibrary("fill_stack")), std::nullopt);
}

TEST_F(Instrumentation, AUseOfFreedMemoryAborts) {
  if (dlsym(RTLD_DEFAULT, "__asan_init") != nullptr)
    GTEST_SKIP() << "AddressSanitizer's allocator takes the place of the one that lockstep watches";
  EXPECT_EQ(runWithSeed(1, inLibrary("free_only")).status, 0);
  for (const char* name : {"access_after_free", "lock_after_free"}) {
    const int status = runWithSeed(1, inLibrary(name)).status;
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT) << name << " " << status;
  }
}

TEST_F(Instrumentation, TimePassesWhileAThreadSpins) {
  for (const char* name : {"spin_on_load", "spin_on_exchange"}) {
    const SeededRun run = runWithSeed(1, inLibrary(name));
    EXPECT_EQ(run.status, 0) << name;
    EXPECT_GE(run.outcome.elapsed, 30s) << name;
    EXPECT_LT(run.outcome.elapsed, 31s) << name;
  }
  const SeededRun run = runWithSeed(1, inLibrary("spin_on_volatile"));
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(runWithSeed(1, inLibrary("spin_on_volatile")).outcome.hash, run.outcome.hash);
}

TEST_F(Instrumentation, ThreadsThatTakeTurnsByAnAtomicDoNotBackOffFurtherAndFurther) {
  const SeededRun run = runWithSeed(1, inLibrary("ping_pong"));
  EXPECT_EQ(run.status, 0);
  EXPECT_LT(run.outcome.elapsed, 40ms);
}

TEST_F(Instrumentation, StaticsThatWereInitializedEarlierChangeNoRun) {
  const auto hashes = [this] {
    std::vector<std::uint64_t> all;
    for (std::uint64_t seed = 1; seed <= 8; ++seed)
      all.push_back(runWithSeed(seed, inLibrary("lazy_statics")).outcome.hash);
    return all;
  };
  const std::vector<std::uint64_t> before = hashes();
  inLibrary("initialize_statics")();
  EXPECT_EQ(hashes(), before);
}

}  // namespace
}  // namespace moonquake::lockstep

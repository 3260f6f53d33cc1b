#include "engine/platform/os/link_watch.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "engine/testing/expect.h"

namespace moonquake {
namespace {

void setLoopbackUp(bool up) {
  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  ifreq request{.ifr_ifrn = {"lo"}};
  request.ifr_flags = up ? IFF_UP : 0;
  EXPECT_EQ(ioctl(fd, SIOCSIFFLAGS, &request), 0);
  close(fd);
}

TEST(LinkWatch, ReportsLinkUpAndDownWithoutBlockingItsExecutor) {
  bool allowed = false;
  // The thread gets a private network namespace, so that the test disturbs nobody else's links.
  std::thread([&allowed] {
    allowed = unshare(CLONE_NEWNET) == 0;
    if (!allowed) return;
    std::atomic<int> changes{0};
    const auto executor = Env::system()->makeExecutor("links");
    const auto watch = watchLinks(*executor, [&changes] { ++changes; });
    ASSERT_NE(watch, nullptr);
    executor->start();
    for (const bool up : {true, false, true}) {
      const int before = changes;
      setLoopbackUp(up);
      EXPECT_TRUE(test::eventually([&] { return changes > before; })) << up;
    }
    executor->stop();
  }).join();
  if (!allowed) GTEST_SKIP() << "this process may not make a network namespace";
}

}  // namespace
}  // namespace moonquake

// A real engine, spoken to by a script that sends what another engine sends only by rare accident:
// messages that are duplicated, stale, out of turn or wrong.
#include <gtest/gtest.h>
#include <moonquake/engine.h>

#include <algorithm>
#include <future>
#include <thread>

#include "engine/control/segment_name.h"
#include "engine/testing/protocol_socket.h"

namespace moonquake {
namespace {

using tcp::Header;
using tcp::Op;
using test::Socket;

class Protocol : public testing::Test {
 protected:
  static constexpr const char* kCaller = "127.0.0.1:1";

  Protocol() : engine(quietConfig()) {
    EXPECT_TRUE(parseSegmentName(engine.getSegmentName(), address).ok());
    EXPECT_TRUE(engine.registerLocalMemory(memory.data() + 16, 32).ok());
    EXPECT_TRUE(engine.registerLocalMemory(memory.data() + 48, 16, kGlobalReadOnly).ok());
  }

  static std::shared_ptr<Config> quietConfig() {
    auto config = std::make_shared<Config>();
    config->set("log_level", "off");
    config->set("transports/rdma/enable", false);
    config->set("control_timeout", "60s");
    return config;
  }

  Hello::Reply greet(const Socket& control, std::uint64_t incarnation = 1) const {
    return control.call(Hello{{}, kCaller, incarnation, engine.getSegmentName()});
  }

  static std::unique_ptr<Socket> join(const Socket& control, std::uint64_t token) {
    auto data = std::make_unique<Socket>(control.call(tcp::AskPort{}).port);
    data->write(encodeFrame(tcp::Join::kType, 0, tcp::Join{token, 7}));
    EXPECT_EQ(data->readOp(), Op::kJoined);
    return data;
  }

  std::vector<std::string> notifications() {
    std::vector<Notification> arrived;
    engine.receiveNotification(arrived);
    std::vector<std::string> names;
    names.reserve(arrived.size());
    for (const Notification& notification : arrived) names.push_back(notification.name);
    return names;
  }

  /// Its bytes, once the engine can no longer write them.
  std::string memoryAfterShutdown() {
    EXPECT_TRUE(engine.shutdown().ok());
    return memory;
  }

  std::string memory = std::string(80, '.');
  TransferEngine engine;
  Address address;
};

TEST_F(Protocol, ANotificationSentAgainInANewSessionArrivesOnce) {
  const Socket first(address.port);
  greet(first);
  first.call(Notify{5, 5, "five", ""});
  first.call(Notify{7, 5, "seven", ""});

  const Socket second(address.port);
  greet(second);
  second.call(Notify{5, 5, "five", ""});
  second.call(Notify{6, 5, "six", ""});
  second.call(Notify{7, 7, "seven", ""});
  EXPECT_EQ(notifications(), (std::vector<std::string>{"five", "seven", "six"}));
}

TEST_F(Protocol, ASuccessorsNotificationsAreNotTakenForItsPredecessors) {
  for (const std::uint64_t incarnation : {1, 2}) {
    const Socket control(address.port);
    greet(control, incarnation);
    control.call(Notify{1, 1, "one", ""});
  }
  EXPECT_EQ(notifications().size(), 2U);
}

TEST_F(Protocol, AnAdmissionOutlastsSessionsAndALatePredecessorButNotAFence) {
  const Identity first = greet(Socket(address.port), 2).identity;
  EXPECT_NE(greet(Socket(address.port), 1).identity, first);
  EXPECT_EQ(greet(Socket(address.port), 2).identity, first);

  ASSERT_TRUE(engine.fencePeer(kCaller).ok());
  const Identity fenced = greet(Socket(address.port), 2).identity;
  EXPECT_EQ(fenced.incarnation, first.incarnation);
  EXPECT_NE(fenced.admission, first.admission);
}

TEST_F(Protocol, TwoLiveEnginesOfOneNameKeepASessionEachAndAreFencedTogether) {
  const Socket displaced(address.port);
  greet(displaced, 1);
  const Socket second(address.port);
  greet(second, 2);
  EXPECT_TRUE(displaced.closedByPeer());

  const Socket first(address.port);
  greet(first, 1);
  ASSERT_EQ(second.call(Describe{}).regions.size(), 2U);
  ASSERT_EQ(first.call(Describe{}).regions.size(), 2U);
  ASSERT_TRUE(engine.fencePeer(kCaller).ok());
  EXPECT_TRUE(first.closedByPeer());
  EXPECT_TRUE(second.closedByPeer());
}

TEST_F(Protocol, EachKindOfFenceStopsAWriteThatIsStillOnItsWay) {
  const std::vector<std::function<void(const Socket&)>> fences = {
      [](const Socket& control) { control.call(CloseConnection{7}); },
      [this](const Socket&) { greet(Socket(address.port), 1); },
      [this](const Socket&) { greet(Socket(address.port), 2); },
      [this](const Socket&) { EXPECT_TRUE(engine.fencePeer(kCaller).ok()); },
  };
  for (const auto& fence : fences) {
    const Socket control(address.port);
    const auto data = join(control, greet(control).token);
    const RegionInfo region = control.call(Describe{}).regions.at(0);
    data->writeHeader({Op::kWrite, 4, region.id, region.base});
    fence(control);
    data->write("late");
    EXPECT_TRUE(data->closedByPeer());
  }
  EXPECT_EQ(memoryAfterShutdown(), std::string(80, '.'));
}

TEST_F(Protocol, AStreamOfAnEndedSessionCannotJoinTheNext) {
  const Socket first(address.port);
  const std::uint64_t token = greet(first).token;
  const Socket second(address.port);
  greet(second);
  EXPECT_TRUE(first.closedByPeer());

  const Socket data(second.call(tcp::AskPort{}).port);
  data.write(encodeFrame(tcp::Join::kType, 0, tcp::Join{token, 1}));
  EXPECT_TRUE(data.closedByPeer());
}

TEST_F(Protocol, TheTargetChecksEveryDataRequestItself) {
  const Socket control(address.port);
  const auto data = join(control, greet(control).token);
  const std::vector<RegionInfo> regions = control.call(Describe{}).regions;
  const RegionInfo& open = regions.at(0);
  const RegionInfo& read_only = regions.at(1);

  const std::vector<std::pair<Header, Op>> cases = {
      {{Op::kWrite, 4, open.id, open.base - 1}, Op::kOutOfRange},
      {{Op::kWrite, 4, open.id, open.base + 29}, Op::kOutOfRange},
      {{Op::kWrite, 4, open.id, ~std::uint64_t{1}}, Op::kOutOfRange},
      {{Op::kWrite, 4, open.id, read_only.base}, Op::kOutOfRange},
      {{Op::kRead, 33, open.id, open.base}, Op::kOutOfRange},
      {{Op::kWrite, 4, read_only.id, read_only.base}, Op::kDenied},
      {{Op::kWrite, 4, 99, open.base}, Op::kStale},
      {{Op::kWrite, 4, open.id, open.base + 28}, Op::kDone},
      {{Op::kRead, 4, read_only.id, read_only.base}, Op::kDone},
  };
  for (const auto& [request, answer] : cases) {
    data->writeHeader(request);
    if (request.op == Op::kWrite) data->write("data");
    EXPECT_EQ(data->readOp(), answer) << "at offset " << request.address - open.base;
  }
  EXPECT_EQ(data->read(4), "....");
  EXPECT_EQ(memoryAfterShutdown(), std::string(44, '.') + "data" + std::string(32, '.'));
}

TEST_F(Protocol, AnExpiredWriteIsRefusedAndItsStreamGoesOn) {
  const Socket control(address.port);
  const auto data = join(control, greet(control).token);
  const RegionInfo region = control.call(Describe{}).regions.at(0);
  data->writeHeader({Op::kAskTime, 4, region.id, region.base});
  const Header reading = data->readHeader();
  EXPECT_EQ(reading.op, Op::kExpired);

  data->writeHeader({Op::kWrite, 4, region.id, region.base, reading.time});
  data->write("late");
  data->writeHeader({Op::kWrite, 4, region.id, region.base + 4, reading.time + 60'000'000'000});
  data->write("soon");
  EXPECT_EQ(data->readOp(), Op::kExpired);
  EXPECT_EQ(data->readOp(), Op::kDone);
  EXPECT_EQ(memoryAfterShutdown(), std::string(20, '.') + "soon" + std::string(56, '.'));
}

TEST_F(Protocol, AWriteThatExpiresHalfWayLandsNoFurther) {
  const Socket control(address.port);
  const auto data = join(control, greet(control).token);
  const RegionInfo region = control.call(Describe{}).regions.at(0);
  const TimePoint expiry = Env::system()->now() + std::chrono::milliseconds(300);
  data->writeHeader({Op::kWrite, 8, region.id, region.base, toTargetTime(expiry)});
  data->write("soon");
  std::this_thread::sleep_until(expiry);
  data->write("late");
  EXPECT_EQ(data->readOp(), Op::kExpired);
  EXPECT_EQ(memoryAfterShutdown().substr(20), std::string(60, '.'));
}

TEST_F(Protocol, AMalformedDataHeaderClosesThatStreamAndNotItsSession) {
  const Socket control(address.port);
  const std::uint64_t token = greet(control).token;
  for (const Header& wrong : {Header{Op::kDone}, Header{Op::kWrite, tcp::kMaxPayloadBytes + 1}}) {
    const auto data = join(control, token);
    data->writeHeader(wrong);
    EXPECT_TRUE(data->closedByPeer());
  }
  EXPECT_EQ(control.call(Describe{}).regions.size(), 2U);
}

TEST_F(Protocol, AnotherVersionIsToldSo) {
  const Socket control(address.port);
  control.write(encodeFrame(Hello::kType, 1, Preamble{.version = 99}));
  Refusal refusal;
  EXPECT_EQ(control.hear(refusal), MessageType::kRefusal);
  EXPECT_NE(refusal.why.find("version 99"), std::string::npos) << refusal.why;
}

TEST_F(Protocol, AnUnknownRequestIsRefusedAndATruncatedOneEndsTheSession) {
  const Socket control(address.port);
  greet(control);
  control.write(encodeFrame(MessageType{200}, 2, Empty{}));
  Refusal refusal;
  EXPECT_EQ(control.hear(refusal), MessageType::kRefusal);

  control.write(encodeFrame(Notify::kType, 3, Empty{}));
  EXPECT_TRUE(control.closedByPeer());
}

TEST_F(Protocol, CallsToASilentPeerAreBounded) {
  // A listener that accepts nothing: the kernel takes the connection, and nobody answers.
  const auto executor = Env::system()->makeExecutor("never started");
  std::unique_ptr<Listener> silent;
  ASSERT_TRUE(executor->listen({"127.0.0.1", 0}, Purpose::kControl, nullptr, silent).ok());
  const auto config = quietConfig();
  config->set("max_pending_tasks", 1);
  config->set("transfer_timeout", "60s");
  TransferEngine initiator(config);

  const std::string name = segmentName({"127.0.0.1", silent->port()});
  for (int i = 0; i < 1025; ++i) initiator.openSegment(name, nullptr);
  SegmentID handle = 0;
  const Status status = initiator.openSegment(handle, name);
  EXPECT_NE(status.message().find("is full"), std::string::npos) << status;
}

TEST_F(Protocol, AnAliasLeadsToTheSamePeerAndOpensNoSecondSession) {
  const std::string alias = "localhost:" + std::to_string(address.port);
  const Socket control(address.port);
  greet(control);
  EXPECT_EQ(Socket(address.port).call(Hello{{}, kCaller, 1, alias}).name, engine.getSegmentName());
  EXPECT_EQ(control.call(Describe{}).regions.size(), 2U);

  TransferEngine initiator(quietConfig());
  SegmentID handle = 0;
  SegmentInfo info;
  ASSERT_TRUE(initiator.openSegment(handle, alias).ok());
  ASSERT_TRUE(initiator.getSegmentInfo(handle, info).ok());
  EXPECT_EQ(info.name, engine.getSegmentName());
}

TEST_F(Protocol, AnAliasNeverLeadsToAnotherEngineOfTheSameName) {
  TransferEngine initiator(quietConfig());
  SegmentID handle = 0;
  ASSERT_TRUE(initiator.openSegment(handle, engine.getSegmentName()).ok());
  for (const std::string& taken : {initiator.getSegmentName(), engine.getSegmentName()}) {
    std::promise<Status> opened;
    const Socket namesake([&](std::uint16_t port) {
      initiator.openSegment("127.0.0.1:" + std::to_string(port),
                            [&](const Status& status, SegmentID) { opened.set_value(status); });
    });
    const std::string hello =
        namesake.read(frameLength(namesake.read(kFrameLengthBytes)).value_or(0));
    namesake.write(encodeFrame(MessageType::kReply, decodeFrame(hello).value_or(Frame{}).call,
                               Hello::Reply{taken, {.incarnation = 7}}));
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "another engine",
                        opened.get_future().get().message());
  }
}

}  // namespace
}  // namespace moonquake

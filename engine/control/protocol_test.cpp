// Tests a real engine against a scripted peer, which sends what another engine sends only rarely:
// messages that are duplicated, stale, out of order or malformed.
#include <gtest/gtest.h>
#include <moonquake/engine.h>

#include <algorithm>
#include <future>
#include <thread>

#include "engine/control/multipath_stream.h"
#include "engine/control/segment_name.h"
#include "engine/testing/protocol_socket.h"

namespace moonquake {
namespace {

using stream::MessageHeader;
using stream::MessageOp;
using test::ProtocolSocket;

class ControlProtocolTest : public testing::Test {
 protected:
  static constexpr const char* kInitiatorName = "127.0.0.1:1";

  ControlProtocolTest() : engine(quietConfig()) {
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

  HelloRequest::Reply sendHello(const ProtocolSocket& control,
                                std::uint64_t incarnation = 1) const {
    return control.call(HelloRequest{{}, kInitiatorName, incarnation, engine.getSegmentName()});
  }

  static std::unique_ptr<ProtocolSocket> join(const ProtocolSocket& control, std::uint64_t token) {
    auto data = std::make_unique<ProtocolSocket>(control.call(stream::DataPortRequest{}).port);
    data->write(encodeFrame(stream::JoinRequest::kType, 0, stream::JoinRequest{token, 7}));
    EXPECT_EQ(data->readOp(), MessageOp::kJoined);
    return data;
  }

  /// Returns how many bytes `sendHello` sends.
  std::uint64_t helloBytes() const {
    return encodeFrame(HelloRequest::kType, 1,
                       HelloRequest{{}, kInitiatorName, 1, engine.getSegmentName()})
        .size();
  }

  static void sendChunk(const ProtocolSocket& data, const ChunkHeader& header,
                        std::string_view bytes) {
    std::string chunk;
    wire::Writer(chunk).put(header);
    chunk += bytes;
    data.writeHeader({MessageOp::kControl, static_cast<std::uint32_t>(chunk.size())});
    data.write(chunk);
  }

  std::vector<std::string> notifications() {
    std::vector<Notification> arrived;
    engine.receiveNotification(arrived);
    std::vector<std::string> names;
    names.reserve(arrived.size());
    for (const Notification& notification : arrived) names.push_back(notification.name);
    return names;
  }

  /// Returns the memory's contents, once the engine can no longer write to it.
  std::string memoryAfterShutdown() {
    EXPECT_TRUE(engine.shutdown().ok());
    return memory;
  }

  std::string memory = std::string(80, '.');
  TransferEngine engine;
  Address address;
};

TEST_F(ControlProtocolTest, ANotificationSentAgainInANewSessionArrivesOnce) {
  const ProtocolSocket first(address.port);
  sendHello(first);
  first.call(NotifyRequest{5, 5, "five", ""});
  first.call(NotifyRequest{7, 5, "seven", ""});

  const ProtocolSocket second(address.port);
  sendHello(second);
  second.call(NotifyRequest{5, 5, "five", ""});
  second.call(NotifyRequest{6, 5, "six", ""});
  second.call(NotifyRequest{7, 7, "seven", ""});
  EXPECT_EQ(notifications(), (std::vector<std::string>{"five", "seven", "six"}));
}

TEST_F(ControlProtocolTest, ARequestThatArrivesOnTwoConnectionsIsHandledOnce) {
  const ProtocolSocket control(address.port);
  const auto data = join(control, sendHello(control).token);
  const std::uint64_t offset =
      helloBytes() + encodeFrame(stream::DataPortRequest::kType, 1, EmptyMessage{}).size();
  const std::string request = encodeFrame(NotifyRequest::kType, 5, NotifyRequest{1, 1, "one", ""});
  sendChunk(*data, {.offset = offset}, request);
  EXPECT_EQ(control.readFrame(), encodeFrame(MessageType::kReply, 5, EmptyMessage{}));
  EXPECT_EQ(notifications(), std::vector<std::string>{"one"});

  control.write(request);
  control.sendFrame(PingRequest::kType, 6, PingRequest{});
  EXPECT_EQ(control.readFrame(), encodeFrame(MessageType::kReply, 6, EmptyMessage{}));
}

TEST_F(ControlProtocolTest, AFalseAcknowledgementEndsOnlyItsOwnSession) {
  const ProtocolSocket bystander(address.port);
  bystander.call(HelloRequest{{}, "127.0.0.1:2", 1, engine.getSegmentName()});
  for (const bool in_chunk : {false, true}) {
    const ProtocolSocket control(address.port);
    const auto data = join(control, sendHello(control).token);
    if (in_chunk) {
      sendChunk(*data, {.received = 1 << 20}, "");
    } else {
      control.sendFrame(Acknowledgement::kType, 0, Acknowledgement{1 << 20});
    }
    EXPECT_TRUE(control.closedByPeer());
  }
  EXPECT_EQ(bystander.call(DescribeSegmentRequest{}).regions.size(), 2U);
}

TEST_F(ControlProtocolTest, AResumedSessionRepeatsWhatWasNotAcknowledgedAndAnEndedOneIsRefused) {
  const ProtocolSocket first(address.port);
  const HelloRequest::Reply hello = sendHello(first);
  const ProtocolSocket second(address.port);
  second.call(ResumeRequest{{}, hello.token});
  second.sendFrame(ResumeProof::kType, 0, ResumeProof{.number = 2});
  std::string offset;
  wire::Writer(offset).put(helloBytes());
  second.write(offset);
  EXPECT_EQ(second.read(offset.size()), std::string(offset.size(), 0));
  EXPECT_EQ(second.readFrame(), encodeFrame(MessageType::kReply, 1, hello));
  EXPECT_EQ(second.call(DescribeSegmentRequest{}).regions.size(), 2U);
  EXPECT_TRUE(first.closedByPeer());

  ASSERT_TRUE(engine.fencePeer(kInitiatorName).ok());
  const ProtocolSocket third(address.port);
  third.sendFrame(ResumeRequest::kType, 0, ResumeRequest{{}, hello.token});
  ErrorReply error_reply;
  EXPECT_EQ(third.receiveFrame(error_reply), MessageType::kErrorReply);
}

TEST_F(ControlProtocolTest, ASuccessorsNotificationsAreNotTakenForItsPredecessors) {
  for (const std::uint64_t incarnation : {1, 2}) {
    const ProtocolSocket control(address.port);
    sendHello(control, incarnation);
    control.call(NotifyRequest{1, 1, "one", ""});
  }
  EXPECT_EQ(notifications().size(), 2U);
}

TEST_F(ControlProtocolTest, AnAdmissionOutlastsSessionsAndALatePredecessorButNotAFence) {
  const PeerIdentity first = sendHello(ProtocolSocket(address.port), 2).identity;
  EXPECT_NE(sendHello(ProtocolSocket(address.port), 1).identity, first);
  EXPECT_EQ(sendHello(ProtocolSocket(address.port), 2).identity, first);

  ASSERT_TRUE(engine.fencePeer(kInitiatorName).ok());
  const PeerIdentity fenced = sendHello(ProtocolSocket(address.port), 2).identity;
  EXPECT_EQ(fenced.incarnation, first.incarnation);
  EXPECT_NE(fenced.admission, first.admission);
}

TEST_F(ControlProtocolTest, TwoLiveEnginesOfOneNameKeepASessionEachAndAreFencedTogether) {
  const ProtocolSocket displaced(address.port);
  sendHello(displaced, 1);
  const ProtocolSocket second(address.port);
  sendHello(second, 2);
  EXPECT_TRUE(displaced.closedByPeer());

  const ProtocolSocket first(address.port);
  sendHello(first, 1);
  ASSERT_EQ(second.call(DescribeSegmentRequest{}).regions.size(), 2U);
  ASSERT_EQ(first.call(DescribeSegmentRequest{}).regions.size(), 2U);
  ASSERT_TRUE(engine.fencePeer(kInitiatorName).ok());
  EXPECT_TRUE(first.closedByPeer());
  EXPECT_TRUE(second.closedByPeer());
}

TEST_F(ControlProtocolTest, EachKindOfFenceStopsAWriteThatIsStillInFlight) {
  const std::vector<std::function<void(const ProtocolSocket&)>> fences = {
      [](const ProtocolSocket& control) { control.call(CloseConnectionRequest{7}); },
      [this](const ProtocolSocket&) { sendHello(ProtocolSocket(address.port), 1); },
      [this](const ProtocolSocket&) { sendHello(ProtocolSocket(address.port), 2); },
      [this](const ProtocolSocket&) { EXPECT_TRUE(engine.fencePeer(kInitiatorName).ok()); },
  };
  for (const auto& fence : fences) {
    const ProtocolSocket control(address.port);
    const auto data = join(control, sendHello(control).token);
    const RegionInfo region = control.call(DescribeSegmentRequest{}).regions.at(0);
    data->writeHeader({MessageOp::kWrite, 4, region.id, region.base});
    fence(control);
    data->write("late");
    EXPECT_TRUE(data->closedByPeer());
  }
  EXPECT_EQ(memoryAfterShutdown(), std::string(80, '.'));
}

TEST_F(ControlProtocolTest, AStreamOfAnEndedSessionCannotJoinTheNext) {
  const ProtocolSocket first(address.port);
  const std::uint64_t token = sendHello(first).token;
  const ProtocolSocket second(address.port);
  sendHello(second);
  EXPECT_TRUE(first.closedByPeer());

  const ProtocolSocket data(second.call(stream::DataPortRequest{}).port);
  data.write(encodeFrame(stream::JoinRequest::kType, 0, stream::JoinRequest{token, 1}));
  EXPECT_TRUE(data.closedByPeer());
}

TEST_F(ControlProtocolTest, TheTargetChecksEveryDataRequestItself) {
  const ProtocolSocket control(address.port);
  const auto data = join(control, sendHello(control).token);
  const std::vector<RegionInfo> regions = control.call(DescribeSegmentRequest{}).regions;
  const RegionInfo& open = regions.at(0);
  const RegionInfo& read_only = regions.at(1);

  const std::vector<std::pair<MessageHeader, MessageOp>> cases = {
      {{MessageOp::kWrite, 4, open.id, open.base - 1}, MessageOp::kOutOfRange},
      {{MessageOp::kWrite, 4, open.id, open.base + 29}, MessageOp::kOutOfRange},
      {{MessageOp::kWrite, 4, open.id, ~std::uint64_t{1}}, MessageOp::kOutOfRange},
      {{MessageOp::kWrite, 4, open.id, read_only.base}, MessageOp::kOutOfRange},
      {{MessageOp::kRead, 33, open.id, open.base}, MessageOp::kOutOfRange},
      {{MessageOp::kWrite, 4, read_only.id, read_only.base}, MessageOp::kDenied},
      {{MessageOp::kWrite, 4, 99, open.base}, MessageOp::kStale},
      {{MessageOp::kWrite, 4, open.id, open.base + 28}, MessageOp::kDone},
      {{MessageOp::kRead, 4, read_only.id, read_only.base}, MessageOp::kDone},
  };
  for (const auto& [request, answer] : cases) {
    data->writeHeader(request);
    if (request.op == MessageOp::kWrite) data->write("data");
    EXPECT_EQ(data->readOp(), answer) << "at offset " << request.address - open.base;
  }
  EXPECT_EQ(data->read(4), "....");
  EXPECT_EQ(memoryAfterShutdown(), std::string(44, '.') + "data" + std::string(32, '.'));
}

void writeExtents(const ProtocolSocket& data, const std::vector<AddressRange>& extents) {
  const std::string bytes(reinterpret_cast<const char*>(extents.data()),
                          extents.size() * sizeof(AddressRange));
  data.writeHeader({MessageOp::kExtents, static_cast<std::uint32_t>(bytes.size())});
  data.write(bytes);
}

TEST_F(ControlProtocolTest, AScatteredRequestIsServedWholeOrNotAtAll) {
  const ProtocolSocket control(address.port);
  const auto data = join(control, sendHello(control).token);
  const RegionInfo region = control.call(DescribeSegmentRequest{}).regions.at(0);
  const auto write = [&](std::uint64_t second, TargetTime expiry, const std::string& bytes) {
    writeExtents(*data, {{region.base + 8, 1}, {second, 3}});
    data->writeHeader({MessageOp::kWrite, 4, region.id, region.base + 8, expiry});
    data->write(bytes);
    return data->readOp();
  };
  EXPECT_EQ(write(region.base, kNeverExpires, "abcd"), MessageOp::kDone);
  EXPECT_EQ(write(region.base + 30, kNeverExpires, "over"), MessageOp::kOutOfRange);
  EXPECT_EQ(write(region.base, 0, "late"), MessageOp::kExpired);

  writeExtents(*data, {{region.base + 7, 2}, {region.base + 1, 2}});
  data->writeHeader({MessageOp::kRead, 4, region.id, region.base + 7});
  EXPECT_EQ(data->readOp(), MessageOp::kDone);
  EXPECT_EQ(data->read(4), ".acd");
  // The extents were for that request only.
  data->writeHeader({MessageOp::kRead, 4, region.id, region.base});
  EXPECT_EQ(data->readOp(), MessageOp::kDone);
  EXPECT_EQ(data->read(4), "bcd.");
  EXPECT_EQ(memoryAfterShutdown(), std::string(16, '.') + "bcd.....a" + std::string(55, '.'));
}

TEST_F(ControlProtocolTest, ExtentsThatDoNotAddUpToTheirRequestCloseTheStream) {
  const ProtocolSocket control(address.port);
  const std::uint64_t token = sendHello(control).token;
  const RegionInfo region = control.call(DescribeSegmentRequest{}).regions.at(0);
  for (const std::uint64_t length : {std::uint64_t{1}, std::uint64_t{3}, ~std::uint64_t{0}}) {
    const auto data = join(control, token);
    // The last length would add up if the sum could wrap around.
    writeExtents(*data, {{region.base, length > 3 ? 5U : 2U}, {region.base + 8, length}});
    data->writeHeader({MessageOp::kRead, 4, region.id, region.base});
    EXPECT_TRUE(data->closedByPeer()) << length;
  }
}

TEST_F(ControlProtocolTest, AnExpiredWriteIsRefusedAndItsStreamGoesOn) {
  const ProtocolSocket control(address.port);
  const auto data = join(control, sendHello(control).token);
  const RegionInfo region = control.call(DescribeSegmentRequest{}).regions.at(0);
  data->writeHeader({MessageOp::kReadClock, 4, region.id, region.base});
  const MessageHeader reading = data->readHeader();
  EXPECT_EQ(reading.op, MessageOp::kExpired);

  data->writeHeader({MessageOp::kWrite, 4, region.id, region.base, reading.time});
  data->write("late");
  data->writeHeader(
      {MessageOp::kWrite, 4, region.id, region.base + 4, reading.time + 60'000'000'000});
  data->write("soon");
  EXPECT_EQ(data->readOp(), MessageOp::kExpired);
  EXPECT_EQ(data->readOp(), MessageOp::kDone);
  EXPECT_EQ(memoryAfterShutdown(), std::string(20, '.') + "soon" + std::string(56, '.'));
}

TEST_F(ControlProtocolTest, AWriteThatExpiresHalfWayLandsNoFurther) {
  const ProtocolSocket control(address.port);
  const auto data = join(control, sendHello(control).token);
  const RegionInfo region = control.call(DescribeSegmentRequest{}).regions.at(0);
  const TimePoint expiry = Env::system()->now() + std::chrono::milliseconds(300);
  data->writeHeader({MessageOp::kWrite, 8, region.id, region.base, toTargetTime(expiry)});
  data->write("soon");
  std::this_thread::sleep_until(expiry);
  data->write("late");
  EXPECT_EQ(data->readOp(), MessageOp::kExpired);
  EXPECT_EQ(memoryAfterShutdown().substr(20), std::string(60, '.'));
}

TEST_F(ControlProtocolTest, AMalformedDataHeaderClosesThatStreamAndNotItsSession) {
  const ProtocolSocket control(address.port);
  const std::uint64_t token = sendHello(control).token;
  for (const MessageHeader& wrong :
       {MessageHeader{MessageOp::kDone}, MessageHeader{MessageOp::kExtents, 17},
        MessageHeader{MessageOp::kExtents,
                      (stream::kMaxExtentsPerRequest + 1) * sizeof(AddressRange)},
        MessageHeader{MessageOp::kWrite, stream::kMaxPayloadBytes + 1}}) {
    const auto data = join(control, token);
    data->writeHeader(wrong);
    EXPECT_TRUE(data->closedByPeer());
  }
  EXPECT_EQ(control.call(DescribeSegmentRequest{}).regions.size(), 2U);
}

TEST_F(ControlProtocolTest, AnotherVersionGetsAnErrorReply) {
  const ProtocolSocket control(address.port);
  control.write(encodeFrame(HelloRequest::kType, 1, ProtocolPreamble{.version = 99}));
  ErrorReply error_reply;
  EXPECT_EQ(control.receiveFrame(error_reply), MessageType::kErrorReply);
  EXPECT_NE(error_reply.why.find("version 99"), std::string::npos) << error_reply.why;
}

TEST_F(ControlProtocolTest, AnUnknownRequestIsRefusedAndATruncatedOneEndsTheSession) {
  const ProtocolSocket control(address.port);
  sendHello(control);
  control.write(encodeFrame(MessageType{200}, 2, EmptyMessage{}));
  ErrorReply error_reply;
  EXPECT_EQ(control.receiveFrame(error_reply), MessageType::kErrorReply);

  control.write(encodeFrame(NotifyRequest::kType, 3, EmptyMessage{}));
  EXPECT_TRUE(control.closedByPeer());
}

TEST_F(ControlProtocolTest, CallsToAnUnresponsivePeerAreBounded) {
  // This listener never accepts: the kernel completes the connection, and nobody replies.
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

TEST_F(ControlProtocolTest, AnAliasLeadsToTheSamePeerAndOpensNoSecondSession) {
  const std::string alias = "localhost:" + std::to_string(address.port);
  const ProtocolSocket control(address.port);
  sendHello(control);
  EXPECT_EQ(ProtocolSocket(address.port).call(HelloRequest{{}, kInitiatorName, 1, alias}).name,
            engine.getSegmentName());
  EXPECT_EQ(control.call(DescribeSegmentRequest{}).regions.size(), 2U);

  TransferEngine initiator(quietConfig());
  SegmentID handle = 0;
  SegmentInfo info;
  ASSERT_TRUE(initiator.openSegment(handle, alias).ok());
  ASSERT_TRUE(initiator.getSegmentInfo(handle, info).ok());
  EXPECT_EQ(info.name, engine.getSegmentName());
}

TEST_F(ControlProtocolTest, AnAliasNeverLeadsToAnotherEngineOfTheSameName) {
  TransferEngine initiator(quietConfig());
  SegmentID handle = 0;
  ASSERT_TRUE(initiator.openSegment(handle, engine.getSegmentName()).ok());
  for (const std::string& taken : {initiator.getSegmentName(), engine.getSegmentName()}) {
    std::promise<Status> opened;
    const ProtocolSocket same_name([&](std::uint16_t port) {
      initiator.openSegment("127.0.0.1:" + std::to_string(port),
                            [&](const Status& status, SegmentID) { opened.set_value(status); });
    });
    const std::string hello =
        same_name.read(frameLength(same_name.read(kFrameLengthBytes)).value_or(0));
    same_name.write(encodeFrame(MessageType::kReply,
                                decodeFrame(hello).value_or(ControlFrame{}).call_id,
                                HelloRequest::Reply{taken, {.incarnation = 7}}));
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "another engine",
                        opened.get_future().get().message());
  }
}

}  // namespace
}  // namespace moonquake

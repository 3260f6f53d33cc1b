#include "engine/control/multipath_stream.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <deque>
#include <random>

#include "engine/testing/manual_env.h"
#include "engine/testing/scripted_stream.h"
#include "engine/util/wire.h"

namespace moonquake {
namespace {

using namespace std::chrono_literals;
using test::ScriptedSocket;
using test::ScriptedStream;

struct ScriptedPath final : ControlPath {
  using ControlPath::onChunk;

  std::size_t maxChunkBytes() const override { return ChunkHeader::kBytes + 8; }
  void sendChunk(std::string_view chunk) override { sent.emplace_back(chunk); }

  void deliver(const ChunkHeader& header, std::string_view bytes = {}) {
    std::string chunk;
    wire::Writer(chunk).put(header);
    onChunk(chunk.append(bytes));
  }
  /// Returns the bytes of the stream in the chunks sent since the last call.
  std::string takeBytes() {
    std::string bytes;
    for (const std::string& chunk : std::exchange(sent, {}))
      bytes += chunk.substr(ChunkHeader::kBytes);
    return bytes;
  }
  ChunkHeader lastHeader() const {
    ChunkHeader header;
    EXPECT_TRUE(!sent.empty() && wire::decode(sent.back(), header));
    return header;
  }

  std::deque<std::string> sent;
};

/// One end of a stream with two paths. Its first resend timeout is 10 ms.
struct StreamEnd {
  explicit StreamEnd(test::ManualEnv& env)
      : stream(env, env, 2560ms, std::make_unique<ScriptedStream>(sockets[0]), {},
               [this] { service(); }) {
    for (ScriptedPath& path : paths) stream.addPath(path);
  }

  void service() {
    stream.flush();
    IoResult result{1};
    while (result.bytes > 0) result = stream.read(received);
    error = result.error;
  }

  std::array<ScriptedSocket, 2> sockets;
  std::array<ScriptedPath, 2> paths;
  std::string received;
  int error = 0;
  MultipathStream stream;
};

class MultipathStreamTest : public testing::Test {
 protected:
  test::ManualEnv env;
  StreamEnd end{env};
  MultipathStream& stream = end.stream;
  ScriptedSocket& socket = end.sockets[0];
  ScriptedPath& first = end.paths[0];
  ScriptedPath& second = end.paths[1];
};

TEST_F(MultipathStreamTest, BytesAcknowledgedInTimeGoOnlyByTcpAndWithNoHeader) {
  stream.write("request", true);
  env.advance(9ms);
  ASSERT_TRUE(stream.acknowledge(7));
  stream.write("reply", false);
  env.advance(1min);
  EXPECT_EQ(socket.written, "requestreply");
  EXPECT_TRUE(first.sent.empty() && second.sent.empty());
}

TEST_F(MultipathStreamTest, ALongRoundTripLengthensTheTimeout) {
  stream.setRoundTrip(10ms);
  stream.write("request", true);
  env.advance(39ms);
  EXPECT_EQ(first.takeBytes(), "");
  env.advance(1ms);
  EXPECT_EQ(first.takeBytes(), "request");
}

TEST_F(MultipathStreamTest, ItUsesThePathThatAnsweredUntilTcpHasCaughtUp) {
  stream.write("one", true);
  env.advance(10ms);
  EXPECT_EQ(first.takeBytes() + second.takeBytes(), "oneone");
  second.deliver({.received = 3});
  stream.write("more than a chunk", true);
  EXPECT_EQ(first.takeBytes(), "");
  EXPECT_EQ(second.takeBytes(), "more than a chunk");

  second.deliver({.received = 20, .received_by_tcp = 3});
  stream.write("three", true);
  EXPECT_EQ(second.takeBytes(), "");
  env.advance(10ms);
  EXPECT_EQ(first.takeBytes(), "");
  EXPECT_EQ(second.takeBytes(), "three");
  env.advance(20ms);
  EXPECT_EQ(first.takeBytes(), "three");
  EXPECT_EQ(socket.written, "onemore than a chunkthree");
}

TEST_F(MultipathStreamTest, StaleDuplicateAndEarlyChunksDeliverEachByteOnce) {
  struct Step {
    std::uint64_t offset;
    std::string bytes;
    std::string expected;
  };
  const std::vector<Step> steps = {
      {3, "def", ""},    {0, "abc", "abc"}, {0, "abc", "abc"},           {1, "bcde", "abcde"},
      {6, "g", "abcde"}, {0, "a", "abcde"}, {UINT64_MAX, "xx", "abcde"}, {5, "fg", "abcdefg"},
  };
  for (const auto& [offset, bytes, expected] : steps) {
    first.deliver({.offset = offset}, bytes);
    env.runPending();
    EXPECT_EQ(end.received, expected) << offset;
    EXPECT_EQ(first.lastHeader().received, expected.size());
  }
  socket.deliver("abcdefghi");
  EXPECT_EQ(end.received, "abcdefghi");
  EXPECT_EQ(end.error, 0);
}

TEST_F(MultipathStreamTest, APeerThatAsksGetsTheReplyThatItLacks) {
  stream.write("oldnew", false);
  second.deliver({.received = 3, .wants_answer = true});
  env.runPending();
  EXPECT_EQ(second.takeBytes(), "new");
}

TEST_F(MultipathStreamTest, APausedStreamTakesAcknowledgementsButNoBytes) {
  stream.write("reply", false);
  stream.setPaused(true);
  first.deliver({.received = 5}, "request");
  env.runPending();
  EXPECT_EQ(stream.unacknowledgedBytes(), 0U);
  EXPECT_EQ(end.received, "");
}

TEST_F(MultipathStreamTest, ATruncatedChunkOrAnAcknowledgementOfUnsentBytesIsAProtocolError) {
  first.deliver({.received = 1});
  StreamEnd other(env);
  other.paths[0].onChunk("short");
  env.runPending();
  EXPECT_EQ(end.error, EPROTO);
  EXPECT_EQ(other.error, EPROTO);
}

TEST_F(MultipathStreamTest, OnlyAFailureOfTheNetworkIsOutlivedAndOnlyWithAnotherPath) {
  for (const int error : {EPIPE, ECONNRESET, ETIMEDOUT, EHOSTUNREACH}) {
    for (const bool has_path : {false, true}) {
      StreamEnd other(env);
      other.paths[0].detach();
      if (!has_path) other.paths[1].detach();
      other.sockets[0].fail(error);
      env.runPending();
      const bool outlived = has_path && (error == ETIMEDOUT || error == EHOSTUNREACH);
      ASSERT_EQ(other.error, outlived ? 0 : error);
      if (!outlived) continue;
      EXPECT_EQ(other.paths[1].lastHeader().lost_connection, 1U);
    }
  }
}

TEST_F(MultipathStreamTest, ANewConnectionContinuesWhereEachEndSaysAndIgnoresStaleNews) {
  stream.write("seen unseen", true);
  first.deliver({.received = 5, .lost_connection = 1}, "abc");
  env.runPending();
  EXPECT_TRUE(socket.closed);

  ScriptedSocket& next = end.sockets[1];
  stream.replaceConnection(std::make_unique<ScriptedStream>(next), 2, "hello");
  env.runPending();
  EXPECT_EQ(next.written, std::string("hello\5\0\0\0\0\0\0\0unseen", 19));
  EXPECT_FALSE(stream.connected());
  for (const char byte : std::string("\1\0\0\0\0\0\0\0bcd", 11)) next.deliver({&byte, 1});
  EXPECT_EQ(end.received, "abcd");

  second.deliver({.lost_connection = 1});
  ScriptedSocket stale;
  stream.replaceConnection(std::make_unique<ScriptedStream>(stale), 2);
  EXPECT_TRUE(stale.closed);
  EXPECT_TRUE(stream.connected());
}

TEST_F(MultipathStreamTest, AReplacedConnectionStaysOpenUntilThePeerUsesTheNewOne) {
  stream.replaceConnection(std::make_unique<ScriptedStream>(end.sockets[1]), 2);
  env.runPending();
  EXPECT_FALSE(socket.closed);
  end.sockets[1].deliver(std::string(8, '\0'));
  EXPECT_TRUE(socket.closed);
}

TEST_F(MultipathStreamTest, ItEndsRatherThanSkipBytesThatCanNoLongerBeResent) {
  stream.write(std::string(MultipathStream::kMaxKeptBytes + 1, 'x'), false);
  socket.fail(ETIMEDOUT);
  EXPECT_EQ(end.error, ETIMEDOUT);

  StreamEnd other(env);
  other.stream.replaceConnection(std::make_unique<ScriptedStream>(other.sockets[1]), 2);
  other.sockets[1].deliver(std::string("\1\0\0\0\0\0\0\0b", 9));
  EXPECT_EQ(other.received, "");
  EXPECT_EQ(other.error, ECONNRESET);
}

/// Moves one chunk of each path, which may be lost, repeated or taken out of turn.
void moveChunks(StreamEnd& from, StreamEnd& to, std::mt19937& random) {
  for (std::size_t i = 0; i < from.paths.size(); ++i) {
    std::deque<std::string>& chunks = from.paths[i].sent;
    if (chunks.empty()) continue;
    if (random() % 8 == 0) std::swap(chunks.front(), chunks[random() % chunks.size()]);
    if (random() % 8 != 0) to.paths[i].onChunk(chunks.front());
    if (random() % 8 != 0) chunks.pop_front();
  }
}

TEST_F(MultipathStreamTest, TwoEndsAgreeAndFallSilentOverPathsThatLoseRepeatAndReorder) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    std::array<StreamEnd, 2> ends = {StreamEnd(env), StreamEnd(env)};
    std::array<std::string, 2> written;
    for (int step = 0; step < 6000; ++step) {
      const std::size_t side = step % 2;
      StreamEnd& from = ends[side];
      if (step < 300 && random() % 4 == 0) {
        const std::string bytes = std::to_string(random());
        written[side] += bytes;
        from.stream.write(bytes, true);
      }
      // TCP stalls and delivers in bursts, and with odd seeds it never delivers.
      if (seed % 2 == 0 && random() % 32 == 0)
        ends[1 - side].sockets[0].deliver(std::exchange(from.sockets[0].written, {}));
      moveChunks(from, ends[1 - side], random);
      env.advance(2ms);
    }
    EXPECT_EQ(ends[0].received, written[1]) << seed;
    EXPECT_EQ(ends[1].received, written[0]) << seed;
    env.advance(1min);
    for (const StreamEnd& each : ends)
      EXPECT_TRUE(each.paths[0].sent.empty() && each.paths[1].sent.empty()) << seed;
  }
}

}  // namespace
}  // namespace moonquake

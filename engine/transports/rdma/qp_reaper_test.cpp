#include "engine/transports/rdma/qp_reaper.h"

#include <gtest/gtest.h>

#include <cerrno>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "engine/testing/manual_env.h"
#include "engine/testing/stub_verbs.h"

namespace moonquake::rdma {
namespace {

/// A driver that at first refuses to destroy or to modify a QP.
class QpReaperTest : public testing::Test, public test::StubVerbs {
 protected:
  static constexpr std::uint64_t kWrId = 7;
  static constexpr std::optional<std::uint32_t> kResponder = std::nullopt;

  ~QpReaperTest() override { destroy_error_ = 0; }

  StopRetrier close(std::optional<std::uint32_t> outstanding, std::uint64_t wr_id = kWrId) {
    return reaper_->add(wr_id,
                        {QpHandle(&qp_, {&verbs_, &reporter_}), outstanding, [this] { ++stops_; }});
  }
  void complete(std::uint64_t wr_id, ibv_wc_status status = IBV_WC_SUCCESS) {
    ibv_wc wc{};
    wc.wr_id = wr_id;
    wc.status = status;
    reaper_->onCompletion(wc);
  }

  int destroyQp(ibv_qp*) override {
    destroyed_ += destroy_error_ == 0 ? 1 : 0;
    return destroy_error_;
  }
  int modifyQp(ibv_qp*, ibv_qp_attr* attr, int) override {
    const int error = modify_errors_.at(attr->qp_state);
    if (error == 0) state_ = attr->qp_state;
    return error;
  }
  int queryQp(ibv_qp*, ibv_qp_attr* attr, int, ibv_qp_init_attr*) override {
    if (query_error_ == 0) attr->qp_state = state_;
    return query_error_;
  }
  int queryPort(ibv_context*, std::uint8_t, ibv_port_attr*) override { return query_error_; }
  int queryDevice(ibv_context*, ibv_device_attr*) override { return query_error_; }

  int destroy_error_ = EBUSY;
  int query_error_ = 0;
  std::map<ibv_qp_state, int> modify_errors_ = {{IBV_QPS_RESET, EBUSY}, {IBV_QPS_ERR, EBUSY}};
  ibv_qp_state state_ = IBV_QPS_RTS;
  int destroyed_ = 0;
  int stops_ = 0;
  ibv_qp qp_{};
  Verbs& verbs_ = *this;
  test::ManualEnv env_;
  EngineCounters counters_;
  EventReporter reporter_{env_, counters_, nullptr, LogLevel::kWarning};
  std::optional<QpReaper> reaper_{std::in_place, verbs_, reporter_};
};

TEST_F(QpReaperTest, DestroysAQpAtOnceIfTheDriverAllows) {
  destroy_error_ = 0;
  EXPECT_FALSE(close(3));
  EXPECT_TRUE(env_.logLines().empty());
  EXPECT_EQ(destroyed_, 1);
  EXPECT_EQ(stops_, 1);
  EXPECT_TRUE(reaper_->retryAll().ok());
}

TEST_F(QpReaperTest, ResetsAQpThatItCannotDestroyAndDestroysItLater) {
  modify_errors_ = {{IBV_QPS_RESET, 0}, {IBV_QPS_ERR, 0}};
  EXPECT_FALSE(close(3));
  EXPECT_EQ(state_, IBV_QPS_RESET);
  EXPECT_EQ(stops_, 1);
  EXPECT_FALSE(reaper_->retryAll().ok());
  destroy_error_ = 0;
  EXPECT_TRUE(reaper_->retryAll().ok());
  EXPECT_EQ(destroyed_, 1);
  EXPECT_EQ(stops_, 1);
}

TEST_F(QpReaperTest, MovesAQpThatItCannotResetToTheErrorState) {
  modify_errors_[IBV_QPS_ERR] = 0;
  EXPECT_FALSE(close(3));
  EXPECT_EQ(state_, IBV_QPS_ERR);
}

TEST_F(QpReaperTest, ARequesterStopsWhenAllItsOwnWorkHasCompleted) {
  const StopRetrier retry = close(2);
  ASSERT_TRUE(retry);
  complete(kWrId);
  complete(kWrId + 1);
  complete(kWrId, IBV_WC_WR_FLUSH_ERR);
  EXPECT_FALSE(retry().ok());
  EXPECT_EQ(stops_, 0);
  complete(kWrId);
  EXPECT_TRUE(retry().ok());
  EXPECT_EQ(stops_, 1);
}

TEST_F(QpReaperTest, AResponderRunsUntilItIsSeenInAStateThatReceivesNothing) {
  state_ = IBV_QPS_RTR;
  const StopRetrier retry = close(kResponder);
  ASSERT_TRUE(retry);
  complete(kWrId);
  state_ = IBV_QPS_ERR;
  query_error_ = EBUSY;
  EXPECT_FALSE(retry().ok());
  query_error_ = 0;
  EXPECT_TRUE(retry().ok());
  EXPECT_EQ(stops_, 1);
}

TEST_F(QpReaperTest, AQpThatWasNeverConnectedHasStopped) {
  state_ = IBV_QPS_INIT;
  EXPECT_FALSE(close(kResponder));
}

TEST_F(QpReaperTest, EioStopsAQpOnlyIfItsDeviceIsGone) {
  modify_errors_ = {{IBV_QPS_RESET, EIO}, {IBV_QPS_ERR, EIO}};
  const StopRetrier retry = close(kResponder);
  ASSERT_TRUE(retry);
  query_error_ = EIO;
  EXPECT_TRUE(retry().ok());
}

TEST_F(QpReaperTest, ARetrierMayOutliveItsQpAndTheReaper) {
  const StopRetrier retry = close(1);
  destroy_error_ = 0;
  EXPECT_TRUE(retry().ok());
  EXPECT_TRUE(retry().ok());
  reaper_.reset();
  EXPECT_TRUE(retry().ok());
  EXPECT_EQ(destroyed_, 1);
  EXPECT_EQ(stops_, 1);
}

TEST_F(QpReaperTest, WarnsOnlyWhenItBeginsToKeepQps) {
  const StopRetrier retry = close(1);
  destroy_error_ = 0;
  EXPECT_TRUE(retry().ok());
  destroy_error_ = EBUSY;
  close(1, kWrId + 1);
  close(1, kWrId + 2);
  ASSERT_EQ(env_.logLines().size(), 2);
  EXPECT_NE(env_.logLines()[0].find("destroy_qp"), std::string::npos);
}

TEST_F(QpReaperTest, ALeakedQpIsNeverTouchedAgain) {
  close(1);
  destroy_error_ = 0;
  reaper_->leakAll();
  EXPECT_TRUE(reaper_->retryAll().ok());
  reaper_.reset();
  EXPECT_EQ(destroyed_, 0);
  EXPECT_EQ(stops_, 0);
}

}  // namespace
}  // namespace moonquake::rdma

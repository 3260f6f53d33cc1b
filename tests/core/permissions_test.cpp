// The target must enforce permissions itself. These tests act as an initiator that skips its own
// checks.
#include <moonquake/forwarding_verbs.h>

#include "engine/testing/protocol_socket.h"
#include "engine/transports/rdma/messages.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

class TargetPermissionTest : public EnginePairTest {
 protected:
  /// Starts the target with one buffer for each permission, in the order of the enum.
  void startTarget(std::shared_ptr<Verbs> verbs) {
    start(target, {}, std::move(verbs));
    ASSERT_OK(target->unregisterLocalMemory(target.memory.data()));
    for (const Permission perm : {kLocalReadWrite, kGlobalReadOnly, kGlobalReadWrite}) {
      ASSERT_OK(target->registerLocalMemory(&target.memory[perm * kBytes], kBytes, perm));
    }
    control.emplace(target->getRpcServerAddress().port);
    token = control->call(HelloRequest{{}, "127.0.0.1:1", 1, target->getSegmentName()}).token;
    regions = control->call(DescribeSegmentRequest{}).regions;
    ASSERT_EQ(regions.size(), 3U);
  }

  bool overTcp(Request::OpCode opcode, const RegionInfo& region, std::uint64_t address) {
    const ProtocolSocket data(control->call(stream::DataPortRequest{}).port);
    data.sendFrame(stream::JoinRequest::kType, 0, stream::JoinRequest{token, ++connections});
    EXPECT_EQ(data.readOp(), stream::MessageOp::kJoined);
    data.writeHeader(
        {opcode == Request::WRITE ? stream::MessageOp::kWrite : stream::MessageOp::kRead, kBytes,
         region.id, address});
    if (opcode == Request::WRITE) data.write(initiator.memory.substr(0, kBytes));
    return data.readOp() == stream::MessageOp::kDone;
  }

  /// Each request uses a new QP, since an access error puts the QP into the error state.
  bool overRdma(Request::OpCode opcode, std::uint32_t rkey, std::uint64_t address) {
    Verbs& verbs = *initiator.device;
    ibv_context* context = verbs.openDevice(verbs.deviceNames().at(0));
    ibv_pd* pd = verbs.allocPd(context);
    ibv_cq* cq = verbs.createCq(context, 1);
    std::string bytes(kBytes, 'x');
    ibv_mr* mr = verbs.regMr(pd, bytes.data(), kBytes, IBV_ACCESS_LOCAL_WRITE);
    ibv_qp_init_attr init_attr{
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    ibv_qp* qp = verbs.createQp(pd, &init_attr);
    connect(qp);

    ibv_sge local{addressOf(bytes.data()), kBytes, mr->lkey};
    ibv_send_wr wr{.sg_list = &local,
                   .num_sge = 1,
                   .opcode = opcode == Request::WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                   .send_flags = IBV_SEND_SIGNALED};
    wr.wr.rdma = {address, rkey};
    ibv_send_wr* bad_wr = nullptr;
    EXPECT_EQ(verbs.postSend(qp, &wr, &bad_wr), 0);
    ibv_wc completion{};
    EXPECT_TRUE(eventually([&] { return verbs.pollCq(cq, 1, &completion) == 1; }));
    EXPECT_TRUE(completion.status == IBV_WC_SUCCESS || completion.status == IBV_WC_REM_ACCESS_ERR);
    verbs.destroyQp(qp);
    verbs.deregMr(mr);
    verbs.destroyCq(cq);
    verbs.deallocPd(pd);
    verbs.closeDevice(context);
    return completion.status == IBV_WC_SUCCESS;
  }

  void connect(ibv_qp* qp) {
    const rdma::QpAddress local_address{softGid(0, 0), 0, qp->qp_num, 0, IBV_MTU_1024, 1};
    // An access error makes the target close its end, so each request also uses a new session.
    control.emplace(target->getRpcServerAddress().port);
    control->call(HelloRequest{{}, "127.0.0.1:1", 1, target->getSegmentName()});
    const rdma::QpAddress remote_address =
        control->call(rdma::ConnectRequest{++connections, 0, local_address}).to;
    ibv_qp_attr attr{.path_mtu = IBV_MTU_1024,
                     .rq_psn = remote_address.first_psn,
                     .dest_qp_num = remote_address.qp_number,
                     .ah_attr = {.grh = {.hop_limit = 1}, .is_global = 1, .port_num = 1},
                     .max_rd_atomic = 1,
                     .max_dest_rd_atomic = 1,
                     .port_num = 1,
                     .timeout = 22,
                     .retry_cnt = 6};
    std::ranges::copy(remote_address.gid, attr.ah_attr.grh.dgid.raw);
    const std::vector<std::pair<ibv_qp_state, int>> steps = {
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
        {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC}};
    for (const auto& [state, mask] : steps) {
      attr.qp_state = state;
      EXPECT_EQ(initiator.device->modifyQp(qp, &attr, mask | IBV_QP_STATE), 0);
    }
  }

  static constexpr std::uint32_t kBytes = 64;
  std::optional<ProtocolSocket> control;
  std::uint64_t token = 0;
  std::uint64_t connections = 0;
  std::vector<RegionInfo> regions;
};
INSTANTIATE_TEST_SUITE_P(Over, TargetPermissionTest, testing::Values(RDMA, TCP),
                         [](const auto& type) { return std::string(toString(type.param)); });

TEST_P(TargetPermissionTest, HoldEvenAgainstOneThatHasGuessedEveryKey) {
  struct RkeyRecordingVerbs : ForwardingVerbs {
    using ForwardingVerbs::ForwardingVerbs;
    ibv_mr* regMr(ibv_pd* pd, void* addr, std::size_t length, int access) override {
      ibv_mr* mr = ForwardingVerbs::regMr(pd, addr, length, access);
      if (mr != nullptr && length == kBytes) {
        rkeys.try_emplace(addressOf(addr), mr->rkey);  // This keeps the first NIC's rkey.
      }
      return mr;
    }
    std::map<std::uint64_t, std::uint32_t> rkeys;
  };
  const auto recorder = std::make_shared<RkeyRecordingVerbs>(target.device);
  startTarget(recorder);

  for (const RegionInfo& key : regions) {
    for (const RegionInfo& region : regions) {
      for (const Request::OpCode opcode : {Request::READ, Request::WRITE}) {
        const bool done = GetParam() == TCP
                              ? overTcp(opcode, key, region.base)
                              : overRdma(opcode, recorder->rkeys.at(key.base), region.base);
        const Permission needed = opcode == Request::READ ? kGlobalReadOnly : kGlobalReadWrite;
        EXPECT_EQ(done, key.id == region.id && region.perm >= needed)
            << "opcode " << opcode << " on " << region.perm << " with the key of " << key.perm;
      }
    }
  }
  ASSERT_OK(target->shutdown());
  EXPECT_TRUE(targetIsZero(0, 2 * kBytes));
  EXPECT_FALSE(targetIsZero(2 * kBytes));
}

TEST_P(TargetPermissionTest, LocalMemoryYieldsNoKeyAndNoChecksum) {
  startTarget(target.device);
  for (const RegionInfo& named : regions) {
    for (const RegionInfo& region : regions) {
      const ChecksumRequest::Reply sum = control->call(ChecksumRequest{named.id, region.base, 1});
      EXPECT_EQ(sum.found, named.id == region.id && region.perm != kLocalReadWrite);
      EXPECT_EQ(sum.found, sum.hash != 0);
    }
    control->sendFrame(rdma::RkeyRequest::kType, 1, rdma::RkeyRequest{named.id});
    EmptyMessage reply;
    EXPECT_EQ(control->receiveFrame(reply) == MessageType::kReply,
              GetParam() == RDMA && named.perm != kLocalReadWrite);
  }
}

TEST_P(TargetPermissionTest, BytesMoveBetweenHoldersOfAToken) {
  for (EnginePairNode* node : {&initiator, &target}) {
    start(*node, {{"auth_token", "the same at both ends"}, {"verify_checksums", "true"}});
  }
  reopen();
  EXPECT_EQ(run(request(Request::WRITE, 0, kSize)), Reason::kNone);
  EXPECT_TRUE(target.memory == initiator.memory);
  EXPECT_OK(initiator->sendNotification(segment, {"", std::string(kMaxNotificationBytes, 'n')}));
}

}  // namespace
}  // namespace moonquake::test

// The target enforces permissions itself. A script plays an initiator that skips its own checks.
#include <moonquake/forwarding_verbs.h>

#include "engine/testing/protocol_socket.h"
#include "engine/transports/rdma/messages.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

class Permissions : public Peers {
 protected:
  /// `far` gets a buffer of each permission, in that order.
  void serve(std::shared_ptr<Verbs> verbs) {
    start(far, {}, std::move(verbs));
    ASSERT_OK(far->unregisterLocalMemory(far.memory.data()));
    for (const Permission perm : {kLocalReadWrite, kGlobalReadOnly, kGlobalReadWrite}) {
      ASSERT_OK(far->registerLocalMemory(&far.memory[perm * kBytes], kBytes, perm));
    }
    control.emplace(far->getRpcServerAddress().port);
    token = control->call(Hello{{}, "127.0.0.1:1", 1, far->getSegmentName()}).token;
    regions = control->call(Describe{}).regions;
    ASSERT_EQ(regions.size(), 3U);
  }

  bool overTcp(Request::OpCode opcode, const RegionInfo& region, std::uint64_t address) {
    const Socket data(control->call(tcp::AskPort{}).port);
    data.say(tcp::Join::kType, 0, tcp::Join{token, ++connections});
    EXPECT_EQ(data.readOp(), tcp::Op::kJoined);
    data.writeHeader(
        {opcode == Request::WRITE ? tcp::Op::kWrite : tcp::Op::kRead, kBytes, region.id, address});
    if (opcode == Request::WRITE) data.write(near.memory.substr(0, kBytes));
    return data.readOp() == tcp::Op::kDone;
  }

  /// On a QP of its own, since a refusal ends one.
  bool overRdma(Request::OpCode opcode, std::uint32_t rkey, std::uint64_t address) {
    Verbs& verbs = *near.device;
    ibv_context* context = verbs.openDevice(verbs.deviceNames().at(0));
    ibv_pd* pd = verbs.allocPd(context);
    ibv_cq* cq = verbs.createCq(context, 1);
    std::string bytes(kBytes, 'x');
    ibv_mr* mr = verbs.regMr(pd, bytes.data(), kBytes, IBV_ACCESS_LOCAL_WRITE);
    ibv_qp_init_attr shape{
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    ibv_qp* qp = verbs.createQp(pd, &shape);
    connect(qp);

    ibv_sge local{addressOf(bytes.data()), kBytes, mr->lkey};
    ibv_send_wr work{.sg_list = &local,
                     .num_sge = 1,
                     .opcode = opcode == Request::WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                     .send_flags = IBV_SEND_SIGNALED};
    work.wr.rdma = {address, rkey};
    ibv_send_wr* refused = nullptr;
    EXPECT_EQ(verbs.postSend(qp, &work, &refused), 0);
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
    const rdma::QpAddress ours{softGid(0, 0), 0, qp->qp_num, 0, IBV_MTU_1024, 1};
    // An access error makes the target close its end, so each try has a session of its own.
    control.emplace(far->getRpcServerAddress().port);
    control->call(Hello{{}, "127.0.0.1:1", 1, far->getSegmentName()});
    const rdma::QpAddress theirs = control->call(rdma::Connect{++connections, 0, ours}).to;
    ibv_qp_attr attr{.path_mtu = IBV_MTU_1024,
                     .rq_psn = theirs.first_psn,
                     .dest_qp_num = theirs.qp_number,
                     .ah_attr = {.grh = {.hop_limit = 1}, .is_global = 1, .port_num = 1},
                     .max_rd_atomic = 1,
                     .max_dest_rd_atomic = 1,
                     .port_num = 1,
                     .timeout = 22,
                     .retry_cnt = 6};
    std::ranges::copy(theirs.gid, attr.ah_attr.grh.dgid.raw);
    const std::vector<std::pair<ibv_qp_state, int>> steps = {
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
        {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC}};
    for (const auto& [state, mask] : steps) {
      attr.qp_state = state;
      EXPECT_EQ(near.device->modifyQp(qp, &attr, mask | IBV_QP_STATE), 0);
    }
  }

  static constexpr std::uint32_t kBytes = 64;
  std::optional<Socket> control;
  std::uint64_t token = 0;
  std::uint64_t connections = 0;
  std::vector<RegionInfo> regions;
};
INSTANTIATE_TEST_SUITE_P(Over, Permissions, testing::Values(RDMA, TCP),
                         [](const auto& type) { return std::string(toString(type.param)); });

TEST_P(Permissions, HoldEvenAgainstOneThatHasGuessedEveryKey) {
  struct Spy : ForwardingVerbs {
    using ForwardingVerbs::ForwardingVerbs;
    ibv_mr* regMr(ibv_pd* pd, void* addr, std::size_t length, int access) override {
      ibv_mr* mr = ForwardingVerbs::regMr(pd, addr, length, access);
      if (mr != nullptr && length == kBytes) {
        rkeys.try_emplace(addressOf(addr), mr->rkey);  // The first NIC's.
      }
      return mr;
    }
    std::map<std::uint64_t, std::uint32_t> rkeys;
  };
  const auto spy = std::make_shared<Spy>(far.device);
  serve(spy);

  for (const RegionInfo& key : regions) {
    for (const RegionInfo& place : regions) {
      for (const Request::OpCode opcode : {Request::READ, Request::WRITE}) {
        const bool done = GetParam() == TCP ? overTcp(opcode, key, place.base)
                                            : overRdma(opcode, spy->rkeys.at(key.base), place.base);
        const Permission needed = opcode == Request::READ ? kGlobalReadOnly : kGlobalReadWrite;
        EXPECT_EQ(done, key.id == place.id && place.perm >= needed)
            << "opcode " << opcode << " on " << place.perm << " with the key of " << key.perm;
      }
    }
  }
  ASSERT_OK(far->shutdown());
  EXPECT_TRUE(farIsBlank(0, 2 * kBytes));
  EXPECT_FALSE(farIsBlank(2 * kBytes));
}

TEST_P(Permissions, LocalMemoryYieldsNoKeyAndNoChecksum) {
  serve(far.device);
  for (const RegionInfo& named : regions) {
    for (const RegionInfo& place : regions) {
      const Checksum::Reply sum = control->call(Checksum{named.id, place.base, 1});
      EXPECT_EQ(sum.found, named.id == place.id && place.perm != kLocalReadWrite);
      EXPECT_EQ(sum.found, sum.hash != 0);
    }
    control->say(rdma::AskKeys::kType, 1, rdma::AskKeys{named.id});
    Empty answer;
    EXPECT_EQ(control->hear(answer) == MessageType::kReply,
              GetParam() == RDMA && named.perm != kLocalReadWrite);
  }
}

TEST_P(Permissions, BytesMoveBetweenHoldersOfAToken) {
  for (Node* node : {&near, &far}) {
    start(*node, {{"auth_token", "the same at both ends"}, {"verify_checksums", "true"}});
  }
  reopen();
  EXPECT_EQ(run(request(Request::WRITE, 0, kSize)), Reason::kNone);
  EXPECT_TRUE(far.memory == near.memory);
  EXPECT_OK(near->sendNotification(segment, {"", std::string(kMaxNotificationBytes, 'n')}));
}

}  // namespace
}  // namespace moonquake::test

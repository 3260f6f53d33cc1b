#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace moonquake::rdma {

/// The work requests that one QP is about to post. Their storage is kept and stays linked, so
/// adding one writes only the fields in which work requests differ.
class WorkRequestList {
 public:
  /// Adds work requests. It is a small value that the compiler keeps in registers, and is valid
  /// until the list is used in another way.
  class Appender {
   public:
    void add(ibv_wr_opcode opcode, const ibv_sge& local, std::uint64_t remote, std::uint32_t rkey,
             unsigned flags = 0) {
      *next_->sg_list = local;
      next_->opcode = opcode;
      next_->send_flags = flags;
      next_->wr.rdma.remote_addr = remote;
      next_->wr.rdma.rkey = rkey;
      ++next_;
    }

   private:
    friend class WorkRequestList;
    explicit Appender(ibv_send_wr* next) : next_(next) {}

    ibv_send_wr* next_;
  };

  bool empty() const { return size_ == 0; }
  std::uint32_t signaledCount() const { return signaled_; }

  /// Begins a chain of at most `max_count` work requests. `wr_id` must be the same each time.
  Appender beginChain(std::size_t max_count, std::uint64_t wr_id) {
    if (size_ + max_count >= wrs_.size()) {
      sges_.resize(size_ + max_count + 1);
      wrs_.resize(sges_.size(), {.wr_id = wr_id, .num_sge = 1});
      for (std::size_t i = 0; i < wrs_.size(); ++i) {
        wrs_[i].sg_list = &sges_[i];
        wrs_[i].next = wrs_.data() + i + 1;
      }
    }
    return Appender(&wrs_[size_]);
  }
  /// Signals the chain's last work request, and returns the chain's length.
  std::uint32_t endChain(const Appender& appender) {
    const auto count = static_cast<std::uint32_t>(appender.next_ - &wrs_[size_]);
    size_ += count;
    wrs_[size_ - 1].send_flags |= IBV_SEND_SIGNALED;
    ++signaled_;
    return count;
  }
  /// Makes the next chain a part of the last one.
  void reopenChain() {
    wrs_[size_ - 1].send_flags &= ~IBV_SEND_SIGNALED;
    --signaled_;
  }

  /// Calls `post` with the first work request, empties the list, and returns the result.
  template <typename Post>
  int drain(Post post) {
    ibv_send_wr& last = wrs_[size_ - 1];
    last.next = nullptr;
    const int result = post(wrs_.data());
    last.next = &last + 1;
    size_ = signaled_ = 0;
    return result;
  }

 private:
  std::vector<ibv_sge> sges_;
  std::vector<ibv_send_wr> wrs_;
  std::size_t size_ = 0;
  std::uint32_t signaled_ = 0;
};

}  // namespace moonquake::rdma

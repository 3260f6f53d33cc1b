#include "harness/bench/probe/peer_fleet.h"

#include <sys/mman.h>

#include <algorithm>

#include "harness/bench/case_errors.h"

namespace moonquake::bench {
namespace {

/// Their descriptors stay under the usual limit of 1,024.
constexpr std::uint64_t kMembersInProcess = 32;

std::shared_ptr<std::byte> mapUntouched(std::uint64_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) harness::throwErrno("no memory");
  madvise(pages, bytes, MADV_NOHUGEPAGE);
  return {static_cast<std::byte*>(pages), [bytes](std::byte* base) { munmap(base, bytes); }};
}

void beMembers(std::list<Holder> members, std::uint64_t bytes, const Link& parent) {
  for (Holder& member : members) {
    parent.say(member.engine().getSegmentName());
    parent.say(std::to_string(reinterpret_cast<std::uint64_t>(member.base())));
  }
  for (;; parent.say("visited")) {
    const std::string host = parent.hear();
    const std::uint64_t address = std::stoull(parent.hear());
    for (Holder& member : members) {
      SegmentID segment = 0;
      insist(member.engine().openSegment(segment, host), "visiting");
      for (const auto op : {Request::WRITE, Request::READ}) {
        insist(member.engine().transferSync({{op, member.base(), segment, address, bytes}}),
               "visiting");
      }
    }
  }
}

}  // namespace

Holder::Holder(const Recipe& recipe, std::uint64_t bytes, std::uint64_t registrations)
    : memory_(mapUntouched(bytes)), node_(recipe) {
  const std::uint64_t each = bytes / registrations;
  for (std::uint64_t i = 0; i < registrations; ++i) {
    insist(engine().registerLocalMemory(base() + i * each, each), "registering");
  }
}

Crowd::Crowd(Recipe recipe, std::uint64_t members, std::uint64_t bytes,
             std::uint64_t registrations) {
  recipe.config.set("topology", "none");  // Exploring the machine is most of an engine's start.
  while (members_.size() < members) {
    const std::uint64_t count = std::min(kMembersInProcess, members - members_.size());
    const Child& process = processes_.emplace_back([&](const Link& parent) {
      std::list<Holder> holders;
      while (holders.size() < count) holders.emplace_back(recipe, bytes, registrations);
      beMembers(std::move(holders), bytes, parent);
    });
    for (std::uint64_t i = 0; i < count; ++i) {
      members_.push_back({process.link().hear(), std::stoull(process.link().hear())});
    }
  }
}

void Crowd::visit(const Member& host) const {
  for (const Child& process : processes_) {
    process.link().say(host.name + "\n" + std::to_string(host.address));
    process.link().hear();
  }
}

}  // namespace moonquake::bench

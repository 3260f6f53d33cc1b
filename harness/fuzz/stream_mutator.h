// Mutates the bytes that engines write to each other. Real engines supply the valid messages around
// each mutation, so the fuzzer gets deep into a protocol without a seed corpus.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "harness/fuzz/input_reader.h"

namespace moonquake::fuzz {

/// It is for simulated engines only, and must outlive them.
class StreamMutator {
 public:
  /// Reads its mutations from the rest of `reader`. It mutates only streams that have that purpose.
  StreamMutator(Purpose purpose, FuzzInputReader& reader);

  std::shared_ptr<Env> wrap(std::shared_ptr<Env> env);

  Purpose purpose() const { return purpose_; }
  /// Returns the bytes to send in place of the next write, whichever stream that is on.
  std::string mutate(std::string bytes) const;
  /// Records that the write has been made, and moves on to the next one.
  void recordWrite(std::string bytes) { written_.push_back(std::move(bytes)); }

 private:
  enum class MutationKind : std::uint8_t {
    kOverwrite,
    kAdd,
    kSplice,
    kReplay,
    kInsertFrame,
    kDrop,
    kCount
  };

  struct Mutation {
    std::size_t write_index = 0;
    MutationKind kind{};
    std::size_t position = 0;
    std::string_view bytes;
  };

  void apply(const Mutation& mutation, std::string& bytes) const;

  const Purpose purpose_;
  std::vector<Mutation> mutations_;
  std::vector<std::string> written_;
};

}  // namespace moonquake::fuzz

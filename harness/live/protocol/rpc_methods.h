// Calls between processes. A protocol is a list of member functions: their signatures say what is
// sent, and their place in the list says which is meant.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <tuple>
#include <type_traits>

#include "harness/live/protocol/rpc_codec.h"
#include "harness/live/protocol/rpc_socket.h"

namespace moonquake::live {

using Nothing = std::tuple<>;

template <typename Method>
struct Signature;

template <typename C, typename R, typename... Params>
struct Signature<R (C::*)(Params...)> {
  using Class = C;
  using Result = std::conditional_t<std::is_void_v<R>, Nothing, R>;
  using Arguments = std::tuple<std::decay_t<Params>...>;
};

template <typename C, typename R, typename... Params>
struct Signature<R (C::*)(Params...) const> : Signature<R (C::*)(Params...)> {};

template <auto Method>
using ClassOf = typename Signature<decltype(Method)>::Class;
template <auto Method>
using ResultOf = typename Signature<decltype(Method)>::Result;

template <auto Method, typename... Args>
ResultOf<Method> invoke(ClassOf<Method>& object, const Args&... args) {
  if constexpr (std::is_same_v<ResultOf<Method>, Nothing>) {
    (object.*Method)(args...);
    return {};
  } else {
    return (object.*Method)(args...);
  }
}

template <auto Method, typename... Objects>
std::string serveOne(std::string_view body, Objects&... objects) {
  auto& object = std::get<ClassOf<Method>&>(std::tie(objects...));
  const auto call = [&](const auto&... args) { return live::invoke<Method>(object, args...); };
  return encode(std::apply(call, decode<typename Signature<decltype(Method)>::Arguments>(body)));
}

template <auto... List>
struct Methods {
  template <auto Method, typename... Args>
  static Frame frame(Frame::Kind kind, const Args&... args) {
    constexpr std::array kSame = {std::is_same_v<Methods<Method>, Methods<List>>...};
    constexpr std::size_t kPlace = std::ranges::find(kSame, true) - kSame.begin();
    static_assert(kPlace < kSame.size(), "add the method to its list");
    const typename Signature<decltype(Method)>::Arguments arguments(args...);
    return {.kind = kind, .method = kPlace, .body = encode(arguments)};
  }

  template <typename... Objects>
  static constexpr std::array kServers = {&serveOne<List, Objects...>...};
};

/// Makes the frame's call on that one of `objects` whose method it is, and returns the result.
/// `Protocol` derives from Methods, whose name would fill a screen in each stack.
template <typename Protocol, typename... Objects>
std::string serve(const Frame& frame, Objects&... objects) {
  return Protocol::template kServers<Objects...>.at(frame.method)(frame.body, objects...);
}

}  // namespace moonquake::live

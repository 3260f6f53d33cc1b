// Remote procedure calls between processes. A protocol is a list of member functions: their
// signatures define what is sent, and their index in the list identifies them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <tuple>
#include <type_traits>

#include "faultproxy/rpc/codec.h"
#include "faultproxy/rpc/socket.h"

namespace moonquake::rpc {

using VoidResult = std::tuple<>;

template <typename Method>
struct MethodTraits;

template <typename C, typename R, typename... Params>
struct MethodTraits<R (C::*)(Params...)> {
  using Class = C;
  using Result = std::conditional_t<std::is_void_v<R>, VoidResult, R>;
  using Arguments = std::tuple<std::decay_t<Params>...>;
};

template <typename C, typename R, typename... Params>
struct MethodTraits<R (C::*)(Params...) const> : MethodTraits<R (C::*)(Params...)> {};

template <auto Method>
using ClassOf = typename MethodTraits<decltype(Method)>::Class;
template <auto Method>
using ResultOf = typename MethodTraits<decltype(Method)>::Result;

template <auto Method, typename... Args>
ResultOf<Method> invoke(ClassOf<Method>& object, const Args&... args) {
  if constexpr (std::is_same_v<ResultOf<Method>, VoidResult>) {
    (object.*Method)(args...);
    return {};
  } else {
    return (object.*Method)(args...);
  }
}

template <auto Method, typename... Objects>
std::string dispatchTo(std::string_view body, Objects&... objects) {
  auto& object = std::get<ClassOf<Method>&>(std::tie(objects...));
  const auto call = [&](const auto&... args) { return rpc::invoke<Method>(object, args...); };
  return encode(std::apply(call, decode<typename MethodTraits<decltype(Method)>::Arguments>(body)));
}

template <auto... List>
struct MethodTable {
  /// A longer list, in which these methods keep their indexes. So its server also understands the
  /// frames that this table makes.
  template <auto... More>
  using With = MethodTable<List..., More...>;

  template <auto Method, typename... Args>
  static Frame makeFrame(Frame::Kind kind, const Args&... args) {
    constexpr std::array kMatches = {std::is_same_v<MethodTable<Method>, MethodTable<List>>...};
    constexpr std::size_t kIndex = std::ranges::find(kMatches, true) - kMatches.begin();
    static_assert(kIndex < kMatches.size(), "add the method to its list");
    const typename MethodTraits<decltype(Method)>::Arguments arguments(args...);
    return {.kind = kind, .method = kIndex, .body = encode(arguments)};
  }

  template <typename... Objects>
  static constexpr std::array kHandlers = {&dispatchTo<List, Objects...>...};
};

/// Encodes a call of a method whose class lists it in a table that is named `Methods`.
template <auto Method, typename... Args>
Frame makeFrame(Frame::Kind kind, const Args&... args) {
  return ClassOf<Method>::Methods::template makeFrame<Method>(kind, args...);
}

/// Makes the frame's call on whichever of `objects` has that method, and returns the encoded
/// result. `Protocol` derives from MethodTable, whose full name would fill a screen in each
/// stack trace.
template <typename Protocol, typename... Objects>
std::string dispatchCall(const Frame& frame, Objects&... objects) {
  return Protocol::template kHandlers<Objects...>.at(frame.method)(frame.body, objects...);
}

}  // namespace moonquake::rpc

// A list of addresses or lengths from Python. A batch has three, so converting them must cost only
// a few instructions for each item.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>
#include <span>
#include <vector>

namespace moonquake::bindings {

struct Uint64List : std::vector<std::uint64_t> {};

/// Returns false, with no Python error set, unless `list` is a list or tuple of ints that fit.
inline bool loadPlainInts(PyObject* list, Uint64List& values) {
  static_assert(sizeof(std::size_t) == sizeof(std::uint64_t));
  if (!PyList_CheckExact(list) && !PyTuple_CheckExact(list)) return false;
  const std::span items(PySequence_Fast_ITEMS(list), PySequence_Fast_GET_SIZE(list));
  values.resize(items.size());
  const PyObject* previous = nullptr;
  std::uint64_t value = 0;
  std::uint64_t* next = values.data();
  for (PyObject* item : items) {
    // A list of lengths often repeats one object. No Python code runs here, so it cannot change.
    if (item != previous) value = PyLong_AsSize_t(item);
    if (value == SIZE_MAX) {
      PyErr_Clear();
      return false;
    }
    previous = item;
    *next++ = value;
  }
  return true;
}

}  // namespace moonquake::bindings

/// pybind11's own conversion takes the rest, such as NumPy's arrays and integers.
template <>
struct pybind11::detail::type_caster<moonquake::bindings::Uint64List>
    : list_caster<moonquake::bindings::Uint64List, std::uint64_t> {
  bool load(handle source, bool convert) {
    return moonquake::bindings::loadPlainInts(source.ptr(), value) ||
           list_caster::load(source, convert);
  }
};

// Listing and opening devices. A device outlasts its StandIn, since a program may list devices and
// then fork before it opens one.

#include <array>
#include <cstdlib>

#include "faultproxy/soft_rdma/ibverbs_shim/device_file.h"
#include "faultproxy/soft_rdma/ibverbs_shim/real_libibverbs.h"
#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake::standin {
namespace {

struct Device : ibv_device {
  /// Where a vendor's library looks, to see whether the device is one of its own.
  std::array<std::byte, 256> providers_part{};
  int index = 0;
  const Device* next = nullptr;
};

/// Only ever added to, so it needs no lock that a fork could leave held.
std::atomic<const Device*> all_devices = nullptr;

template <typename Matches>
Device* findDevice(Matches matches) {
  const Device* device = all_devices;
  while (device != nullptr && !matches(*device)) device = device->next;
  return const_cast<Device*>(device);
}

Device* ourDevice(const ibv_device* handle) {
  return findDevice([&](const Device& device) { return &device == handle; });
}

template <std::size_t Size>
void setText(char (&field)[Size], std::string_view text) {
  text.copy(field, Size - 1);
}

Device* deviceNamed(const std::string& name, int index) {
  if (Device* known = findDevice([&](const Device& each) { return name == each.name; }))
    return known;
  auto* device = new Device{};
  device->node_type = IBV_NODE_CA;
  device->transport_type = IBV_TRANSPORT_IB;
  device->index = index;
  setText(device->name, name);
  setText(device->dev_name, kDeviceFile.substr(kDeviceFile.rfind('/') + 1));
  setText(device->ibdev_path, "/sys/class/infiniband/" + name);
  device->next = all_devices;
  while (!all_devices.compare_exchange_weak(device->next, device)) {
  }
  return device;
}

ibv_context* openBeneath(Library& library, const Device& device) {
  const Library::Beneath beneath;
  return library.verbs().openDevice(device.name);
}

}  // namespace

// The list is the real library's unless it begins with a device of ours, and that frees an empty
// one of ours as well as we would.
extern "C" ibv_device** ibv_get_device_list(int* count) {
  Library* library = Library::current();
  if (library == nullptr) return MOONQUAKE_REAL(ibv_get_device_list)(count);
  const Library::Beneath beneath;
  const std::vector<std::string> names = library->verbs().deviceNames();
  auto* list = static_cast<ibv_device**>(std::calloc(names.size() + 1, sizeof(ibv_device*)));
  if (list == nullptr) return nullWith(ENOMEM);
  int index = 0;
  for (; std::cmp_less(index, names.size()); ++index)
    list[index] = deviceNamed(names[index], index);
  if (count != nullptr) *count = index;
  return list;
}

extern "C" void ibv_free_device_list(ibv_device** list) {
  if (ourDevice(list[0]) == nullptr) return MOONQUAKE_REAL(ibv_free_device_list)(list);
  std::free(static_cast<void*>(list));
}

extern "C" const char* ibv_get_device_name(ibv_device* device) { return device->name; }

extern "C" int ibv_get_device_index(ibv_device* handle) {
  const Device* device = ourDevice(handle);
  return device == nullptr ? MOONQUAKE_REAL(ibv_get_device_index)(handle) : device->index;
}

extern "C" __be64 ibv_get_device_guid(ibv_device* handle) {
  const Device* device = ourDevice(handle);
  if (device == nullptr) return MOONQUAKE_REAL(ibv_get_device_guid)(handle);
  Library* library = Library::current();
  ibv_context* context = library != nullptr ? openBeneath(*library, *device) : nullptr;
  if (context == nullptr) return 0;
  ibv_device_attr attr{};
  library->verbs().queryDevice(context, &attr);
  library->verbs().closeDevice(context);
  return attr.node_guid;
}

extern "C" ibv_context* ibv_open_device(ibv_device* handle) {
  Device* device = ourDevice(handle);
  if (device == nullptr) return MOONQUAKE_REAL(ibv_open_device)(handle);
  Library* library = Library::current();
  if (library == nullptr) return nullWith(ENODEV);
  ibv_context* inner = openBeneath(*library, *device);
  if (inner == nullptr) return nullptr;

  auto made = std::make_unique<Context>(*library, *device, *inner);
  if (!made->events.open()) {
    const int error = errno;
    library->verbs().closeDevice(inner);
    return nullWith(error);
  }
  Context& context = library->keep(std::move(made));
  context.context.async_fd = context.events.fd();
  library->runOnExecutor([&] {
    context.watch = library->verbs().watchDevice(inner, library->executor(),
                                                 [&context] { context.fetchEvents(); });
  });
  library->count(VerbsObject::kContext, 1);
  return &context.context;
}

}  // namespace moonquake::standin

#include "tests/interpreter/device_memory.h"

#include <algorithm>
#include <cstdlib>

namespace pixeltrack::ptx {

void DeviceMemory::Allocation::Free::operator()(std::byte* memory) const {
  std::free(memory);
}

std::byte* DeviceMemory::allocate(std::size_t bytes, bool is_pinned) {
  // CUDA promises this alignment. A gap of as much follows, so that an overrun cannot land in another allocation.
  constexpr std::size_t kAlignment = 256;
  const std::size_t padded = (bytes / kAlignment + 2) * kAlignment;
  auto* const memory = padded < bytes ? nullptr : static_cast<std::byte*>(std::aligned_alloc(kAlignment, padded));
  if (memory == nullptr) return nullptr;
  std::fill_n(memory, bytes, kJunkByte);
  allocations_[reinterpret_cast<std::uint64_t>(memory)] = {{memory, {}}, bytes, is_pinned, next_model_address_};
  next_model_address_ += padded;
  return memory;
}

bool DeviceMemory::free(const void* memory, bool is_pinned) {
  const auto found = allocations_.find(reinterpret_cast<std::uint64_t>(memory));
  if (found == allocations_.end() || found->second.is_pinned != is_pinned) return false;
  allocations_.erase(found);
  return true;
}

const DeviceMemory::Allocation* DeviceMemory::find(std::uint64_t address) const {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  const auto& [start, allocation] = *std::prev(after);
  return address - start < allocation.bytes ? &allocation : nullptr;
}

}  // namespace pixeltrack::ptx

#include "tests/interpreter/device_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "tests/interpreter/fault.h"

namespace pixeltrack::ptx {
namespace {

constexpr std::size_t kJunkFileBytes = 4 << 20;

/// Returns the descriptor of a file in memory that is filled with `kJunkByte`.
int junk_file() {
  static const int file = [] {
    const std::vector<std::byte> junk(kJunkFileBytes, kJunkByte);
    const int made = memfd_create("junk", MFD_CLOEXEC);
    if (write(made, junk.data(), junk.size()) != std::ssize(junk)) throw Fault("cannot make a file in memory");
    return made;
  }();
  return file;
}

/// Returns new memory that reads as junk, or null if there is no room. The back end reserves gigabytes and touches few
/// of them, so filling the memory would be slow. It is made of private mappings of one file of junk instead, whose
/// pages the system copies when they are written.
std::byte* map_junk(std::size_t bytes) {
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  const int file = junk_file();
  void* const whole = mmap(nullptr, bytes, kAccess, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (whole == MAP_FAILED) return nullptr;
  auto* const memory = static_cast<std::byte*>(whole);
  for (std::size_t done = 0; done < bytes; done += kJunkFileBytes) {
    const std::size_t part = std::min(kJunkFileBytes, bytes - done);
    if (mmap(memory + done, part, kAccess, MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED) continue;
    munmap(memory, bytes);
    return nullptr;
  }
  return memory;
}

}  // namespace

void DeviceMemory::Allocation::Unmap::operator()(std::byte* memory) const {
  munmap(memory, bytes);
}

std::byte* DeviceMemory::allocate(std::size_t bytes, bool is_pinned) {
  // CUDA promises this alignment. A gap of as much follows, so that an overrun cannot land in another allocation.
  constexpr std::size_t kAlignment = 256;
  const std::size_t padded = (bytes / kAlignment + 2) * kAlignment;
  std::byte* const memory = padded < bytes ? nullptr : map_junk(padded);
  if (memory == nullptr) return nullptr;
  allocations_[reinterpret_cast<std::uint64_t>(memory)] = {{memory, {padded}}, bytes, is_pinned, next_model_address_};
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

// The allocations of the interpreter's device, which are memory of the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

namespace pixeltrack::ptx {

/// What memory holds before it is written. As an index it is far out of bounds, and as a float it is -4e8.
inline constexpr std::byte kJunkByte{0xCD};

class DeviceMemory {
 public:
  struct Allocation {
    struct Unmap {
      void operator()(std::byte* memory) const;

      std::size_t bytes;
    };

    std::uint64_t address() const { return reinterpret_cast<std::uint64_t>(memory.get()); }

    std::unique_ptr<std::byte, Unmap> memory;
    std::size_t bytes;
    bool is_pinned;               ///< memory of the host, which kernels may not touch
    std::uint64_t model_address;  ///< where the model's caches see it, which is the same in every run
  };

  /// Returns null if there is no room.
  std::byte* allocate(std::size_t bytes, bool is_pinned = false);
  /// Returns false unless an allocation of that kind starts there.
  bool free(const void* memory, bool is_pinned = false);
  /// The allocation that holds the address, or null.
  const Allocation* find(std::uint64_t address) const;

 private:
  std::map<std::uint64_t, Allocation> allocations_;
  std::uint64_t next_model_address_ = 0;
};

}  // namespace pixeltrack::ptx

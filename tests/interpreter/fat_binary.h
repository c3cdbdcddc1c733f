// Reads the device code that nvcc puts into an object file. It must be for one architecture, and not compressed.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace pixeltrack::ptx {

struct FatBinary {
  std::string_view ptx;
  std::map<std::string, int> registers;  ///< by kernel: how many registers ptxas has given a thread
};

/// Takes the argument of `__cudaRegisterFatBinary`. Throws `Fault`.
FatBinary read_fat_binary(const void* wrapper);

}  // namespace pixeltrack::ptx

// Stands in for NVIDIA's libcuda.so.1. It gives the version in $MOCK_DRIVER_VERSION, and can do nothing else.
#include <cstdlib>
#include <string>

// NOLINTNEXTLINE(readability-identifier-naming): the driver's name for it
extern "C" __attribute__((visibility("default"))) int cuDriverGetVersion(int* version) {
  const char* const given = std::getenv("MOCK_DRIVER_VERSION");
  *version = given == nullptr ? 0 : std::stoi(given);
  return 0;
}

#include "backends/cpu/cpu_backend.h"
#include "pixeltrack/error.h"
namespace pixeltrack::cpu {
std::unique_ptr<Backend> make_backend(const Conditions&, const Settings&) {
  throw Error("the cpu back end is being written");
}
}  // namespace pixeltrack::cpu

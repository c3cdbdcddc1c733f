// Stands in for libcudart. It defines the functions that our back end calls, and those that nvcc's generated code
// calls.
//
// A stream does its work as late as it may, when the host waits for it, so a missing wait gives wrong results. One lock
// covers every call. A fault is sticky, as on a card, and its message is what `cudaGetErrorString` returns.
#include "tests/interpreter/cuda_runtime.h"

#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "tests/interpreter/decoder.h"
#include "tests/interpreter/executor.h"
#include "tests/interpreter/fat_binary.h"
#include "tests/interpreter/fault.h"

namespace pixeltrack::ptx {
namespace {

/// The device code of one object file, which is read when a kernel of it is first launched.
struct Image {
  const void* wrapper = nullptr;
  FatBinary binary = {};
  std::optional<Module> module = {};
};

struct Kernel {
  Image* image = nullptr;
  std::string name;
  std::optional<Program> program = {};
};

struct Stream {
  std::deque<std::function<void()>> work;
  double seconds = 0;  ///< the modelled time of its kernels so far
};

/// One recording of an event.
struct Mark {
  std::shared_ptr<Stream> stream;
  bool is_reached = false;
  double seconds = 0;
};

struct StreamEvent {
  bool is_timed = false;
  std::shared_ptr<Mark> mark = {};
};

std::uint64_t chosen_seed() {
  const char* const seed = std::getenv("PTX_INTERPRETER_SEED");
  return seed == nullptr ? 1 : std::strtoull(seed, nullptr, 10);
}

struct Device {
  void fail(const Fault& cause) {
    fault = std::string("the PTX interpreter has stopped: ") + cause.what();
    std::fprintf(stderr, "%s\n", fault.c_str());
  }

  /// Does the oldest piece of the stream's work.
  void step(Stream& stream) {
    try {
      stream.work.front()();
    } catch (const Fault& cause) {
      fail(cause);
    }
    stream.work.pop_front();
  }

  void finish(Stream& stream) {
    while (!stream.work.empty() && fault.empty()) step(stream);
  }

  void finish_all() {
    for (const auto& [handle, stream] : streams) finish(*stream);
  }

  cudaError_t enqueue(cudaStream_t handle, std::function<void()> work) {
    if (!streams.contains(handle)) return cudaErrorInvalidResourceHandle;
    streams.at(handle)->work.push_back(std::move(work));
    return cudaSuccess;
  }

  /// Copies must be between allocations, since with other memory of the host they would not be asynchronous.
  void check_range(const void* start, std::size_t bytes) const {
    const auto address = reinterpret_cast<std::uint64_t>(start);
    const DeviceMemory::Allocation* const found = memory.find(address);
    if (bytes > 0 && (found == nullptr || bytes > found->address() + found->bytes - address)) {
      throw Fault("a copy or a fill of " + std::to_string(bytes) + " bytes does not lie within one allocation");
    }
  }

  const Program& program_of(Kernel& kernel) {
    if (kernel.program) return *kernel.program;
    Image& image = *kernel.image;
    if (!image.module) {
      image.binary = read_fat_binary(image.wrapper);
      image.module = edit ? parse(edit(image.binary.ptx)) : parse(image.binary.ptx);
    }
    kernel.program = decode(*image.module, kernel.name, memory);
    kernel.program->machine_registers = image.binary.registers.at(kernel.name);
    return *kernel.program;
  }

  std::mutex mutex;
  std::string fault;
  DeviceMemory memory;
  Executor executor{memory, chosen_seed()};
  Edit edit;
  std::deque<Image> images;
  std::map<const void*, Kernel> kernels;  ///< by their functions on the host
  std::map<cudaStream_t, std::shared_ptr<Stream>> streams;
  std::optional<std::vector<Profile>> profiles;
};

/// The device is never destroyed, since destructors of other files' objects may still call the runtime.
Device& device() {
  static auto* const only = new Device();
  return *only;
}

constexpr cudaError_t kFaulted = cudaErrorLaunchFailure;

thread_local cudaError_t last_error = cudaSuccess;

struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};
thread_local Configuration next_configuration;

/// Runs the body of a function of the runtime, which may return an error.
template <class Body>
cudaError_t call(Body body) {
  Device& gpu = device();
  const std::lock_guard lock(gpu.mutex);
  cudaError_t error = cudaSuccess;
  try {
    if constexpr (std::is_void_v<decltype(body(gpu))>) {
      body(gpu);
    } else {
      error = body(gpu);
    }
  } catch (const Fault& cause) {
    gpu.fail(cause);
  }
  if (!gpu.fault.empty()) error = kFaulted;
  if (error != cudaSuccess) last_error = error;
  return error;
}

cudaError_t allocate(void** memory, std::size_t bytes, bool is_pinned) {
  return call([&](Device& gpu) {
    *memory = gpu.memory.allocate(bytes, is_pinned);
    return *memory == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
  });
}

cudaError_t free_when_idle(void* memory, bool is_pinned) {
  return call([&](Device& gpu) {
    gpu.finish_all();
    return memory == nullptr || gpu.memory.free(memory, is_pinned) ? cudaSuccess : cudaErrorInvalidValue;
  });
}

cudaError_t launch(const void* function, dim3 grid, dim3 block, void** arguments, std::size_t shared_bytes,
                   cudaStream_t handle) {
  return call([&](Device& gpu) {
    if (!gpu.fault.empty()) return kFaulted;
    if (shared_bytes > 0) throw Fault("the interpreter lacks dynamic shared memory");
    const Program& program = gpu.program_of(gpu.kernels.at(function));
    const Shape shape = {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}};
    if (!can_launch(program, shape)) return cudaErrorInvalidConfiguration;
    if (!gpu.streams.contains(handle)) return cudaErrorInvalidResourceHandle;
    std::vector<std::byte> parameters(program.parameter_bytes);
    for (const auto [offset, bytes] : program.parameters) std::memcpy(&parameters[offset], *arguments++, bytes);
    return gpu.enqueue(handle, [&gpu, &program, shape, parameters, &stream = *gpu.streams.at(handle)]() mutable {
      Profile profile = gpu.executor.run(program, shape, parameters);
      stream.seconds += model_time(profile).alone();
      if (gpu.profiles) gpu.profiles->push_back(std::move(profile));
    });
  });
}

StreamEvent& event_of(cudaEvent_t handle) {
  return *reinterpret_cast<StreamEvent*>(handle);
}

}  // namespace

void restart(Edit edit, Cycles watchdog) {
  call([&](Device& gpu) {
    gpu.fault.clear();
    gpu.edit = std::move(edit);
    gpu.executor.set_watchdog(watchdog);
    for (auto& [function, kernel] : gpu.kernels) kernel.program.reset();
    for (Image& image : gpu.images) image.module.reset();
  });
  last_error = cudaSuccess;
}

void start_profiling() {
  call([](Device& gpu) { gpu.profiles.emplace(); });
}

std::vector<Profile> stop_profiling() {
  std::vector<Profile> profiles;
  call([&](Device& gpu) { profiles = std::exchange(gpu.profiles, std::nullopt).value(); });
  return profiles;
}

// CUDA has named these functions and their parameters.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// What nvcc's generated code calls.

void** __cudaRegisterFatBinary(void* wrapper) {
  return reinterpret_cast<void**>(&device().images.emplace_back(Image{wrapper}));
}

void __cudaRegisterFatBinaryEnd(void** /*image*/) {}

void __cudaUnregisterFatBinary(void** /*image*/) {}

void __cudaRegisterFunction(void** image, const char* function, char*, const char* name, int, uint3*, uint3*, dim3*,
                            dim3*, int*) {
  device().kernels[function] = {reinterpret_cast<Image*>(image), name};
}

/// The host has no use for the device's constant tables.
void __cudaRegisterVar(void**, char*, char*, const char*, int, std::size_t, int, int) {}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes, cudaStream_t stream) {
  next_configuration = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes, void* stream) {
  *grid = next_configuration.grid;
  *block = next_configuration.block;
  *shared_bytes = next_configuration.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = next_configuration.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* function) {
  *kernel = function;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, std::size_t shared_bytes,
                               cudaStream_t stream) {
  return launch(kernel, grid, block, arguments, shared_bytes, stream);
}

/// What nvcc 12 calls in place of the last two.
cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, std::size_t shared_bytes,
                             cudaStream_t stream) {
  return launch(function, grid, block, arguments, shared_bytes, stream);
}

// The device.

cudaError_t cudaDriverGetVersion(int* version) {
  return cudaRuntimeGetVersion(version);
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int index) {
  return index == 0 ? cudaSuccess : last_error = cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  *properties = {};
  std::snprintf(properties->name, sizeof(properties->name), "PTX interpreter");
  properties->major = 9;
  return cudaSetDevice(index);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int index) {
  if (attribute != cudaDevAttrMemoryPoolsSupported) return last_error = cudaErrorInvalidValue;
  *value = 1;
  return cudaSetDevice(index);
}

// Errors.

cudaError_t cudaGetLastError() {
  call([](Device&) {});
  return std::exchange(last_error, cudaSuccess);
}

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "cudaSuccess";
    case cudaErrorInvalidConfiguration:
      return "cudaErrorInvalidConfiguration";
    case cudaErrorInvalidDevice:
      return "cudaErrorInvalidDevice";
    case cudaErrorInvalidResourceHandle:
      return "cudaErrorInvalidResourceHandle";
    case cudaErrorInvalidValue:
      return "cudaErrorInvalidValue";
    case cudaErrorLaunchFailure:
      return "cudaErrorLaunchFailure";
    case cudaErrorMemoryAllocation:
      return "cudaErrorMemoryAllocation";
    case cudaErrorNotReady:
      return "cudaErrorNotReady";
    default:
      return "cudaErrorUnknown";
  }
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == kFaulted ? device().fault.c_str() : cudaGetErrorName(error);
}

// Streams and events.

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned /*flags*/) {
  return call([&](Device& gpu) {
    const auto stream = std::make_shared<Stream>();
    *handle = reinterpret_cast<cudaStream_t>(stream.get());
    gpu.streams[*handle] = stream;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return call([&](Device& gpu) { gpu.finish(*gpu.streams.at(handle)); });
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return call([&](Device& gpu) {
    gpu.finish(*gpu.streams.at(handle));
    gpu.streams.erase(handle);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
  *handle = reinterpret_cast<cudaEvent_t>(new StreamEvent{(flags & cudaEventDisableTiming) == 0});
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t handle) {
  return call([&](Device&) { delete &event_of(handle); });
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t stream) {
  return call([&](Device& gpu) {
    const auto mark = event_of(handle).mark = std::make_shared<Mark>(Mark{gpu.streams.at(stream)});
    return gpu.enqueue(stream, [mark] {
      mark->is_reached = true;
      mark->seconds = mark->stream->seconds;
    });
  });
}

/// Each query lets the stream take one step, so that a loop of them ends.
cudaError_t cudaEventQuery(cudaEvent_t handle) {
  return call([&](Device& gpu) {
    const Mark* const mark = event_of(handle).mark.get();
    if (mark == nullptr) return cudaSuccess;
    if (!mark->is_reached && gpu.fault.empty()) gpu.step(*mark->stream);
    return mark->is_reached ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
  return call([&](Device& gpu) {
    const Mark* const mark = event_of(handle).mark.get();
    while (mark != nullptr && !mark->is_reached && gpu.fault.empty()) gpu.step(*mark->stream);
  });
}

/// Gives the modelled time of the kernels between the two events.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call([&](Device&) {
    for (const StreamEvent& event : {event_of(start), event_of(end)}) {
      if (!event.is_timed || !event.mark) return cudaErrorInvalidResourceHandle;
      if (!event.mark->is_reached) return cudaErrorNotReady;
    }
    *milliseconds = static_cast<float>(1e3 * (event_of(end).mark->seconds - event_of(start).mark->seconds));
    return cudaSuccess;
  });
}

// Memory.

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  return allocate(memory, bytes, false);
}

cudaError_t cudaMallocManaged(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return allocate(memory, bytes, false);
}

cudaError_t cudaMallocAsync(void** memory, std::size_t bytes, cudaStream_t /*stream*/) {
  return allocate(memory, bytes, false);
}

cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
  return allocate(memory, bytes, true);
}

cudaError_t cudaFree(void* memory) {
  return free_when_idle(memory, false);
}

cudaError_t cudaFreeHost(void* memory) {
  return free_when_idle(memory, true);
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
  return call([&](Device& gpu) {
    return gpu.enqueue(stream, [&gpu, memory] {
      if (!gpu.memory.free(memory)) throw Fault("memory is freed that is not allocated");
    });
  });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int index) {
  *pool = nullptr;
  return cudaSetDevice(index);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/, void* /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t bytes, cudaStream_t stream) {
  return call([&](Device& gpu) {
    return gpu.enqueue(stream, [=, &gpu] {
      gpu.check_range(memory, bytes);
      std::memset(memory, value, bytes);
    });
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return call([&](Device& gpu) {
    return gpu.enqueue(stream, [=, &gpu] {
      gpu.check_range(to, bytes);
      gpu.check_range(from, bytes);
      std::memcpy(to, from, bytes);
    });
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace pixeltrack::ptx

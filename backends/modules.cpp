#include "backends/modules.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> module_folders() {
  if (const char* named = std::getenv("PIXELTRACK_MODULE_PATH")) return {named};
  Dl_info symbol = {};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&load_module), &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  // The dynamic linker names a shared library but not the main program. So a name means that this code is in
  // libpixeltrack, and the modules' folder is beside it.
  if (object != nullptr && object->l_name[0] != '\0')
    return {fs::canonical(object->l_name).parent_path() / "pixeltrack"};
  const fs::path prefix = fs::canonical("/proc/self/exe").parent_path().parent_path();
  return {prefix / "lib/pixeltrack", prefix / PIXELTRACK_LIBDIR / "pixeltrack"};
}

}  // namespace

Runtime& load_module(const std::string& name) {
  const std::string file = "libpixeltrack-" + name + ".so";
  const std::vector<fs::path> folders = module_folders();
  for (const fs::path& folder : folders) {
    const fs::path path = folder / file;
    if (!fs::exists(path)) continue;
    void* const module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const entry = module == nullptr ? nullptr : dlsym(module, "pixeltrack_runtime");
    if (entry == nullptr) throw Error(fmt::format("cannot load its module: {}", dlerror()));
    Runtime* const runtime =
        reinterpret_cast<Runtime* (*)(const char*, std::size_t)>(entry)(PIXELTRACK_VERSION, kModuleStamp);
    if (runtime == nullptr) throw Error(fmt::format("{} is from another version of pixeltrack", path.string()));
    return *runtime;
  }
  throw Error(fmt::format("it was not built: there is no {}", (folders.front() / file).string()));
}

}  // namespace pixeltrack

// The shape of the source and of what is built from it.
#include <map>
#include <set>
#include <sstream>
#include <string_view>
#include <thread>

#include "engine/formats/conditions_files.h"
#include "engine/formats/event_files.h"
#include "pixeltrack/pixeltrack.h"
#include "tests/support/engine.h"
#include "tests/support/process.h"

namespace pixeltrack::test {
namespace {

using testing::HasSubstr;

/// The paths that a file includes in quotes.
std::vector<std::string> includes_of(const std::filesystem::path& file) {
  constexpr std::string_view kStart = "#include \"";
  std::vector<std::string> paths;
  std::istringstream lines(std::filesystem::is_regular_file(file) ? read_file(file) : "");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kStart))
      paths.push_back(line.substr(kStart.size(), line.find('"', kStart.size()) - kStart.size()));
  }
  return paths;
}

/// Adds the headers that a file includes, directly or through others.
void add_all_includes(const std::filesystem::path& file, std::set<std::string>& headers) {
  for (const std::string& header : includes_of(file)) {
    if (headers.insert(header).second) add_all_includes(source_path(header), headers);
  }
}

TEST(Source, TrackingIncludesNothingOfPhase1) {
  const auto phase1_headers = testing::Contains(testing::StartsWith("engine/phase1/"));
  for (const char* folder : {"engine/model", "engine/physics", "engine/kernels/tracking", "backends/cpu/tracking"}) {
    for (const auto& file : std::filesystem::recursive_directory_iterator(source_path(folder))) {
      std::set<std::string> headers;
      add_all_includes(file, headers);
      EXPECT_THAT(headers, testing::Not(phase1_headers)) << file;
    }
  }
  // This file reaches them only through other headers.
  std::set<std::string> of_front_end;
  add_all_includes(source_path("engine/kernels/raw/hit_kernels.h"), of_front_end);
  EXPECT_THAT(of_front_end, phase1_headers);
}

TEST(Source, IncludesPointOneWay) {
  const std::vector<std::string> on_the_engine = {"engine/system",     "engine/settings", "engine/formats",
                                                  "engine/conditions", "engine/phase1",   "engine/runtime",
                                                  "engine/catalogue",  "engine/monitor",  "backends/registry.h"};
  const std::map<std::string, std::vector<std::string>> may_include = {
      {"engine/include", {}},
      {"engine/model", {}},
      {"engine/system", {}},
      {"engine/physics", {}},
      {"engine/phase1", {"engine/physics"}},
      {"engine/conditions", {"engine/phase1"}},
      {"engine/settings", {"engine/system"}},
      {"engine/formats", {"engine/system", "engine/settings", "engine/conditions", "engine/phase1"}},
      {"engine/runtime", {"engine/conditions", "engine/physics", "engine/phase1"}},
      {"engine/monitor", {"engine/conditions", "engine/phase1", "engine/runtime"}},
      {"engine/catalogue", {"engine/system", "engine/settings", "engine/formats", "engine/monitor", "engine/runtime"}},
      {"engine/kernels", {"engine/physics", "engine/phase1"}},
      {"engine/device", {"engine/conditions", "engine/physics", "engine/kernels", "engine/runtime"}},
      {"backends", {"engine"}},
      {"client",
       {"engine/system", "engine/settings", "engine/formats", "engine/monitor/beam_fit.h",
        "engine/monitor/module_states.h", "engine/phase1/cms_errors.h", "proto"}},
      {"bindings", on_the_engine},
      {"client/local", on_the_engine},
      {"server", on_the_engine}};
  int checked = 0;
  for (auto [part, allowed] : may_include) {
    allowed.insert(allowed.end(), {part, "pixeltrack/", "engine/model"});
    if (part == "bindings") allowed.emplace_back("data/");
    if (part == "server") allowed.insert(allowed.end(), {"proto", "inference/"});
    for (const auto& file : std::filesystem::recursive_directory_iterator(source_path(part))) {
      if (part == "client" && file.path().parent_path().filename() == "local") continue;
      for (const std::string& header : includes_of(file)) {
        ++checked;
        const auto leads_to = [&](const std::string& prefix) { return header.starts_with(prefix); };
        EXPECT_TRUE(std::any_of(allowed.begin(), allowed.end(), leads_to)) << file << " includes " << header;
      }
    }
  }
  EXPECT_GT(checked, 100);
}

/// A stray copy of an inline function would crash old processors only.
TEST(Binary, HasAvxAndSse4OnlyInTheFunctionsThatAreChosenAtRunTime) {
#ifdef __clang__
  if (std::string_view(PIXELTRACK_SANITIZE).find("undefined") != std::string_view::npos) {
    GTEST_SKIP() << "clang's UBSan puts data among the code, which objdump reads as instructions";
  }
#endif
  const Outcome listing = run({"objdump", "--disassemble", "--no-show-raw-insn", program("standalone")});
  ASSERT_EQ(listing.status, 0) << listing.err;
  std::istringstream lines(listing.out);
  std::string function;
  std::set<std::string> with_avx512;
  std::set<std::string> with_avx;
  std::set<std::string> with_sse4;
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with(">:")) function = line;
    if (line.find("%zmm") != std::string::npos || line.find("%k") != std::string::npos) with_avx512.insert(function);
    if (line.find(":\tv") != std::string::npos) with_avx.insert(function);
    for (const char* mnemonic : {":\tblendv", ":\tpmaxsd", ":\tpmulld", ":\tpshufb", ":\tpinsrd", ":\tpextrd"}) {
      if (line.find(mnemonic) != std::string::npos) with_sse4.insert(function);
    }
  }
  const auto are_all = [](const auto& named) {
    return testing::AllOf(testing::Not(testing::IsEmpty()), testing::Each(named));
  };
  // Without optimisation Highway's functions are not inlined, but they too have a namespace for each instruction set.
  const auto is_of = [](const char* ours, const std::string& highways) {
    return testing::AnyOf(HasSubstr(ours), testing::ContainsRegex("<_ZNK?3hwy6N_" + highways));
  };
  const auto is_of_avx512 = testing::AnyOf(is_of("6avx512", "AVX3"), is_of("12avx512_vbmi2", "AVX3_DL"));
  EXPECT_THAT(with_avx512, are_all(is_of_avx512));
  EXPECT_THAT(with_avx, are_all(testing::AnyOf(is_of("4avx2", "AVX2"), is_of_avx512)));
  EXPECT_THAT(with_sse4, are_all(is_of("4sse4", "SSE4")));
}

TEST(Library, ServesSeveralThreadsAtOnce) {
  const TemporaryFolder folder;
  write_conditions(folder.path(), nominal());
  const RawEvent raw = simulate({.pileup = 5});
  const Reconstructor reconstructor({.data = folder.path(), .backend = "cpu"});
  std::array<Result, 4> results;
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Result& result : results) {
      threads.emplace_back([&] {
        for (int i = 0; i < 5; ++i) reconstructor.reconstruct({.fragments = raw.fragments()}, result);
      });
    }
  }
  for (const Result& result : results) EXPECT_TRUE(identical(result, Engine()(raw, {})));
}

TEST(Library, AnOutsideProjectBuildsAgainstTheInstalledOne) {
  if (!std::string(PIXELTRACK_SANITIZE).empty()) GTEST_SKIP() << "a plain program cannot load a sanitized library";
  const TemporaryFolder folder;
  for (const std::vector<std::string>& step : std::vector<std::vector<std::string>>{
           {PIXELTRACK_CMAKE, "--install", build_path(""), "--prefix", folder / "prefix"},
           {PIXELTRACK_CMAKE, "-S", source_path("tests/engine/consumer"), "-B", folder / "build", "-G",
            PIXELTRACK_GENERATOR, "-DCMAKE_PREFIX_PATH=" + (folder / "prefix").string()},
           {PIXELTRACK_CMAKE, "--build", folder / "build"},
           {folder / "prefix/bin/pixeltrack-sim", "--output", folder / "data", "--events", "1", "--pileup", "5"}}) {
    const Outcome outcome = run(step);
    ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }
  const Counts counts = Engine()(read_events(folder / "data").front()).counts;
  EXPECT_EQ(run({folder / "build/count_tracks", folder / "data"}).out,
            std::to_string(counts.tracks) + " tracks, " + std::to_string(counts.vertices) + " vertices\n");
  EXPECT_EQ(run({folder / "prefix/bin/pixeltrack-standalone", "--list-backends"}).out.find("stdpar   available") !=
                std::string::npos,
            std::filesystem::exists(build_path("lib/pixeltrack/libpixeltrack-stdpar.so")));
  EXPECT_THAT(run({folder / "build/count_tracks", folder / "none"}).err, HasSubstr("fedIds.bin: cannot open it"));
}

}  // namespace
}  // namespace pixeltrack::test

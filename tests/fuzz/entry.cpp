// Usage: fuzzer --target=pipeline|files|requests|shared [LIBFUZZER_FLAG...] CORPUS_FOLDER | INPUT_FILE
//
// A folder gets the target's seeds first. One that does not exist is made.
#include <cstdlib>
#include <iostream>

#include "tests/fuzz/target.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::fuzz {
namespace {

Target& chosen_target(std::string_view flag = {}) {
  static const std::unique_ptr<Target> target = [flag] {
    if (flag == "--target=pipeline") return make_pipeline_target();
    if (flag == "--target=files") return make_files_target();
    if (flag == "--target=shared") return make_shared_target();
    require(flag == "--target=requests", "the first flag must be --target=pipeline, files, requests or shared");
    return make_requests_target();
  }();
  return *target;
}

}  // namespace

std::vector<RawEvent> small_events() {
  std::vector<RawEvent> events;
  for (const int muons : {1, 4, 12}) {
    events.push_back(test::simulate({.pileup = 0, .hard_collision = false, .gun = {.muons = muons}}));
  }
  // Only the tracks of one collision make a vertex.
  events.push_back(test::simulate({.pileup = 0}));
  return events;
}

void require(bool condition, std::string_view complaint) {
  if (condition) return;
  std::cerr << complaint << '\n';
  std::abort();
}

}  // namespace pixeltrack::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
  const pixeltrack::fuzz::Target& target = pixeltrack::fuzz::chosen_target(*count > 1 ? (*words)[1] : "");
  const std::filesystem::path corpus = (*words)[*count - 1];
  if (corpus.string().starts_with('-') || std::filesystem::is_regular_file(corpus)) return 0;
  std::filesystem::create_directories(corpus);
  int number = 0;
  for (const std::string& seed : target.seeds()) {
    pixeltrack::test::write_file(corpus / ("seed-" + std::to_string(++number)), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  pixeltrack::fuzz::chosen_target().run(pixeltrack::fuzz::Input({bytes, size}));
  return 0;
}
// NOLINTEND(readability-identifier-naming)

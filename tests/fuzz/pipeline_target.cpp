// Feeds any fragments to the whole reconstruction. Two back ends or instruction sets must give the same bits.
//
// An input is a byte of choices, and then for each fragment: its FED's index, whether it comes with frames of its
// own, its size, and its bytes.
#include "data/raw_encoder.h"
#include "tests/fuzz/target.h"
#include "tests/support/engine.h"

namespace pixeltrack::fuzz {
namespace {

constexpr std::size_t kFrameBytes = 8;

/// Low limits let small inputs reach them.
Settings settings_for(const std::string& backend, const std::string& instruction_set, bool other_methods) {
  Settings settings;
  settings.runtime.backend = backend;
  settings.runtime.instruction_set = instruction_set;
  settings.limits = {.hits = 3000, .links = 5000, .ntuplets = 3000};
  if (other_methods) {
    settings.reconstruction.ideal_conditions = false;
    settings.reconstruction.fit = {.method = FitMethod::kRiemann, .max_hits = 5};
    settings.reconstruction.vertices = {.method = VertexMethod::kIterative, .min_hits = 3};
  }
  return settings;
}

RawEvent take_event(Input& input) {
  RawEvent raw;
  while (!input.rest().empty()) {
    const std::uint32_t fed = kFirstFed + input.take<std::uint8_t>();
    const bool has_frames = (input.take<std::uint8_t>() & 1) != 0;
    const std::string_view bytes = input.take_bytes(input.take<std::uint16_t>());
    if (has_frames) {
      raw.add(fed, std::as_bytes(std::span(bytes)));
    } else {
      std::vector<std::uint32_t> words;
      for (Input payload(bytes); !payload.rest().empty();) words.push_back(payload.take<std::uint32_t>());
      raw.add(fed, sim::make_fragment(fed, words));
    }
  }
  return raw;
}

class PipelineTarget : public Target {
 public:
  std::vector<std::string> seeds() const override {
    std::vector<std::string> inputs;
    for (const RawEvent& event : small_events()) {
      for (const std::uint8_t choices : {0x00, 0x0F, 0xF7, 0xFF}) {
        const bool has_frames = choices == 0;
        std::string& input = inputs.emplace_back(bytes_of(choices));
        for (const auto& [fed, all] : event.fragments()) {
          if (all.size() == 2 * kFrameBytes) continue;
          const auto bytes = has_frames ? all : all.subspan(kFrameBytes, all.size() - 2 * kFrameBytes);
          input +=
              bytes_of<std::uint8_t>(fed - kFirstFed) + bytes_of(has_frames) + bytes_of<std::uint16_t>(bytes.size());
          input.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
        }
      }
    }
    return inputs;
  }

  void run(Input input) override {
    const unsigned choices = input.take<std::uint8_t>();
    const Products products = {(choices & 1) != 0, (choices & 2) != 0, (choices & 4) != 0};
    const Engines& engines = (choices & 8) != 0 ? other_methods_ : default_methods_;
    // The kernels take much longer, and so get few of the inputs.
    const test::Engine& other = choices >> 4 == 0xF ? engines.kernels : engines.scalar;
    const RawEvent raw = take_event(input);
    const Result result = engines.best(raw, products);
    require(result.status == Status::kOk || result.status == Status::kTooBusy, result.message);
    const testing::AssertionResult same = test::identical(result, other(raw, products));
    require(static_cast<bool>(same), same.message());
  }

 private:
  struct Engines {
    explicit Engines(bool other_methods)
        : best(test::nominal(), settings_for("cpu", "auto", other_methods)),
          scalar(test::nominal(), settings_for("cpu", "scalar", other_methods)),
          kernels(test::nominal(), settings_for("checked", "auto", other_methods)) {}

    test::Engine best;
    test::Engine scalar;
    test::Engine kernels;
  };

  Engines default_methods_{false};
  Engines other_methods_{true};
};

}  // namespace

std::unique_ptr<Target> make_pipeline_target() {
  return std::make_unique<PipelineTarget>();
}

}  // namespace pixeltrack::fuzz

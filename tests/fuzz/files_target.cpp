// Feeds any content to the file readers. Each must throw `Error`, or give something that an event can be reconstructed
// with.
//
// An input is a byte that picks the file, and then the file's content. For the large files, the content is instead a
// count of bytes to cut off a valid file, and then changes to that file, each an offset and four bytes.
#include <algorithm>
#include <array>

#include "engine/formats/conditions_files.h"
#include "engine/formats/event_files.h"
#include "engine/formats/frd_files.h"
#include "engine/formats/frd_layout.h"
#include "engine/formats/hit_file.h"
#include "engine/formats/saved_event.h"
#include "engine/formats/trackml.h"
#include "engine/settings/settings_file.h"
#include "tests/fuzz/target.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::fuzz {
namespace {

constexpr std::size_t kLargeFile = 100'000;
constexpr const char* kPayloadFile = "frd-payload";

class FilesTarget : public Target {
 public:
  FilesTarget() : event_(small_events().back()) {
    write_conditions(folder_.path(), test::nominal());
    {
      OutputFile raw(folder_ / kRawFileName);
      write_event(raw, small_events().front().fragments().first(3));
      raw.close();
    }
    write_frd_files();
    write_expected_counts(folder_.path(), std::array{test::Engine()(event_).counts});
    test::write_file(folder_ / kSavedEventFile, format_saved_event({}));
    test::write_file(folder_ / "hits.csv",
                     "event,hit,module,x,y,z,var_x,var_y\n1,1,7,3,0,1,1e-6,1e-6\n1,0,99,7,0,2,1e-6,1e-6\n");
    {
      OutputFile hits(folder_ / kSavedHitsFile);
      write_saved_hits(hits, OwnedHits{.module = {7}, .x = {3}}.view());
      hits.close();
    }
    test::write_file(folder_ / "preset.toml", "reconstruction.quadruplets = true\n");
    test::write_file(folder_ / kSavedSettingsFile, format_settings({}) + R"(
      [[conditions]]
      name = "early"
      folder = "."
      last_run = 7
      [[presets]]
      name = "other"
      file = "preset.toml")");
    write_other_detectors();
    for (const auto& file : std::filesystem::recursive_directory_iterator(folder_.path())) {
      if (file.is_regular_file()) files_.push_back({file.path(), test::read_file(file)});
    }
    std::sort(files_.begin(), files_.end(), [](const File& a, const File& b) { return a.path < b.path; });
    // The seeds must get past the readers.
    for (const File& file : files_) read(file.path);
  }

  std::vector<std::string> seeds() const override {
    std::vector<std::string> inputs;
    for (const File& file : files_) {
      inputs.push_back(bytes_of<std::uint8_t>(inputs.size()) +
                       (file.valid.size() < kLargeFile ? file.valid : std::string(9, 0)));
    }
    return inputs;
  }

  void run(Input input) override {
    const File& file = files_[input.take<std::uint8_t>() % files_.size()];
    // Settings can name other files, and must not name any beyond this folder.
    if (file.path.extension() == ".toml" && input.rest().find_first_of("/\\") != std::string::npos) return;
    test::write_file(file.path, file.valid.size() < kLargeFile ? input.rest() : changed(file.valid, input));
    try {
      read(file.path);
    } catch (const Error& error) {
      require(std::string_view(error.what()).find(folder_.path().string()) != std::string::npos,
              std::string("the message names no file: ") + error.what());
    }
    test::write_file(file.path, file.valid);
  }

 private:
  struct File {
    std::filesystem::path path;
    std::string valid;
  };

  /// A changed payload would never get past its checksum, so `kPayloadFile` holds one that is given its header later.
  void write_frd_files() const {
    const RawEvent whole = small_events().front();
    RawEvent event;
    for (const Fragment& fragment : whole.fragments().first(3)) event.add(fragment.fed, fragment.bytes);
    FrdFileWriter frd(folder_ / "events.raw", {7, 1});
    frd.write(event);
    frd.write({});
    frd.close();
    OutputFile payload(folder_ / kPayloadFile);
    payload.write_array(event.bytes());
    payload.close();
  }

  void read_frd_payload(const std::string& payload) const {
    const auto bytes = std::as_bytes(std::span(payload));
    OutputFile file(folder_ / "payload.raw");
    file.write(frd::EventHeader{5, 0, 7, 1, 1, static_cast<std::uint32_t>(bytes.size()), frd::checksum(bytes)});
    file.write_array(bytes);
    file.close();
    FrdEvent event;
    require(FrdFileReader(folder_ / "payload.raw").read(event), "the file has an event");
    require(event.raw.bytes().size() <= (event.error.empty() ? bytes.size() : 0), "fragments come from the payload");
  }

  void write_other_detectors() const {
    std::filesystem::create_directory(folder_ / "other");
    test::write_file(folder_ / "other/detector.toml", R"(
      version = 1
      name = "toy"
      tesla = 2
      layers = [
        {kind = "barrel", radius = 3, half_length = 9, ladders = 8, modules_per_ladder = 2, unreliable_sizes = [1]},
        {kind = "disk", z = [20, -20], inner_radius = 3, outer_radius = 9, rings = [8, 12], sigma = [0.001, 0.002]},
        {kind = "disk", modules = [[0, 0, 9, 1, 0, 0, 0, 1, 0]], module_size = [2, 3], material = 0.01},
      ])");
    test::write_file(folder_ / "other/detectors.csv",
                     "volume_id,layer_id,module_id,cx,cy,cz,rot_xu,rot_yu,rot_zu,rot_xv,rot_yv,rot_zv\n"
                     "8,2,1,32,0,0,0,1,0,0,0,1\n13,2,1,260,0,0,0,1,0,0,0,1\n");
    test::write_file(folder_ / "other/event000000001-hits.csv",
                     "hit_id,x,y,z,volume_id,layer_id,module_id\n5,32,1,2,8,2,1\n3,260,1,2,13,2,1\n");
    test::write_file(folder_ / "other/event000000001-cells.csv", "hit_id,ch1\n5,7\n5,9\n");
  }

  static std::string changed(std::string content, Input changes) {
    content.resize(content.size() - changes.take<std::uint8_t>());
    while (!changes.rest().empty()) {
      const std::size_t place = changes.take<std::uint32_t>() % (content.size() / 4) * 4;
      changes.take_bytes(4).copy(&content[place], 4);
    }
    return content;
  }

  void read(const std::filesystem::path& file) const {
    const std::string name = file.filename();
    if (name == "detector.toml") {
      read_conditions(file.parent_path());
    } else if (file.parent_path().filename() == "other") {
      OwnedEvent event;
      require(TrackmlReader(file.parent_path(), {}).read(event), "the folder has an event");
    } else if (name == kRawFileName) {
      read_events(folder_.path());
    } else if (name == "events.raw") {
      FrdFileReader reader(file);
      for (FrdEvent event; reader.read(event);) require(reader.bytes_read() <= file_size(file), "it reads no more");
    } else if (name == kPayloadFile) {
      read_frd_payload(test::read_file(file));
    } else if (name == "hits.csv") {
      HitFileReader reader(file);
      for (OwnedEvent event; reader.read(event);) require(!event.hits->module.empty(), "an event must have rows");
    } else if (name == kSavedHitsFile) {
      read_saved_hits(folder_.path());
    } else if (name == kSavedEventFile) {
      read_saved_event(folder_.path());
    } else if (name.ends_with(".toml")) {
      Settings settings = test::cpu_settings();
      settings.reconstruction = read_settings(file).reconstruction;
      reconstruct(test::nominal(), settings);
    } else if (name == "digicluster.bin" || name == "tracks.bin" || name == "vertices.bin") {
      Validator(folder_.path(), 1).check(0, {});
    } else {
      reconstruct(read_conditions(folder_.path()), test::cpu_settings());
    }
  }

  void reconstruct(const Conditions& conditions, Settings settings) const {
    settings.limits.links = settings.limits.ntuplets = 20'000;
    const Result result = test::Engine(conditions, settings)(event_);
    require(result.status == Status::kOk || result.status == Status::kTooBusy, result.message);
  }

  RawEvent event_;
  test::TemporaryFolder folder_;
  std::vector<File> files_;
};

}  // namespace

std::unique_ptr<Target> make_files_target() {
  return std::make_unique<FilesTarget>();
}

}  // namespace pixeltrack::fuzz

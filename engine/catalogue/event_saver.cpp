#include "engine/catalogue/event_saver.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "engine/formats/event_files.h"
#include "engine/formats/owned_event.h"
#include "engine/formats/saved_event.h"
#include "engine/model/results.h"
#include "engine/settings/classifier_file.h"
#include "engine/settings/settings_file.h"

namespace pixeltrack {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinished = ".unfinished-";

/// The size of the event's raw.bin and hits.bin.
std::size_t input_bytes(const Event& event) {
  std::size_t bytes = sizeof(std::uint32_t);
  for (const Fragment& fragment : event.fragments) bytes += 2 * sizeof(std::uint32_t) + fragment.bytes.size();
  return bytes + (event.hits ? saved_hits_bytes(*event.hits) : 0);
}

std::int64_t bytes_in(const fs::path& folder) {
  std::int64_t bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    std::error_code not_a_file;
    const std::uintmax_t size = entry.file_size(not_a_file);
    if (!not_a_file) bytes += static_cast<std::int64_t>(size);
  }
  return bytes;
}

/// Removes unfinished folders, which a process leaves if it is killed while it writes. A folder under an hour old is
/// spared, since another server may still be writing it.
void remove_abandoned(const fs::path& folder) {
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(1);
  for (const auto& entry : fs::directory_iterator(folder)) {
    std::error_code gone;
    if (entry.path().filename().string().starts_with(kUnfinished) && entry.last_write_time(gone) < long_ago) {
      fs::remove_all(entry, gone);
    }
  }
}

/// Writes a file and syncs it to disk, lest a crash of the machine leave a finished folder with empty files.
template <class Write>
void write_durably(const fs::path& path, Write write) {
  OutputFile file(path);
  write(file);
  file.close();
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const int error = descriptor >= 0 && fsync(descriptor) == 0 ? 0 : errno;
  if (descriptor >= 0) close(descriptor);
  if (error != 0) throw std::system_error(error, std::generic_category(), path.string());
}

}  // namespace

struct EventSaver::Waiting {
  OwnedEvent input;
  SavedEvent description;
  ConditionsSource conditions;
  ReconstructionSettings reconstruction;
};

EventSaver::EventSaver(Options options, const Settings& settings) : options_(std::move(options)) {
  settings_.limits = settings.limits;
  settings_.runtime = settings.runtime;
  thread_ = std::thread([this] { write_until_stopped(); });
}

EventSaver::~EventSaver() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void EventSaver::save(const Event& event, const Result& result, const NamedSetup& setup, RunTime time,
                      std::uint64_t event_number) noexcept {
  try {
    // The event is copied under the lock, so that the limits on waiting events hold exactly. This delays only other
    // events that are being saved.
    const std::lock_guard lock(mutex_);
    if (waiting_.size() >= kMostWaitingEvents || waiting_bytes_ >= kMostWaitingBytes) {
      throw Error("events fail faster than they can be written");
    }
    auto copy = std::make_unique<Waiting>(Waiting{{},
                                                  {time,
                                                   event.beam_spot,
                                                   event.products,
                                                   std::to_string(event_number),
                                                   setup.preset.name,
                                                   std::string(name(result.status)),
                                                   result.message,
                                                   event.hits.has_value(),
                                                   {event.regions.begin(), event.regions.end()}},
                                                  static_cast<const ConditionsSource&>(setup.conditions),
                                                  setup.preset.reconstruction});
    for (const Fragment& fragment : event.fragments) copy->input.raw.add(fragment.fed, fragment.bytes);
    if (event.hits) copy->input.hits = OwnedHits::copy_of(*event.hits);
    waiting_.push_back(std::move(copy));
    waiting_bytes_ += input_bytes(event);
    changed_.notify_one();
  } catch (const std::exception& error) {
    if (options_.on_outcome) options_.on_outcome(false, cause_of(error));
  }
}

void EventSaver::write_until_stopped() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const std::unique_ptr<Waiting> event = std::move(waiting_.front());
    waiting_.pop_front();
    waiting_bytes_ -= input_bytes(event->input.view());
    lock.unlock();

    bool saved = false;
    std::string detail;
    try {
      detail = write(*event).string();
      saved = true;
    } catch (const std::exception& error) {
      detail = cause_of(error);
    }
    if (options_.on_outcome) options_.on_outcome(saved, detail);
  }
}

fs::path EventSaver::write(const Waiting& event) {
  const Event input = event.input.view();
  Settings settings = settings_;
  settings.reconstruction = event.reconstruction;
  settings.conditions = {event.conditions};
  std::string weights_text;
  if (settings.reconstruction.classifier.has_weights) {
    weights_text = format_network(settings.reconstruction.network);
    settings.reconstruction.weights_file = kSavedWeightsFile;
  }
  const std::string settings_text = format_settings(settings);
  const std::string event_text = format_saved_event(event.description);
  const auto bytes =
      static_cast<std::int64_t>(input_bytes(input) + settings_text.size() + event_text.size() + weights_text.size());
  fs::create_directories(options_.folder);
  if (!has_room(bytes)) {
    throw Error(fmt::format("{} holds {} bytes, and {} more would exceed its cap of {}", options_.folder.string(),
                            bytes_on_disk_, bytes, options_.max_bytes));
  }

  // The random part keeps the name unique among servers that share a folder, and when a client sends an event again.
  const std::string name =
      fmt::format("run{}-lumi{}-event{}-{:08x}", event.description.time.run, event.description.time.lumisection,
                  event.description.event, std::random_device()());
  const fs::path unfinished = options_.folder / (std::string(kUnfinished) + name);
  try {
    write_durably(unfinished / kRawFileName, [&](OutputFile& file) { write_event(file, input.fragments); });
    if (input.hits) {
      write_durably(unfinished / kSavedHitsFile, [&](OutputFile& file) { write_saved_hits(file, *input.hits); });
    }
    if (!weights_text.empty()) {
      write_durably(unfinished / kSavedWeightsFile, [&](OutputFile& file) { file.write_text(weights_text); });
    }
    write_durably(unfinished / kSavedSettingsFile, [&](OutputFile& file) { file.write_text(settings_text); });
    write_durably(unfinished / kSavedEventFile, [&](OutputFile& file) { file.write_text(event_text); });
    fs::rename(unfinished, options_.folder / name);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(unfinished, ignored);
    throw;
  }
  bytes_on_disk_ += bytes;
  return options_.folder / name;
}

/// Adds up the folder's size afresh now and then, to see what an operator has cleared away or another server has added.
bool EventSaver::has_room(std::int64_t bytes) {
  const auto start = std::chrono::steady_clock::now();
  if (start >= next_count_) {
    remove_abandoned(options_.folder);
    bytes_on_disk_ = bytes_in(options_.folder);
    // However many files there are, counting takes at most a hundredth of the time.
    next_count_ = start + 100 * (std::chrono::steady_clock::now() - start);
  }
  return bytes_on_disk_ + bytes <= options_.max_bytes;
}

}  // namespace pixeltrack

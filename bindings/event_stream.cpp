#include "bindings/event_stream.h"

#include <fmt/core.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <utility>

#include "bindings/result_columns.h"
#include "bindings/without_gil.h"
#include "engine/model/columns.h"
#include "engine/model/results.h"

namespace pixeltrack::python {
namespace {

/// The longest that a finished result or a Ctrl-C goes unnoticed.
constexpr std::chrono::milliseconds kLongestSleep(20);

/// Views data that cannot change where it is, and copies any other, since the caller may fill its buffer anew while a
/// worker reads it. `owners` gets the object that keeps the bytes alive.
std::span<const std::byte> stable_bytes(nb::handle data, std::vector<nb::object>& owners) {
  if (PyBytes_Check(data.ptr())) {
    owners.push_back(nb::borrow(data));
    return std::as_bytes(std::span(PyBytes_AS_STRING(data.ptr()), PyBytes_GET_SIZE(data.ptr())));
  }
  if (PyMemoryView_Check(data.ptr())) {
    // A view of our own holds the memory even if the caller releases the view that it gave.
    nb::object own = nb::steal(PyMemoryView_FromObject(data.ptr()));
    if (!own.is_valid()) throw nb::python_error();
    const Py_buffer& view = *PyMemoryView_GET_BUFFER(own.ptr());
    if (view.obj != nullptr && PyBytes_Check(view.obj) && PyBuffer_IsContiguous(&view, 'C') != 0) {
      owners.push_back(std::move(own));
      return {static_cast<const std::byte*>(view.buf), static_cast<std::size_t>(view.len)};
    }
  }
  if (PyObject_CheckBuffer(data.ptr()) == 0) {
    nb::raise_type_error("a fragment's data must be bytes, not %s.", nb::inst_name(data).c_str());
  }
  const nb::bytes copy(data);
  owners.push_back(copy);
  return {static_cast<const std::byte*>(copy.data()), copy.size()};
}

/// Python's `HitInput` has made its columns read-only, and of the right types.
HitInput view_hits(nb::handle given, std::vector<nb::object>& owners) {
  HitInput hits;
  hits.from_beam_spot = static_cast<bool>(nb::bool_(given.attr("from_beam_spot")));
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    using Column = nb::ndarray<const columns::WireOf<decltype(column)>, nb::ndim<1>, nb::c_contig>;
    const nb::object& owner = owners.emplace_back(given.attr(std::string(column.name).c_str()));
    const auto array = nb::cast<Column>(owner, false);
    column.value(hits) = {array.data(), array.size()};
  });
  return hits;
}

double seconds_of(Job::Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace

std::vector<Region> regions_of(nb::handle event) {
  std::vector<Region> regions;
  for (const nb::handle region : nb::object(event.attr("regions"))) {
    const auto numbers = nb::cast<std::array<float, 6>>(region);
    regions.push_back({numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5]});
  }
  return regions;
}

std::optional<BeamSpot> beam_spot_of(nb::handle event) {
  const nb::object given = event.attr("beam_spot");
  if (given.is_none()) return std::nullopt;
  std::vector<float> numbers;
  for (const nb::handle number : given) numbers.push_back(static_cast<float>(static_cast<double>(nb::float_(number))));
  numbers.resize(8);  // the shape may be left out
  return BeamSpot{numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5], numbers[6], numbers[7]};
}

RunTime run_time_of(nb::handle event) {
  return {nb::cast<std::uint32_t>(event.attr("run")), nb::cast<std::uint32_t>(event.attr("lumisection"))};
}

class EventStream::EventJob final : public Job {
 public:
  explicit EventJob(EventStream& stream) : stream_(stream) {}

  void read(nb::handle given) {
    fragments_.clear();
    owners_.clear();
    for (const nb::handle pair : nb::object(given.attr("fragments"))) {
      const auto [fed, data] = nb::cast<std::pair<std::uint32_t, nb::object>>(pair);
      fragments_.push_back({fed, stable_bytes(data, owners_)});
    }
    regions_ = regions_of(given);
    event = {.fragments = fragments_, .beam_spot = beam_spot_of(given), .products = stream_.products_};
    event.regions = regions_;
    if (const nb::object hits = given.attr("hits"); !hits.is_none()) event.hits = view_hits(hits, owners_);
  }

  bool is_cancelled() const override { return stream_.is_closed_; }

  void finish() override {
    try {
      if (result.status == Status::kOk && !is_cancelled()) {
        watch_charges();
        columns_.emplace(result);
      }
    } catch (const std::bad_alloc& error) {
      refuse(result, Status::kFailed, cause_of(error));
    }
    // The lock is held for the notification too, because the stream may be destroyed as soon as Python wakes.
    const std::lock_guard lock(stream_.mutex_);
    is_finished = true;
    if (--stream_.unfinished_ <= stream_.wake_at_) stream_.progress_.notify_one();
  }

  nb::tuple take_outcome() {
    owners_.clear();
    if (result.status != Status::kOk) return nb::make_tuple(name(result.status), result.message);
    const BeamSpot& spot = result.beam_spot;
    nb::dict parts = columns_->take_arrays();
    parts["conditions"] = named_setup().conditions.name;
    parts["conditions_hash"] = named_setup().conditions.hash;
    parts["preset"] = named_setup().preset.name;
    parts["preset_hash"] = named_setup().preset.hash;
    parts["counts"] = list_counts(result.counts);
    parts["beam_spot"] =
        nb::make_tuple(spot.x, spot.y, spot.z, spot.sigma_x, spot.sigma_y, spot.sigma_z, spot.dx_dz, spot.dy_dz);
    parts["field"] = result.field;

    parts["tables"] = columns_->take_tables();
    parts["wait_seconds"] = seconds_of(waited);
    parts["work_seconds"] = seconds_of(worked);
    return nb::make_tuple(name(result.status), parts);
  }

  bool is_finished = false;

 private:
  const NamedSetup& named_setup() const { return static_cast<const NamedSetup&>(*setup); }

  void watch_charges() const {
    if (!named_setup().charge_watch || event.hits || !named_setup().charge_watch->is_due()) return;
    if (const auto warning = named_setup().charge_watch->check(fragments_)) {
      stream_.preset_->engine().warn(fmt::format("with the preset `{}`, {}.", named_setup().preset.name, *warning));
    }
  }

  EventStream& stream_;
  std::vector<Fragment> fragments_;
  std::vector<Region> regions_;
  std::vector<nb::object> owners_;  ///< of the memory that `event` views
  std::optional<ResultColumns> columns_;
};

EventStream::EventStream(std::shared_ptr<PresetOnEngine> preset, const Products& products,
                         std::optional<double> budget_seconds)
    : preset_(std::move(preset)), products_(products) {
  preset_->engine().refuse_if_forked();
  if (budget_seconds) budget_ = std::chrono::ceil<Job::Clock::duration>(std::chrono::duration<double>(*budget_seconds));
}

EventStream::~EventStream() {
  close();
}

void EventStream::submit(nb::handle event) {
  if (spare_.empty()) spare_.push_back(std::make_unique<EventJob>(*this));
  EventJob& job = *spare_.back();
  job.read(event);
  const RunTime time = run_time_of(event);
  job.setup = preset_->find(time);
  job.is_finished = job.setup == nullptr;
  if (job.is_finished) refuse(job.result, Status::kNoConditions, preset_->why_not_found(time));
  jobs_.push_back(std::move(spare_.back()));
  spare_.pop_back();
  if (job.is_finished) return;

  if (budget_) job.deadline = Job::Clock::now() + *budget_;
  {
    const std::lock_guard lock(mutex_);
    ++unfinished_;
  }
  preset_->engine().scheduler().submit(job);
}

nb::tuple EventStream::take() {
  if (jobs_.empty() || is_closed_) throw std::logic_error("no event is in flight.");
  wait_for_oldest();
  spare_.push_back(std::move(jobs_.front()));
  jobs_.pop_front();
  return spare_.back()->take_outcome();
}

// Each waking takes a core from a worker, so Python sleeps until half of the jobs are done, and then takes them all.
void EventStream::wait_for_oldest() {
  const EventJob& oldest = *jobs_.front();
  std::unique_lock lock(mutex_);
  while (!oldest.is_finished) {
    preset_->engine().refuse_if_forked();
    wake_at_ = jobs_.size() / 2;
    {
      const WithoutGil released;
      progress_.wait_for(lock, kLongestSleep, [&] { return oldest.is_finished && unfinished_ <= wake_at_; });
      wake_at_ = 0;
      lock.unlock();  // before the GIL is waited for, or else the workers would wait for the GIL too
    }
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    lock.lock();
  }
}

void EventStream::close() {
  if (is_closed_.exchange(true) || preset_->engine().is_forked()) return;
  const WithoutGil released;
  std::unique_lock lock(mutex_);
  progress_.wait(lock, [this] { return unfinished_ == 0; });
}

}  // namespace pixeltrack::python

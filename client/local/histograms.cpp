#include "client/local/histograms.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>

#include "engine/system/binary_file.h"

namespace pixeltrack {

void Histograms::Histogram::fill(double value) {
  const auto bins = static_cast<double>(counts_.size() - 2);
  const double bin = std::clamp(std::floor((value - low_) * bins / (high_ - low_)), -1., bins);
  ++counts_[static_cast<std::size_t>(bin + 1)];
}

std::string Histograms::Histogram::format() const {
  return fmt::format("{} {:g} {:g} {}", counts_.size(), low_, high_, fmt::join(counts_, " "));
}

Histograms::Histograms()
    : histograms_{
          {"digi_n", {100, 0, 1e5}},
          {"digi_adc", {250, 0, 5e4}},
          {"module_n", {100, 1500, 2000}},
          {"cluster_n", {200, 5000, 25000}},
          {"cluster_per_module_n", {110, 0, 110}},
          {"hit_n", {200, 5000, 25000}},
          {"hit_lx", {200, -1, 1}},
          {"hit_ly", {800, -4, 4}},
          {"hit_lex", {100, 0, 5e-5}},
          {"hit_ley", {100, 0, 1e-4}},
          {"hit_gx", {200, -20, 20}},
          {"hit_gy", {200, -20, 20}},
          {"hit_gz", {600, -60, 60}},
          {"hit_gr", {200, 0, 20}},
          {"hit_charge", {400, 0, 4e6}},
          {"hit_sizex", {800, 0, 800}},
          {"hit_sizey", {800, 0, 800}},
          {"track_n", {150, 0, 15000}},
          {"track_nhits", {3, 3, 6}},
          {"track_chi2", {100, 0, 40}},
          {"track_pt", {400, 0, 400}},
          {"track_eta", {100, -3, 3}},
          {"track_phi", {100, -3.15, 3.15}},
          {"track_tip", {100, -1, 1}},
          {"track_tip_zoom", {100, -0.05, 0.05}},
          {"track_zip", {100, -15, 15}},
          {"track_zip_zoom", {100, -0.1, 0.1}},
          {"track_quality", {6, 0, 6}},
          {"vertex_n", {60, 0, 60}},
          {"vertex_z", {100, -15, 15}},
          {"vertex_chi2", {100, 0, 40}},
          {"vertex_ndof", {170, 0, 170}},
          {"vertex_pt2", {100, 0, 4000}},
      } {}

template <class Rows, class Value>
void Histograms::fill(std::string_view name, const Rows& rows, Value value) {
  Histogram& histogram = histograms_.at(name);
  for (const auto& row : rows) histogram.fill(static_cast<double>(std::invoke(value, row)));
}

void Histograms::fill(const Result& result) {
  const std::span counts(&result.counts, 1);
  fill("digi_n", counts, &Counts::words);
  fill("module_n", counts, &Counts::modules);
  fill("cluster_n", counts, &Counts::hits);
  fill("hit_n", counts, &Counts::hits);
  fill("track_n", counts, &Counts::tracks);
  fill("vertex_n", counts, &Counts::vertices);
  fill("digi_adc", result.pixels, &Pixel::charge);

  std::map<int, int> hits_in_module;
  for (const Pixel& pixel : result.pixels) hits_in_module.try_emplace(pixel.module, 0);
  for (const Hit& hit : result.hits) ++hits_in_module[hit.module];
  fill("cluster_per_module_n", hits_in_module, [](const auto& module) { return module.second; });

  fill_hits(result.hits);
  std::vector<Track> good;
  std::copy_if(result.tracks.begin(), result.tracks.end(), std::back_inserter(good),
               [](const Track& track) { return track.quality == Quality::kGood; });
  fill_tracks(good);
  fill("vertex_z", result.vertices, &Vertex::z);
  fill("vertex_chi2", result.vertices, &Vertex::chi2);
  fill("vertex_ndof", result.vertices, &Vertex::ndof);
  fill("vertex_pt2", result.vertices, &Vertex::pt2);
}

void Histograms::fill_hits(const std::vector<Hit>& hits) {
  fill("hit_lx", hits, &Hit::x_local);
  fill("hit_ly", hits, &Hit::y_local);
  fill("hit_lex", hits, &Hit::var_x);
  fill("hit_ley", hits, &Hit::var_y);
  fill("hit_gx", hits, &Hit::x);
  fill("hit_gy", hits, &Hit::y);
  fill("hit_gz", hits, &Hit::z);
  fill("hit_gr", hits, [](const Hit& hit) { return std::hypot(hit.x, hit.y); });
  fill("hit_charge", hits, &Hit::charge);
  fill("hit_sizex", hits, &Hit::size_x);
  fill("hit_sizey", hits, &Hit::size_y);
}

void Histograms::fill_tracks(const std::vector<Track>& tracks) {
  static constexpr int kLoose = 2;  // the original's number for a good track
  fill("track_nhits", tracks, &Track::hit_count);
  fill("track_chi2", tracks, &Track::chi2);
  fill("track_pt", tracks, &Track::pt);
  fill("track_eta", tracks, &Track::eta);
  fill("track_phi", tracks, &Track::phi);
  fill("track_tip", tracks, &Track::tip);
  fill("track_tip_zoom", tracks, &Track::tip);
  fill("track_zip", tracks, &Track::zip);
  fill("track_zip_zoom", tracks, &Track::zip);
  fill("track_quality", tracks, [](const Track&) { return kLoose; });
}

void Histograms::write(const std::filesystem::path& file) const {
  OutputFile output(file);
  for (const auto& [name, histogram] : histograms_) output.write_text(fmt::format("{} {}\n", name, histogram.format()));
  output.close();
}

}  // namespace pixeltrack

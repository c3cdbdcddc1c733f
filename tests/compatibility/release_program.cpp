// A program as a user of release 0.1.0 may have written it. It uses that release's public headers throughout, and
// fills their structs by position. It must go on compiling as it is, so never adapt it to a later release.
//
// Usage: release_program DATA [HOST:PORT]. It prints the results of the library, or else those of the server.
#include <pixeltrack/client.h>
#include <pixeltrack/pixeltrack.h>

#include <functional>
#include <iostream>

namespace {

using namespace pixeltrack;

template <class... Values>
void print(const char* kind, const Values&... values) {
  std::cout << std::hexfloat << kind;
  ((std::cout << ' ' << +values), ...);
  std::cout << '\n';
}

static_assert(Track::kMaxHits == 5 && Track::covariance_index(4, 4) == 14);
static_assert(static_cast<int>(Status::kNoConditions) == 5 && static_cast<int>(FaultType::kRepeatedPixel) == 9);
static_assert(static_cast<int>(Quality::kBad) == 2 && static_cast<int>(Client::Failure::kClosed) == 3);

/// Each struct is rebuilt by position first, so a member that has moved changes the output.
void print(const Result& result) {
  const Counts& c = result.counts;
  const Counts counts = {c.modules, c.words, c.hits, c.ntuplets, c.tracks, c.vertices, c.errors};
  print("event", static_cast<int>(result.status), result.message.empty(), counts.modules, counts.words, counts.hits,
        counts.ntuplets, counts.tracks, counts.vertices, counts.errors);
  for (const Fault& f : result.faults) {
    const Fault fault = {f.fed, f.type, f.count};
    print("fault", fault.fed, static_cast<int>(fault.type), fault.count);
  }
  for (const Track& t : result.tracks) {
    const Track track = {t.phi,  t.tip,  t.q_over_pt, t.cot_theta, t.zip,     t.covariance,
                         t.chi2, t.hits, t.vertex,    t.hit_count, t.quality, t.fitted};
    print("track", track.phi, track.tip, track.pt(), track.charge(), track.eta(), track.zip, track.variance(2),
          track.chi2, track.hits[0], track.hits[4], track.vertex, track.hit_count, static_cast<int>(track.quality),
          track.fitted);
  }
  for (const Vertex& v : result.vertices) {
    const Vertex vertex = {v.z, v.weight, v.chi2, v.ndof, v.pt2};
    print("vertex", vertex.z, vertex.weight, vertex.chi2, vertex.ndof, vertex.pt2);
  }
  for (const Hit& h : result.hits) {
    const Hit hit = {h.module, h.iphi,  h.size_x, h.size_y, h.x_local, h.y_local,
                     h.var_x,  h.var_y, h.x,      h.y,      h.z,       h.charge};
    print("hit", hit.module, hit.iphi, hit.size_x, hit.size_y, hit.x_local, hit.y_local, hit.var_x, hit.var_y, hit.x,
          hit.y, hit.z, hit.charge);
  }
  for (const Pixel& p : result.pixels) {
    const Pixel pixel = {p.module, p.column, p.row, p.adc, p.charge, p.hit};
    print("pixel", pixel.module, pixel.column, pixel.row, pixel.adc, pixel.charge, pixel.hit);
  }
}

void for_each_event(const std::filesystem::path& data, const std::function<void(const Event&)>& use) {
  RawFileReader reader(data / "raw.bin");
  RawEvent copy;
  for (RawEvent raw; reader.read(raw); copy.clear()) {
    for (const Fragment& fragment : raw.fragments()) copy.add(fragment.fed, fragment.bytes);
    print("bytes", copy.bytes().size());
    use({copy.fragments(), BeamSpot{0.02F, -0.03F, 0.5F}, Products{true, true, true}});
  }
}

void use_library(const std::filesystem::path& data) {
  const Reconstructor reconstructor(Reconstructor::Options{data, "", "cpu"});
  const auto reconstruct = &Reconstructor::reconstruct;  // an added overload would break this line
  Result result;
  for_each_event(data, [&](const Event& event) {
    std::invoke(reconstruct, reconstructor, event, result);
    print(result);
  });
}

void use_server(const std::filesystem::path& data, const std::string& address) {
  const Client::Seconds patience(300);
  Client client(Client::Options{address, 1, 0, patience, patience, patience, false, {}, {}, {}, {}, {}, nullptr});
  client.wait_for_server();
  for_each_event(data, [&](const Event& event) {
    const Client::Request request = {event, 7, 3, 4711, patience, "pixeltrack"};
    const Client::Reply reply = client.submit(request).get();
    if (reply.failure != Client::Failure::kNone || reply.conditions.empty() || reply.conditions_hash.empty() ||
        reply.server != address || reply.attempts != 1 || reply.finished < reply.submitted) {
      throw Error("the reply is not as expected: " + reply.result.message);
    }
    client.submit(request, [](Client::Reply& again) { print(again.result); });
    client.wait();
  });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) throw Error("usage: release_program DATA [HOST:PORT]");
  argc == 2 ? use_library(argv[1]) : use_server(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

#include <pixeltrack/pixeltrack.h>

#include <iostream>

int main(int argc, char** argv) try {
  const std::filesystem::path data = argc > 1 ? argv[1] : "sample";
  const pixeltrack::Reconstructor reconstructor({.data = data});
  pixeltrack::RawFileReader reader(data / "raw.bin");
  pixeltrack::Result result;
  for (pixeltrack::RawEvent raw; reader.read(raw);) {
    reconstructor.reconstruct({.fragments = raw.fragments()}, result);
    std::cout << result.tracks.size() << " tracks, " << result.vertices.size() << " vertices\n";
  }
} catch (const pixeltrack::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

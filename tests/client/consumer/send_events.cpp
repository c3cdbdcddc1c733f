#include <pixeltrack/client.h>
#include <pixeltrack/raw_file.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) throw pixeltrack::Error("usage: send_events HOST:PORT,... raw.bin");
  pixeltrack::Client client({.servers = argv[1]});
  client.wait_for_server();
  pixeltrack::RawFileReader reader(argv[2]);
  for (pixeltrack::RawEvent raw; reader.read(raw);) {
    client.submit({.event = {raw.fragments()}, .run = 1, .lumisection = 1}, [](const pixeltrack::Client::Reply& reply) {
      if (reply.result.status != pixeltrack::Status::kOk) std::cerr << reply.result.message << '\n';
      std::cout << reply.result.tracks.size() << " tracks\n";
    });
  }
  client.wait();
} catch (const pixeltrack::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

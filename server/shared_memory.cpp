#include "server/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "pixeltrack/error.h"
#include "server/log.h"

namespace pixeltrack {
namespace {

/// The key is random, since it is all that keeps one client's calls out of another's memory.
MemoryOffer make_offer(std::size_t size) {
  MemoryOffer offer = {.file = Socket(memfd_create("pixeltrack", MFD_CLOEXEC | MFD_ALLOW_SEALING))};
  const int file = offer.file.descriptor();
  if (file < 0 || ftruncate(file, static_cast<off_t>(size)) != 0 ||
      fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
      getrandom(&offer.key, sizeof(offer.key), 0) != sizeof(offer.key)) {
    throw Error("cannot make shared memory: " + std::generic_category().message(errno));
  }
  return offer;
}

}  // namespace

SharedMemory::SharedMemory(int file, Metrics& metrics) : mapping_(file), metrics_(metrics) {
  metrics_.add_shared_bytes(static_cast<std::int64_t>(bytes().size()));
}

SharedMemory::~SharedMemory() {
  // The pages that the server has touched first count against its memory limit, for as long as the client keeps the
  // file. So they are freed, unless the client is still connected: it may have replies to read from a server that
  // stops.
  if (abandoned_) madvise(bytes().data(), bytes().size(), MADV_REMOVE);
  metrics_.add_shared_bytes(-static_cast<std::int64_t>(bytes().size()));
}

std::shared_ptr<SharedMemory> SharedMemories::offer(const Socket& connection) {
  const std::lock_guard lock(mutex_);
  try {
    const std::size_t size = size_for_next_client();
    if (size == 0) throw Error("too little of server.max_shared_bytes is left");
    const MemoryOffer offer = make_offer(size);
    auto memory = std::make_shared<SharedMemory>(offer.file.descriptor(), metrics_);
    by_key_[offer.key] = memory;
    return send_offer(connection, offer) ? memory : nullptr;
  } catch (const Error& error) {
    log(Level::kWarning, std::string("a client's events will pass through the socket: ") + error.what());
    return nullptr;
  }
}

std::shared_ptr<SharedMemory> SharedMemories::find(std::uint64_t key) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  return found != by_key_.end() ? found->second.lock() : nullptr;
}

/// A client gets at most an eighth of what is left, so that some is left for later clients. The more clients there are,
/// the fewer events each has in the server, so they need less.
std::size_t SharedMemories::size_for_next_client() {
  constexpr std::size_t kMebibyte = 1 << 20;
  std::erase_if(by_key_, [](const auto& entry) { return entry.second.expired(); });
  std::size_t left = most_bytes_;
  for (const auto& entry : by_key_) {
    if (const auto memory = entry.second.lock()) left -= memory->bytes().size();
  }
  return std::min(most_each_, left / 8) / kMebibyte * kMebibyte;
}

}  // namespace pixeltrack

// The memory that a server on this machine shares with one stream. The client alone decides what goes where in it, and
// tells the server in each batch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "proto/local_socket.h"

namespace pixeltrack::client {

class SharedMemory;

/// Bytes on the heap or in shared memory, which last as long as any copy of this.
struct Buffer {
  std::span<std::byte> bytes = {};
  std::shared_ptr<void> owner = nullptr;  ///< null if there are no bytes
  const SharedMemory* home = nullptr;     ///< null for the heap
};

/// Any thread may call any method. It lasts as long as any of its buffers, so these outlive the stream and the server.
class SharedMemory : public std::enable_shared_from_this<SharedMemory> {
 public:
  /// `connection` is that on which the offer came. Throws `Error` if the memory is unusable.
  SharedMemory(Socket connection, const MemoryOffer& offer);

  std::uint64_t key() const { return key_; }
  std::span<std::byte> bytes() const { return mapping_.bytes(); }

  /// Returns a buffer without an owner if there is no room. Replies come in any order, so buffers are not freed in the
  /// order of a ring. Taking the first gap that fits also keeps the pages in use few, and in the processor's cache.
  Buffer allocate(std::size_t size);

 private:
  void free(std::size_t offset, std::size_t size);

  Socket connection_;  ///< the server frees the memory's pages once this is closed
  std::uint64_t key_;
  Mapping mapping_;
  std::mutex mutex_;
  std::map<std::size_t, std::size_t> gaps_;  ///< from the end of each free part to its start
};

}  // namespace pixeltrack::client

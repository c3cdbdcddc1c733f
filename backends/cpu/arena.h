// A worker's memory for one event.
#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>
#include <vector>

namespace pixeltrack::cpu {

/// The most lanes of any instruction set. Every array has this many elements to spare, so that a SIMD loop needs no
/// scalar tail.
inline constexpr int kMaxLanes = 16;

/// How far apart columns of `count` elements lie in one array, if each is to be aligned and have its spare elements.
constexpr int column_stride(int count) {
  return (count / kMaxLanes + 2) * kMaxLanes;
}

/// A view of memory in an arena. Unlike a span's, its spare elements may be used.
template <class T>
struct Array {
  T* data = nullptr;
  int size = 0;

  T& operator[](std::ptrdiff_t index) const { return data[index]; }
  T* begin() const { return data; }
  T* end() const { return data + size; }
};

/// Hands out memory by moving a pointer, and takes it all back at once. It maps more when it must, so once it has
/// seen an event of some size, others of that size cost no system call. Pages that are never written cost nothing.
class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// The elements are not initialised. Throws `std::bad_alloc`.
  template <class T>
  Array<T> array(int size) {
    static_assert(std::is_trivially_copyable_v<T>);
    return {static_cast<T*>(allocate((static_cast<std::size_t>(size) + kMaxLanes) * sizeof(T))), size};
  }

  /// Memory for one large object, which needs no destructor. It is not initialised, and has no spare elements.
  template <class T>
  void* room_for() {
    static_assert(std::is_trivially_destructible_v<T>);
    return allocate(sizeof(T));
  }

  /// Every byte is `byte`, those of the spare elements too.
  template <class T>
  Array<T> filled(int size, int byte) {
    const Array<T> result = array<T>(size);
    std::memset(static_cast<void*>(result.data), byte, (static_cast<std::size_t>(size) + kMaxLanes) * sizeof(T));
    return result;
  }
  template <class T>
  Array<T> zeros(int size) {
    return filled<T>(size, 0);
  }

  /// Ends an event. Memory that an outsized event has left goes back to the system once ordinary ones have followed.
  void reset();
  /// Ends an event, and gives all memory back.
  void release();
  std::size_t mapped_bytes() const;

  /// Takes back what is allocated during its life, so that the next user finds that memory in the cache.
  class Scope {
   public:
    explicit Scope(Arena& arena) : arena_(arena), block_(arena.block_), used_(arena.used_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { arena_.rewind(block_, used_); }

   private:
    Arena& arena_;
    std::size_t block_;
    std::size_t used_;
  };

 private:
  struct Block {
    std::byte* bytes;
    std::size_t size;
  };

  void* allocate(std::size_t bytes);
  void map_block(std::size_t bytes);
  void rewind(std::size_t block, std::size_t used);

  std::vector<Block> blocks_;
  std::size_t block_ = 0;  ///< the one in use
  std::size_t used_ = 0;   ///< of that one
  std::size_t peak_ = 0;   ///< the highest `used_` in this event
  int small_events_ = 0;   ///< in a row
};

/// An array that grows. Its arena must have no `Scope` that ends before it does.
template <class T>
class List {
 public:
  List(Arena& arena, int capacity) : arena_(arena), room_(arena.array<T>(capacity)) {}

  void push_back(const T& value) { *extend(1) = value; }
  /// Returns the first of `count` new elements.
  T* extend(int count) {
    if (size_ + count > room_.size) grow(count);
    size_ += count;
    return &room_[size_ - count];
  }
  int size() const { return size_; }
  Array<T> array() const { return {room_.data, size_}; }

 private:
  void grow(int count) {
    const Array<T> larger = arena_.array<T>(2 * size_ + count);
    std::memcpy(static_cast<void*>(larger.data), room_.data, size_ * sizeof(T));
    room_ = larger;
  }

  Arena& arena_;
  Array<T> room_;
  int size_ = 0;
};

/// Indices that are added without a branch.
class Chosen {
 public:
  Chosen(Arena& arena, int most) : indices_(arena.array<int>(most).data) {}

  void add_if(bool condition, int index) {
    indices_[count_] = index;
    count_ += static_cast<int>(condition);
  }
  Array<int> array() const { return {indices_, count_}; }

 private:
  int* indices_;
  int count_ = 0;
};

/// Turns counts into the starts of their ranges, and returns the total.
int running_sums(Array<int> counts);

}  // namespace pixeltrack::cpu

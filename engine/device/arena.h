#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <unordered_map>
#include <utility>

namespace dtengine {

/// Hands out parts of one range of addresses, and keeps the memory when they come back.
///
/// A training step frees and takes the same large buffers every time. malloc returns them to the system, and
/// each step then pays to fault the pages in again. Best fit with merging of neighbours lets buffers of any
/// size reuse the same pages, so the footprint stays near the peak of what is live, even when shapes vary.
class Arena {
 public:
  /// Reserves addresses only; memory is taken as it is first used.
  explicit Arena(size_t capacity);
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Aligned to 64 bytes. Null if there is no room.
  void* allocate(size_t bytes);
  void release(void* block);
  bool owns(const void* block) const { return block >= base_ && block < base_ + capacity_; }

  /// How much of the range has ever been used.
  size_t footprint() const;

 private:
  void add_gap(size_t offset, size_t size);
  void remove_gap(size_t offset, size_t size);
  bool grow_to(size_t size);

  std::byte* base_ = nullptr;
  size_t capacity_ = 0;

  mutable std::mutex mutex_;
  size_t top_ = 0;  ///< Everything from here on is free.
  size_t writable_ = 0;
  std::unordered_map<size_t, size_t> block_sizes_;
  std::map<size_t, size_t> gaps_by_offset_;
  std::set<std::pair<size_t, size_t>> gaps_by_size_;
};

}  // namespace dtengine

// Dividing work among threads, so that their number changes no result.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <functional>

#include "kernels/prefetch.h"
#include "tuned/workspace.h"

namespace dtengine::tuned {

/// Is told of each run of pixels as soon as it is complete, while it is still in cache. Runs of one part come
/// in order, on one thread.
using Finish = std::function<void(int64_t part, int64_t first_pixel, int64_t pixels)>;

/// Items cut into blocks that fit in cache, and blocks into parts, each of which has its own running sums.
///
/// The cut depends on the shape alone, and parts' sums are added in order. If there are enough parts, threads
/// take whole ones. If not, they share each stage of each block. The same loops do both: at::parallel_for
/// runs serially when it is inside another.
class Partition {
 public:
  static constexpr int64_t kMaxParts = 64;

  /// One thread's parts: a run of its own, and then the last ones of any thread that is slower, as one is
  /// that shares its core with the loader.
  struct Share {
    const Partition& partition;
    int64_t first_part;
    int64_t end_part;
    std::array<std::atomic_flag, kMaxParts>& taken;

    template <class Visit>
    void for_each_part(const Visit& visit) const {
      const int64_t own = end_part - first_part;
      for (int64_t i = 0; i < own + partition.parts_; ++i) {
        const int64_t part = i < own ? first_part + i : partition.parts_ - 1 - (i - own);
        if (!taken[part].test() && !taken[part].test_and_set()) visit(part);
      }
    }

    template <class Visit>
    void for_each_block(const Visit& visit) const {
      for_each_part([&](int64_t part) { partition.for_each_block(part, visit); });
    }
  };

  /// Blocks have about `block_size` items or fewer, and start at multiples of `unit`.
  Partition(int64_t items, int64_t block_size, int64_t unit = 1, int64_t most_parts = kMaxParts)
      : items_(items), unit_(unit), units_(at::divup(items, unit)) {
    const int64_t blocks = at::divup(units_, std::max<int64_t>(block_size / unit, 1));
    parts_ = static_cast<int64_t>(
        std::bit_floor<uint64_t>(std::max<int64_t>(std::min({blocks, most_parts, kMaxParts}), 1)));
    blocks_in_part_ = std::max<int64_t>(at::divup(blocks, parts_), 1);
  }

  int64_t parts() const { return parts_; }
  int64_t largest_block() const { return at::divup(units_, parts_ * blocks_in_part_) * unit_; }

  /// Calls work(share), once on each thread that is used.
  template <class Work>
  void share(const Work& work) const {
    on_threads(parts_ >= at::get_num_threads() ? 1 : parts_, work);
  }

  /// The same, for work that has no stages to share.
  template <class Work>
  void share_parts(const Work& work) const {
    on_threads(1, work);
  }

  /// Which of a convolution's two gradients are to be found.
  struct Gradients {
    bool of_weight = false;
    bool of_input = false;
  };

  /// Calls work(share, gradients). With too few parts, each thread takes one gradient of a part, if that
  /// occupies them all or if the stages are so short that sharing them would take longer than doing them.
  template <class Work>
  void share_gradients(Gradients wanted, bool has_short_stages, const Work& work) const {
    const int64_t threads = at::get_num_threads();
    const int64_t sides = wanted.of_input ? 2 : 1;
    if (!wanted.of_weight || parts_ >= threads || (sides * parts_ < threads && !has_short_stages))
      return share([&](const Share& own) { work(own, wanted); });
    std::array<std::array<std::atomic_flag, kMaxParts>, 2> taken{};
    at::parallel_for(0, sides * parts_, 1, [&](int64_t first, int64_t end) {
      for (int64_t task = first; task < end; ++task) {
        const auto [part, side] = std::div(task, sides);
        work(Share{*this, part, part + 1, taken[side]},
             Gradients{.of_weight = side == 0, .of_input = side == 1});
      }
    });
  }

  /// Calls visit(part, first item, count) for each block of a part, in order.
  template <class Visit>
  void for_each_block(int64_t part, const Visit& visit) const {
    const auto start = [&](int64_t block) {
      return std::min(units_ * block / (parts_ * blocks_in_part_) * unit_, items_);
    };
    for (int64_t block = part * blocks_in_part_; block < (part + 1) * blocks_in_part_; ++block) {
      const int64_t first = start(block);
      const int64_t count = start(block + 1) - first;
      if (count == 0) continue;
      kernels::Prefetcher::of_this_thread().start_block();
      visit(part, first, count);
    }
  }

  /// The same for all parts.
  template <class Visit>
  void for_each_block(const Visit& visit) const {
    share_parts([&](const Share& share) { share.for_each_block(visit); });
  }

  /// Passes a block's pixels to `finish`, if there is one. With few parts it cuts them further, so that
  /// threads can share this stage too.
  void finish(const Finish& finish, int64_t part, kernels::PixelRange pixels) const {
    if (!finish) return;
    const int64_t most = std::max<int64_t>(16 / parts_, 1);
    const int64_t pieces = std::clamp<int64_t>(pixels.count() / 12, 1, most);
    const auto start = [&](int64_t piece) { return pixels.first + (pixels.count() * piece / pieces); };
    at::parallel_for(0, pieces, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) finish((part * most) + i, start(i), start(i + 1) - start(i));
    });
  }

 private:
  template <class Work>
  void on_threads(int64_t fewest_parts, const Work& work) const {
    std::array<std::atomic_flag, kMaxParts> taken{};
    at::parallel_for(0, parts_, fewest_parts,
                     [&](int64_t first, int64_t end) { work(Share{*this, first, end, taken}); });
  }

  int64_t items_;
  int64_t unit_;
  int64_t units_;
  int64_t parts_;
  int64_t blocks_in_part_;
};

/// The pixels of `images`, in blocks for a pass over them.
inline Partition pixel_blocks(const at::Tensor& images) {
  return {pixels_of(images), std::max<int64_t>(int64_t{32} * 1024 / images.size(1), 32)};
}

/// The sum over the first dimension of a contiguous tensor, in order.
inline at::Tensor sum_of_parts(const at::Tensor& by_part) {
  const int64_t parts = by_part.size(0);
  if (parts == 1) return by_part[0];
  at::Tensor total = at::empty_like(by_part[0]);
  const int64_t size = total.numel();
  const auto* terms = by_part.const_data_ptr<float>();
  auto* sums = total.data_ptr<float>();
  Partition(size, 2048, kLine).for_each_block([&](int64_t /*part*/, int64_t first, int64_t count) {
    std::copy_n(terms + first, count, sums + first);
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t i = first; i < first + count; ++i) sums[i] += terms[(part * size) + i];
    }
  });
  return total;
}

}  // namespace dtengine::tuned
